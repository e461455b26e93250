//! Targets by address or subnet, tested against the `ipv4` and `ipv6` grains.

use pinch_value::{Map, Value};

use crate::Subnet;

#[derive(Clone, Debug)]
pub(crate) struct Network(Subnet);

impl Network {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let subnet = Subnet::parse(text)
            .ok_or_else(|| format!("{text:?} is not an address or a subnet such as 10.0.0.0/24"))?;
        if text.split('/').next().and_then(|address| address.parse().ok()) != Some(subnet.address) {
            return Err(format!("the subnet {text} has host bits set; give its first address"));
        }
        Ok(Self(subnet))
    }

    /// The grain that lists a device's addresses of this kind.
    pub(crate) fn grain(&self) -> &'static str {
        if self.0.address.is_ipv4() { "ipv4" } else { "ipv6" }
    }

    pub(crate) fn has_address_in(&self, grains: &Map) -> bool {
        let addresses = grains.get(self.grain()).and_then(Value::as_list).unwrap_or_default();
        addresses.iter().filter_map(|it| it.as_str()?.parse().ok()).any(|ip| self.0.contains(ip))
    }
}
