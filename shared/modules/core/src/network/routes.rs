//! The routing tables, as `/proc/net` shows them.

use std::net::{Ipv4Addr, Ipv6Addr};

use pinch_value::{Map, map};

const RTF_UP: u32 = 0x1;
const RTF_GATEWAY: u32 = 0x2;
const RTF_HOST: u32 = 0x4;
const RTF_REJECT: u32 = 0x200;
const RTF_LOCAL: u32 = 0x8000_0000;

#[derive(Debug)]
pub struct Route {
    /// `inet` or `inet6`.
    pub family: &'static str,
    pub is_default: bool,
    destination: String,
    netmask: String,
    gateway: String,
    flags: u32,
    interface: String,
}

impl Route {
    pub fn gateway(&self) -> Option<&str> {
        (self.flags & RTF_GATEWAY != 0).then_some(&self.gateway)
    }

    pub fn describe(&self) -> Map {
        let letters = [(RTF_UP, 'U'), (RTF_GATEWAY, 'G'), (RTF_HOST, 'H')];
        let flags = letters.iter().filter(|(bit, _)| self.flags & bit != 0).map(|(_, it)| it);
        map! {
            "addr_family" => self.family,
            "destination" => &self.destination,
            "gateway" => &self.gateway,
            "netmask" => &self.netmask,
            "flags" => flags.collect::<String>(),
            "interface" => &self.interface,
        }
    }
}

/// The routes that lead somewhere. A kernel without IPv6 has no table for it.
pub fn routes() -> Vec<Route> {
    let table = |path| std::fs::read_to_string(path).unwrap_or_default();
    let (v4, v6) = (table("/proc/net/route"), table("/proc/net/ipv6_route"));
    let all = v4.lines().filter_map(route4).chain(v6.lines().filter_map(route6));
    all.filter(|route| route.flags & (RTF_REJECT | RTF_LOCAL) == 0).collect()
}

fn route4(line: &str) -> Option<Route> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let number = |at| u32::from_str_radix(fields.get(at).copied()?, 16).ok();
    let address = |at| Some(Ipv4Addr::from(number(at)?.to_ne_bytes()).to_string());
    Some(Route {
        family: "inet",
        is_default: number(7)? == 0,
        destination: address(1)?,
        netmask: address(7)?,
        gateway: address(2)?,
        flags: number(3)?,
        interface: fields[0].into(),
    })
}

fn route6(line: &str) -> Option<Route> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let number = |at| u128::from_str_radix(fields.get(at).copied()?, 16).ok();
    Some(Route {
        family: "inet6",
        is_default: number(1)? == 0,
        destination: format!("{}/{}", Ipv6Addr::from(number(0)?), number(1)?),
        netmask: String::new(),
        gateway: Ipv6Addr::from(number(4)?).to_string(),
        flags: number(8)?.try_into().ok()?,
        interface: fields.get(9).copied()?.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_route_names_its_gateway() {
        let gateway = u32::from_ne_bytes([10, 1, 2, 1]);
        let line = format!("eth0\t00000000\t{gateway:08X}\t0003\t0\t0\t0\t00000000\t0\t0\t0");
        let route = route4(&line).unwrap();
        assert!(route.is_default && route.gateway() == Some("10.1.2.1"));
        assert_eq!(route.describe().str("flags"), Some("UG"));
        assert!(route4("Iface\tDestination\tGateway").is_none());

        let zero = "0".repeat(32);
        let line = format!(
            "fd{} 40 {zero} 00 {zero} 00000100 00000001 00000000 00000001 wlan0",
            &zero[2..]
        );
        let route = route6(&line).unwrap();
        assert_eq!((&*route.destination, route.gateway()), ("fd00::/64", None));
    }
}
