//! The grains of names and addresses. Nothing here asks DNS, which may take minutes to fail.

use std::net::IpAddr;

use pinch_value::{Map, Value, map};

use super::machine::Machine;
use crate::network::netlink::{self, Interface};
use crate::network::{routes, sorted};

/// The words of each line that has any outside a comment.
fn lines(text: &str) -> impl Iterator<Item = Vec<&str>> {
    let bare = text.lines().filter_map(|line| line.split(['#', ';']).next());
    bare.map(|line| line.split_whitespace().collect::<Vec<_>>()).filter(|words| !words.is_empty())
}

pub fn names(machine: &Machine<'_>, nodename: &str) -> Map {
    let hosts = machine.text("etc/hosts");
    // A list of blocked sites makes this file long, so few lines are split.
    let entries: Vec<_> =
        hosts.lines().filter(|line| line.contains(nodename)).flat_map(lines).collect();
    let extends = |name: &str| name.strip_prefix(nodename).is_some_and(|it| it.starts_with('.'));
    let mut known = entries.iter().flat_map(|words| &words[1..]).copied();
    let fqdn = known.find(|name| !nodename.contains('.') && extends(name)).unwrap_or(nodename);
    let (host, domain) = fqdn.split_once('.').unwrap_or((fqdn, ""));
    let own = entries.iter().filter(|words| words[1..].contains(&fqdn));
    let (v4, v6) = own.filter_map(|words| words[0].parse().ok()).partition(IpAddr::is_ipv4);
    map! {
        "localhost" => nodename,
        "host" => host,
        "domain" => domain,
        "fqdn" => fqdn,
        "fqdns" => Value::List(Vec::new()),
        "fqdn_ip4" => sorted(v4),
        "fqdn_ip6" => sorted(v6),
        "dns" => resolver(&machine.text("etc/resolv.conf")),
    }
}

fn resolver(text: &str) -> Map {
    let all = |key: &str| -> Vec<&str> {
        lines(text)
            .filter(|words| words[0] == key)
            .flat_map(|mut words| words.split_off(1))
            .collect()
    };
    let (v6, v4): (Vec<_>, Vec<_>) = all("nameserver").into_iter().partition(|it| it.contains(':'));
    map! {
        "nameservers" => all("nameserver"),
        "ip4_nameservers" => v4,
        "ip6_nameservers" => v6,
        "sortlist" => all("sortlist"),
        "domain" => all("domain").pop().unwrap_or_default(),
        "search" => all("search"),
        "options" => all("options"),
    }
}

pub fn interfaces() -> Map {
    let all = netlink::interfaces().unwrap_or_else(|error| {
        log::warn!("cannot list the network interfaces, so their grains are empty: {error}");
        Vec::new()
    });
    let ips = |interface: &Interface, family: fn(&IpAddr) -> bool| -> Vec<IpAddr> {
        interface.addresses.iter().map(|address| address.ip).filter(family).collect()
    };
    let by_interface = |family| -> Map {
        let texts =
            |interface| ips(interface, family).iter().map(IpAddr::to_string).collect::<Value>();
        all.iter().map(|interface| (&interface.name, texts(interface))).collect()
    };
    let together = |family| sorted(all.iter().flat_map(|it| ips(it, family)).collect());
    let hardware = all.iter().filter_map(|it| Some((&it.name, it.hardware.as_ref()?)));
    let routes = routes::routes();
    let [gateway4, gateway6] = ["inet", "inet6"].map(|family| {
        let default = routes.iter().find(|route| route.is_default && route.family == family);
        default.map_or(false.into(), |route| route.gateway().map_or(true.into(), Value::from))
    });
    map! {
        "hwaddr_interfaces" => hardware.collect::<Map>(),
        "ip_interfaces" => by_interface(|_| true),
        "ip4_interfaces" => by_interface(IpAddr::is_ipv4),
        "ip6_interfaces" => by_interface(IpAddr::is_ipv6),
        "ipv4" => together(IpAddr::is_ipv4),
        "ipv6" => together(IpAddr::is_ipv6),
        "ip_gw" => gateway4.truthy() || gateway6.truthy(),
        "ip4_gw" => gateway4,
        "ip6_gw" => gateway6,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grains::machine::picture;

    #[test]
    fn the_full_name_comes_from_the_hosts_file() {
        let hosts = b"10.0.0.9 pi2.lan\n# 10.0.0.8 pi.old\n10.0.0.7\tpi.example.org pi # us\n";
        let root =
            picture(&[("etc/hosts", hosts), ("etc/resolv.conf", b"nameserver ::1\nsearch a b")]);
        let grains = names(&Machine(root.path()), "pi");
        assert_eq!(grains.str("domain"), Some("example.org"));
        assert_eq!(grains.get("fqdn_ip4"), Some(&vec!["10.0.0.7"].into()));
        assert_eq!(grains.get("dns").unwrap().get("search"), Some(&vec!["a", "b"].into()));
        assert_eq!(names(&Machine(root.path()), "other").str("fqdn"), Some("other"));
    }
}
