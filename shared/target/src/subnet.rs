//! Arithmetic on IP networks.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Python's `is_private`: the networks that IANA lists as not reachable from everywhere.
pub const PRIVATE_NETWORKS: &str = "0.0.0.0/8 10.0.0.0/8 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 \
    192.0.0.0/24 192.0.2.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 \
    240.0.0.0/4 ::/127 ::ffff:0:0/96 100::/64 2001::/23 2001:db8::/32 fc00::/7 fe80::/10";

/// Whether an address is in one of several networks, given with spaces between them.
pub fn is_in_networks(ip: IpAddr, networks: &str) -> bool {
    networks.split(' ').filter_map(Subnet::parse).any(|network| network.contains(ip))
}

/// A network, whose address has no host bits set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subnet {
    pub address: IpAddr,
    pub prefix: u8,
}

fn width(ip: IpAddr) -> u8 {
    if ip.is_ipv4() { 32 } else { 128 }
}

fn bits(ip: IpAddr) -> u128 {
    match ip {
        IpAddr::V4(ip) => ip.to_bits().into(),
        IpAddr::V6(ip) => ip.to_bits(),
    }
}

/// The address with these bits in the family of `like`.
fn with_bits(like: IpAddr, bits: u128) -> IpAddr {
    match like {
        IpAddr::V4(_) => Ipv4Addr::from_bits(bits as u32).into(),
        IpAddr::V6(_) => Ipv6Addr::from_bits(bits).into(),
    }
}

impl Subnet {
    pub fn around(ip: IpAddr, prefix: u8) -> Self {
        let host_bits = Self { address: ip, prefix }.host_bits();
        Self { address: with_bits(ip, bits(ip) & !host_bits), prefix }
    }

    /// `10.0.0.0/8`, `10.0.0.0/255.0.0.0` or one address.
    pub fn parse(text: &str) -> Option<Self> {
        let (address, size) = text.split_once('/').unzip();
        let ip: IpAddr = address.unwrap_or(text).parse().ok()?;
        let from_netmask = |size: &str| {
            let mask = size.parse::<Ipv4Addr>().ok().filter(|_| ip.is_ipv4())?.to_bits();
            (mask.leading_ones() == mask.count_ones()).then_some(mask.count_ones() as u8)
        };
        let prefix = size.map_or(Some(width(ip)), |size| size.parse().ok().or(from_netmask(size)));
        prefix.filter(|prefix| *prefix <= width(ip)).map(|prefix| Self::around(ip, prefix))
    }

    fn host_bits(self) -> u128 {
        let fixed = u32::from(self.prefix) + 128 - u32::from(width(self.address));
        u128::MAX.checked_shr(fixed).unwrap_or(0)
    }

    /// How many addresses it has, unless that is all of IPv6.
    pub fn size(self) -> Option<u128> {
        self.host_bits().checked_add(1)
    }

    /// The address so far from its first.
    pub fn nth(self, offset: u128) -> IpAddr {
        with_bits(self.address, bits(self.address) | offset & self.host_bits())
    }

    pub fn netmask(self) -> IpAddr {
        with_bits(self.address, !self.host_bits())
    }

    pub fn broadcast(self) -> IpAddr {
        with_bits(self.address, bits(self.address) | self.host_bits())
    }

    pub fn contains(self, ip: IpAddr) -> bool {
        ip.is_ipv4() == self.address.is_ipv4() && Self::around(ip, self.prefix) == self
    }
}

impl Display for Subnet {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.address, self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subnet_holds_exactly_the_addresses_between_its_ends() {
        let mut random = fastrand::Rng::with_seed(9);
        for like in ["0.0.0.0", "::"].repeat(500) {
            let like: IpAddr = like.parse().unwrap();
            let ip = with_bits(like, random.u128(..));
            let subnet = Subnet::around(ip, random.u8(..=width(like)));
            assert_eq!(Subnet::parse(&subnet.to_string()), Some(subnet));
            let other = with_bits(like, bits(ip) ^ (1 << random.u8(..width(like))));
            let between = (subnet.address..=subnet.broadcast()).contains(&other);
            assert!(subnet.contains(ip) && subnet.contains(other) == between);
        }
    }

    #[test]
    fn a_netmask_stands_for_a_prefix_only_if_it_is_one() {
        assert_eq!(Subnet::parse("10.1.2.3/255.255.0.0").unwrap().to_string(), "10.1.0.0/16");
        for wrong in ["10.0.0.0/255.0.255.0", "10.0.0.0/33", "::/255.0.0.0", "ten", "10.0.0.0/"] {
            assert!(Subnet::parse(wrong).is_none(), "{wrong}");
        }
    }
}
