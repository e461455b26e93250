//! Targets by address or subnet, tested against the `ipv4` and `ipv6` grains.

use std::net::{IpAddr, Ipv4Addr};

use pinch_value::{Map, Value};

#[derive(Clone, Debug)]
pub(crate) struct Network {
    is_v4: bool,
    base: u128,
    mask: u128,
}

/// An address of either family, from the top bit down.
fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => u128::from(address.to_bits()) << 96,
        IpAddr::V6(address) => address.to_bits(),
    }
}

impl Network {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let network = Self::read(text)
            .ok_or_else(|| format!("{text:?} is not an address or a subnet such as 10.0.0.0/24"))?;
        if network.base & !network.mask != 0 {
            return Err(format!("the subnet {text} has host bits set; give its first address"));
        }
        Ok(network)
    }

    fn read(text: &str) -> Option<Self> {
        let (address, prefix) = text.split_once('/').map_or((text, None), |(a, p)| (a, Some(p)));
        let address: IpAddr = address.parse().ok()?;
        let longest = if address.is_ipv4() { 32 } else { 128 };
        let length = match prefix.map(|prefix| (prefix, prefix.parse::<Ipv4Addr>())) {
            None => longest,
            Some((_, Ok(netmask))) if address.is_ipv4() => {
                let netmask = netmask.to_bits();
                Some(netmask.leading_ones()).filter(|ones| *ones == netmask.count_ones())?
            }
            Some((prefix, _)) => prefix.parse().ok().filter(|length| *length <= longest)?,
        };
        let mask = !u128::MAX.checked_shr(length).unwrap_or(0);
        Some(Self { is_v4: address.is_ipv4(), base: bits(address), mask })
    }

    pub(crate) fn has_address_in(&self, grains: &Map) -> bool {
        let addresses = grains.get(if self.is_v4 { "ipv4" } else { "ipv6" });
        let addresses = addresses.and_then(Value::as_list).unwrap_or_default();
        let mut parsed = addresses.iter().filter_map(|it| it.as_str()?.parse::<IpAddr>().ok());
        parsed.any(|it| it.is_ipv4() == self.is_v4 && bits(it) & self.mask == self.base)
    }
}
