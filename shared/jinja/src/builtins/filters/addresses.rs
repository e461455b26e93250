//! IP and MAC addresses.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr};

use pinch_target::{PRIVATE_NETWORKS, Subnet, is_in_networks};

use crate::budget;
use crate::builtins::{Args, Table, random};
use crate::error::{Result, fault, refuse};
use crate::object::{Dict, Object, Order};

pub const ALL: Table = &[
    ("is_ip", |it, args| Ok(Wanted::new(args, None)?.accept(it).is_some().into())),
    ("is_ipv4", |it, args| Ok(Wanted::new(args, Some(4))?.accept(it).is_some().into())),
    ("is_ipv6", |it, args| Ok(Wanted::new(args, Some(6))?.accept(it).is_some().into())),
    ("ipaddr", |it, args| Wanted::new(args, None)?.each(it, |found| Ok(found.to_string().into()))),
    ("ipv4", |it, args| Wanted::new(args, Some(4))?.each(it, |found| Ok(found.to_string().into()))),
    ("ipv6", |it, args| Wanted::new(args, Some(6))?.each(it, |found| Ok(found.to_string().into()))),
    ("ip_host", |it, args| {
        Wanted::with_version(args)?
            .each(it, |found| Ok(format!("{}/{}", found.address, found.network.prefix).into()))
    }),
    ("network_hosts", |it, args| Wanted::with_version(args)?.each(it, Interface::hosts)),
    ("network_size", |it, args| {
        Wanted::with_version(args)?.each(it, |found| found.size().map(Object::Int))
    }),
    ("filter_by_networks", filter_by_networks),
    ("ipwrap", |it, _| {
        if it.is_collection() { it.map(&mut |item| Ok(wrapped(&item))) } else { Ok(wrapped(it)) }
    }),
    ("mac_str_to_bytes", |it, _| {
        let digits: String = it.text()?.chars().filter(char::is_ascii_hexdigit).collect();
        match u64::from_str_radix(&digits, 16) {
            Ok(number) if digits.len() == 12 => Ok(number.to_be_bytes()[2..].into()),
            _ => refuse!("'{}' is not a MAC address", it.text()?),
        }
    }),
    ("gen_mac", |it, _| {
        let mut bytes = [0; 3];
        random::fill(&mut bytes)?;
        Ok(format!("{}:{:02X}:{:02X}:{:02X}", it.text()?, bytes[0], bytes[1], bytes[2]).into())
    }),
];

/// An address and its network, which is that address alone unless a prefix was given.
#[derive(Clone, Copy)]
struct Interface {
    address: IpAddr,
    network: Subnet,
    has_prefix: bool,
}

impl Interface {
    fn parse(text: &str) -> Option<Self> {
        let address = text.split('/').next()?.parse().ok()?;
        Some(Self { address, network: Subnet::parse(text)?, has_prefix: text.contains('/') })
    }

    fn is_in(self, networks: &str) -> bool {
        is_in_networks(self.address, networks)
    }

    fn is(self, property: &str) -> Option<bool> {
        Some(match property {
            "private" => self.is_in(PRIVATE_NETWORKS),
            "global" | "public" => !self.is_in(PRIVATE_NETWORKS) && !self.is_in("100.64.0.0/10"),
            "link-local" | "linklocal" | "link_local" | "ll" => {
                self.is_in("169.254.0.0/16 fe80::/10")
            }
            "site-local" | "site_local" | "sl" => self.is_in("fec0::/10"),
            "reserved" => {
                self.is_in("240.0.0.0/4 ::/3 4000::/2 8000::/2 c000::/3 e000::/4 f000::/5")
            }
            "loopback" | "lo" => self.address.is_loopback(),
            "multicast" => self.address.is_multicast(),
            "unspecified" => self.address.is_unspecified(),
            _ => return None,
        })
    }

    fn size(self) -> Result<i64> {
        let size = self.network.size().and_then(|size| size.try_into().ok());
        size.ok_or_else(|| fault!("the size of {self} does not fit in 64 bits"))
    }

    /// All but the network's own address and the broadcast one, unless it has no others.
    fn hosts(self) -> Result<Object> {
        budget::spend(usize::try_from(self.size()?).unwrap_or(usize::MAX).saturating_mul(4))?;
        let size = u128::from(self.size()?.unsigned_abs());
        let is_v4 = self.address.is_ipv4();
        let offsets = if size > 2 { 1..size - u128::from(is_v4) } else { 0..size };
        let host = |offset| self.network.nth(offset).to_string().into();
        Ok(offsets.map(host).collect::<Vec<Object>>().into())
    }
}

impl Display for Interface {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(out)?;
        if self.has_prefix { write!(out, "/{}", self.network.prefix) } else { Ok(()) }
    }
}

/// Which addresses a filter lets through.
struct Wanted {
    version: Option<i64>,
    properties: Vec<String>,
}

impl Wanted {
    fn new(args: &mut Args, version: Option<i64>) -> Result<Self> {
        let options = args.text_or("options", "")?;
        let properties: Vec<_> =
            options.split([',', ' ']).filter(|it| !it.is_empty()).map(str::to_owned).collect();
        let address = Ipv4Addr::UNSPECIFIED.into();
        let any = Interface { address, network: Subnet::around(address, 0), has_prefix: false };
        if let Some(unknown) = properties.iter().find(|property| any.is(property).is_none()) {
            refuse!("'{unknown}' is not a kind of address, such as private, public or loopback");
        }
        Ok(Self { version, properties })
    }

    fn with_version(args: &mut Args) -> Result<Self> {
        let wanted = Self::new(args, None)?;
        Ok(Self { version: args.given("version").map(|it| it.int()).transpose()?, ..wanted })
    }

    fn accept(&self, subject: &Object) -> Option<Interface> {
        let found = Interface::parse(subject.text().ok()?)?;
        let version = if found.address.is_ipv4() { 4 } else { 6 };
        let fits = self.properties.iter().all(|property| found.is(property) == Some(true));
        (fits && self.version.is_none_or(|wanted| wanted == version)).then_some(found)
    }

    /// Describes one address, or those of a list that pass, IPv4 first.
    fn each(&self, subject: &Object, describe: fn(Interface) -> Result<Object>) -> Result<Object> {
        subject.check_defined()?;
        if !subject.is_collection() {
            return self.accept(subject).map_or(Ok(Object::None), describe);
        }
        let (v4, v6): (Vec<_>, Vec<_>) = subject
            .items()?
            .iter()
            .filter_map(|item| self.accept(item))
            .partition(|it| it.address.is_ipv4());
        Ok(v4.into_iter().chain(v6).map(describe).collect::<Result<Vec<_>>>()?.into())
    }
}

fn parsed(subject: &Object) -> Result<Interface> {
    let text = subject.text()?;
    Interface::parse(text).ok_or_else(|| fault!("'{text}' is not an address or a network"))
}

fn filter_by_networks(subject: &Object, args: &mut Args) -> Result<Object> {
    let Some(networks) = args.given("networks") else { return Ok(subject.clone()) };
    let networks = networks.items()?.iter().map(parsed).collect::<Result<Vec<_>>>()?;
    let within = |addresses: &Object| {
        let kept = addresses.select(&mut |address| {
            let address = budget::spend(networks.len()).and(parsed(address))?.address;
            Ok(networks.iter().any(|it| it.network.contains(address)))
        });
        kept.map(Object::from)
    };
    let Object::Dict(interfaces) = subject else { return within(subject) };
    let kept = Dict::new(Order::Plain);
    for (name, addresses) in interfaces.pairs() {
        kept.set(&name, within(&addresses)?)?;
    }
    Ok(kept.into())
}

/// An IPv6 address in the brackets that it needs beside a port.
fn wrapped(subject: &Object) -> Object {
    match parsed(subject) {
        Ok(Interface { address: IpAddr::V6(address), network, has_prefix }) => {
            let prefix = if has_prefix { format!("/{}", network.prefix) } else { String::new() };
            format!("[{address}]{prefix}").into()
        }
        _ => subject.clone(),
    }
}
