//! `network.*`: this device's interfaces, addresses and routes, and whom it can reach.

pub(crate) mod netlink;
pub(crate) mod routes;
pub(crate) mod sockets;

use std::net::{IpAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use pinch_runtime::process::Command;
use pinch_runtime::{Args, Doing, Error, Extra, OneOrMany, Rest, Result, fail, functions};
use pinch_target::{PRIVATE_NETWORKS, Subnet, is_in_networks};
use pinch_value::{Map, Sort, Value, map};

use netlink::{Address, Interface};

functions! {
    /// Describes every interface: whether it is up, and its hardware and IP addresses.
    Volatile "network.interfaces" fn interfaces(_cx) -> Map {
        let all = all_interfaces()?;
        Ok(all.iter().map(|interface| (&interface.name, describe(interface, &all))).collect())
    }

    /// Describes the IPv4 addresses of one interface.
    Volatile "network.interface" fn interface(_cx, iface: String) -> Value {
        Ok(named(&iface)?.addresses.iter().filter(|it| is_primary4(it)).map(describe4).collect())
    }

    /// The first IPv4 address of an interface, or an empty string.
    Volatile "network.interface_ip" fn interface_ip(_cx, iface: String) -> String {
        let first = named(&iface)?.addresses.into_iter().find(is_primary4);
        Ok(first.map(|address| address.ip.to_string()).unwrap_or_default())
    }

    /// The hardware address of an interface.
    Volatile "network.hw_addr" fn hw_addr(_cx, iface: String) -> String {
        Ok(named(&iface)?.hardware.unwrap_or_default())
    }

    /// Another name for `network.hw_addr`.
    Volatile "network.hwaddr" fn hwaddr(_cx, iface: String) -> String {
        Ok(named(&iface)?.hardware.unwrap_or_default())
    }

    /// Lists IPv4 addresses. `interface` takes names or globs; `type` is `public` or `private`.
    Volatile "network.ip_addrs" fn ip_addrs(
        _cx,
        interface: OneOrMany<String> = OneOrMany::default(),
        include_loopback: bool = false,
        cidr: Option<String> = None,
        r#type: Option<String> = None,
    ) -> Value {
        let private = match r#type.as_deref() {
            None => None,
            Some(kind @ ("private" | "public")) => Some(kind == "private"),
            Some(_) => return Err(Error::invalid("type must be public or private")),
        };
        let mut found = addresses(IpAddr::is_ipv4, &interface.0, include_loopback)?;
        found.retain(|address| private.is_none_or(|wanted| is_private(address.ip) == wanted));
        within(found, cidr)
    }

    /// Lists IPv6 addresses.
    Volatile "network.ip_addrs6" fn ip_addrs6(
        _cx,
        interface: OneOrMany<String> = OneOrMany::default(),
        include_loopback: bool = false,
        cidr: Option<String> = None,
    ) -> Value {
        within(addresses(IpAddr::is_ipv6, &interface.0, include_loopback)?, cidr)
    }

    /// Another name for `network.ip_addrs`.
    Volatile "network.ipaddrs" fn ipaddrs(cx, args: Rest, kwargs: Extra) -> Value {
        cx.call("network.ip_addrs", Args { positional: args.0, named: kwargs.0 })
    }

    /// Lists the IPv4 networks that this device is on.
    Volatile "network.subnets" fn subnets(_cx, interfaces: OneOrMany<String> = OneOrMany::default()) -> Value {
        Ok(networks(&addresses(IpAddr::is_ipv4, &interfaces.0, false)?))
    }

    /// Lists the IPv6 networks that this device is on.
    Volatile "network.subnets6" fn subnets6(_cx) -> Value {
        Ok(networks(&addresses(IpAddr::is_ipv6, &[], false)?))
    }

    /// Whether this device has an address in a network.
    Volatile "network.in_subnet" fn in_subnet(_cx, cidr: String) -> bool {
        let subnet = parse_subnet(&cidr)?;
        Ok(addresses(|_| true, &[], true)?.iter().any(|address| subnet.contains(address.ip)))
    }

    /// Whether an address is in a network.
    Instant "network.ip_in_subnet" fn ip_in_subnet(_cx, ip_addr: String, cidr: String) -> bool {
        Ok(parse_subnet(&cidr)?.contains(parse_ip(&ip_addr)?))
    }

    /// The network of an address, given with a prefix length or a netmask.
    Instant "network.calc_net" fn calc_net(_cx, ip_addr: String, netmask: Option<String> = None) -> String {
        let text = netmask.map_or(ip_addr.clone(), |netmask| format!("{ip_addr}/{netmask}"));
        Ok(parse_subnet(&text)?.to_string())
    }

    /// The address, netmask and broadcast address of a network.
    Instant "network.convert_cidr" fn convert_cidr(_cx, cidr: String) -> Map {
        let subnet = parse_subnet(&cidr)?;
        Ok(map! {
            "network" => subnet.address.to_string(),
            "netmask" => subnet.netmask().to_string(),
            "broadcast" => subnet.broadcast().to_string(),
        })
    }

    /// Whether an address is private, link-local, loopback or otherwise reserved.
    Instant "network.is_private" fn private(_cx, ip_addr: String) -> bool {
        Ok(is_private(parse_ip(&ip_addr)?))
    }

    /// Whether an address is a loopback address.
    Instant "network.is_loopback" fn is_loopback(_cx, ip_addr: String) -> bool {
        Ok(parse_ip(&ip_addr)?.is_loopback())
    }

    /// The kernel's host name.
    Instant "network.get_hostname" fn get_hostname(_cx) -> String {
        Ok(rustix::system::uname().nodename().to_string_lossy().into())
    }

    /// The fully qualified name, from the host name and `/etc/hosts`.
    Instant "network.get_fqdn" fn get_fqdn(cx) -> Value {
        Ok(cx.grains().get("fqdn").into())
    }

    /// Lists routes. `family` is `inet` or `inet6`.
    Volatile "network.routes" fn all_routes(_cx, family: Option<String> = None) -> Value {
        list_routes(family.as_deref(), false)
    }

    /// Lists the default routes. `family` is `inet` or `inet6`.
    Volatile "network.default_route" fn default_route(_cx, family: Option<String> = None) -> Value {
        list_routes(family.as_deref(), true)
    }

    /// The ARP table: IP addresses by hardware address.
    Volatile "network.arp" fn arp(_cx) -> Map {
        let table = crate::kernel::read("/proc/net/arp")?;
        Ok(table.lines().skip(1).filter_map(neighbour).collect())
    }

    /// Runs `ping` four times, and returns its output or whether the host answered.
    Volatile "network.ping" fn ping(
        [cx, out],
        host: String,
        timeout: Option<u32> = None,
        return_boolean: bool = false,
    ) {
        let mut command = Command::new(cx, "ping");
        if let Some(seconds) = timeout {
            command.args(["-W", &seconds.to_string()]);
        }
        let printed = command.args(["-c", "4", "--", &host]).merge_stderr().output()?;
        out.set_retcode(printed.code);
        let answer: Value =
            if return_boolean { (printed.code == 0).into() } else { printed.stdout.trim_end().into() };
        Ok(out.value(answer)?)
    }

    /// Tries a TCP connection. `family` is `ipv4` or `ipv6`.
    #[ignores = "*"]
    Volatile "network.connect" fn connect(
        _cx,
        host: String,
        port: u32,
        proto: String = "tcp".into(),
        timeout: Duration = Duration::from_secs(5),
        family: Option<String> = None,
    ) -> Map {
        let port = u16::try_from(port).map_err(|_| Error::invalid("port must be at most 65535"))?;
        if proto != "tcp" || !matches!(family.as_deref(), None | Some("ipv4" | "ipv6")) {
            return Err(Error::invalid("proto must be tcp, and family ipv4 or ipv6"));
        }
        let (result, comment) = try_connect(&host, port, family.map(|it| it == "ipv4"), timeout);
        Ok(map! { "result" => result, "comment" => format!("{comment} on tcp port {port}") })
    }
}

fn all_interfaces() -> Result<Vec<Interface>> {
    netlink::interfaces().doing("list", "the network interfaces")
}

fn named(name: &str) -> Result<Interface> {
    let mut all = all_interfaces()?;
    let Some(at) = all.iter().position(|interface| interface.name == name) else {
        let names: Vec<_> = all.iter().map(|interface| format!("\"{}\"", interface.name)).collect();
        fail!("Interface \"{name}\" not in available interfaces: {}", names.join(", "));
    };
    Ok(all.swap_remove(at))
}

/// Loopback addresses are left out unless they are asked for, or `lo` is by name.
fn addresses(
    family: fn(&IpAddr) -> bool,
    names: &[String],
    loopback: bool,
) -> Result<Vec<Address>> {
    let patterns: Vec<_> = names.iter().flat_map(|names| names.split(',')).map(str::trim).collect();
    let loopback = loopback || patterns.contains(&"lo");
    let mut all = all_interfaces()?;
    all.retain(|it| {
        patterns.is_empty() || patterns.iter().any(|glob| pinch_pattern::glob(glob, &it.name))
    });
    let addresses = all.into_iter().flat_map(|interface| interface.addresses);
    Ok(addresses.filter(|it| family(&it.ip) && (loopback || !it.ip.is_loopback())).collect())
}

fn within(addresses: Vec<Address>, cidr: Option<String>) -> Result<Value> {
    let subnet = cidr.as_deref().map(parse_subnet).transpose()?;
    let ips = addresses.iter().map(|address| address.ip);
    Ok(sorted(ips.filter(|ip| subnet.is_none_or(|subnet| subnet.contains(*ip))).collect()))
}

/// Addresses as text, in numeric order and each once.
pub(crate) fn sorted(mut ips: Vec<IpAddr>) -> Value {
    ips.order();
    ips.dedup();
    ips.iter().map(IpAddr::to_string).collect()
}

fn networks(addresses: &[Address]) -> Value {
    let mut all: Vec<_> = addresses.iter().map(|it| Subnet::around(it.ip, it.prefix)).collect();
    all.order();
    all.dedup();
    all.iter().map(Subnet::to_string).collect()
}

fn parse_ip(text: &str) -> Result<IpAddr> {
    text.parse().map_err(|_| Error::invalid(format!("'{text}' is not an IP address")))
}

fn parse_subnet(text: &str) -> Result<Subnet> {
    Subnet::parse(text)
        .ok_or_else(|| Error::invalid(format!("'{text}' is not a network such as 10.0.0.0/8")))
}

fn is_private(ip: IpAddr) -> bool {
    is_in_networks(ip, PRIVATE_NETWORKS)
}

fn is_primary4(address: &Address) -> bool {
    address.ip.is_ipv4() && !address.secondary
}

fn describe(interface: &Interface, all: &[Interface]) -> Map {
    let mut entry = map! { "up" => interface.up };
    let parent = interface.parent.and_then(|index| all.iter().find(|it| it.index == index));
    entry.extend(parent.map(|parent| ("parent", &parent.name)));
    entry.insert("hwaddr", interface.hardware.as_deref().unwrap_or_default());
    for address in &interface.addresses {
        let (key, described) = match address.ip {
            IpAddr::V6(_) => ("inet6", describe6(address)),
            IpAddr::V4(_) if address.secondary => ("secondary", describe4(address)),
            IpAddr::V4(_) => ("inet", describe4(address)),
        };
        match entry.slot(key) {
            Value::List(items) => items.push(described.into()),
            empty => *empty = vec![described].into(),
        }
    }
    entry
}

fn describe4(address: &Address) -> Map {
    let mut entry = if address.secondary {
        map! { "type" => "inet" }
    } else {
        Map::new()
    };
    entry.extend(map! {
        "address" => address.ip.to_string(),
        "netmask" => Subnet::around(address.ip, address.prefix).netmask().to_string(),
        "broadcast" => address.broadcast.map(|ip| ip.to_string()),
        "label" => &address.label,
    });
    entry
}

fn describe6(address: &Address) -> Map {
    let scope = match address.scope {
        200 => "site",
        253 => "link",
        254 => "host",
        _ => "global",
    };
    let (ip, prefix) = (address.ip.to_string(), address.prefix.to_string());
    map! { "address" => ip, "prefixlen" => prefix, "scope" => scope }
}

fn list_routes(family: Option<&str>, only_default: bool) -> Result<Value> {
    if let Some(family) = family.filter(|family| !["inet", "inet6"].contains(family)) {
        fail!("Invalid address family {family}");
    }
    let mut all = routes::routes();
    all.retain(|it| {
        family.is_none_or(|family| it.family == family) && (it.is_default || !only_default)
    });
    Ok(all.iter().map(routes::Route::describe).collect())
}

/// The hardware and IP address on a line of the ARP table, if the neighbour has answered.
fn neighbour(line: &str) -> Option<(&str, &str)> {
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        [ip, _, flags, hardware, ..] if flags != "0x0" => Some((hardware, ip)),
        _ => None,
    }
}

fn try_connect(host: &str, port: u16, ipv4: Option<bool>, timeout: Duration) -> (bool, String) {
    let found = (host, port).to_socket_addrs().into_iter().flatten();
    let mut failure = format!("Unable to resolve host {host}");
    for address in found.filter(|address| ipv4.is_none_or(|ipv4| address.is_ipv4() == ipv4)) {
        if TcpStream::connect_timeout(&address, timeout).is_ok() {
            return (true, format!("Successfully connected to {host} ({})", address.ip()));
        }
        failure = format!("Unable to connect to {host} ({})", address.ip());
    }
    (false, failure)
}
