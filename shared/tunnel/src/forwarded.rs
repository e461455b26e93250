//! Whose word the master takes for a caller's address.

use std::net::{IpAddr, SocketAddr};

use pinch_target::Subnet;

#[derive(Clone, Debug, Default)]
pub struct TrustedProxies(Vec<Subnet>);

impl TrustedProxies {
    /// From the master's `trusted_proxies`.
    pub fn new<'a>(networks: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let parse = |text| {
            Subnet::parse(text).ok_or_else(|| {
                format!("trusted_proxies: {text:?} is not an address, or a subnet like 10.0.0.0/8")
            })
        };
        networks.map(parse).collect::<Result<_, _>>().map(Self)
    }

    /// The caller behind a connection from `peer`, given the values of `X-Forwarded-For`.
    ///
    /// Each proxy adds whom it heard from at the end, and the caller can write anything before
    /// that. So the list is followed backwards, and only while a trusted proxy vouches for it.
    pub fn client<'a>(&self, peer: IpAddr, forwarded: impl Iterator<Item = &'a str>) -> IpAddr {
        let mut hops: Vec<_> = forwarded.flat_map(|value| value.split(',')).collect();
        let mut client = peer.to_canonical();
        while self.0.iter().any(|network| network.contains(client))
            && let Some(before) = hops.pop().and_then(address)
        {
            client = before.to_canonical();
        }
        client
    }
}

/// Some load balancers add the port.
fn address(hop: &str) -> Option<IpAddr> {
    let with_port = hop.trim().parse().map(|it: SocketAddr| it.ip());
    with_port.or_else(|_| hop.trim().trim_matches(['[', ']']).parse()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mock::jumble;

    fn client(peer: &str, values: &[&str]) -> String {
        let trusted = TrustedProxies::new(["10.0.0.0/8", "::1"].into_iter()).unwrap();
        trusted.client(peer.parse().unwrap(), values.iter().copied()).to_string()
    }

    #[test]
    fn only_trusted_proxies_vouch_for_an_address() {
        assert_eq!(client("192.0.2.1", &["198.51.100.1"]), "192.0.2.1");
        assert_eq!(client("10.0.0.1", &[]), "10.0.0.1");
        assert_eq!(client("::ffff:10.0.0.1", &["198.51.100.1:4711"]), "198.51.100.1");
        assert_eq!(client("::1", &["192.0.2.9, [2001:db8::1]", "10.1.1.1"]), "2001:db8::1");
        assert_eq!(client("10.0.0.1", &["192.0.2.9, unknown"]), "10.0.0.1");
        assert!(TrustedProxies::new(["proxy"].into_iter()).unwrap_err().contains("\"proxy\""));
    }

    #[test]
    fn nothing_that_a_caller_writes_changes_its_address() {
        let pieces = ["10.0.0.2", "192.0.2.9", ",", " ", "[", "]", ":", "::1", "\""];
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..5000 {
            let forged = jumble(&mut random, &pieces);
            let appended = format!("{forged}, 198.51.100.1");
            assert_eq!(client("10.0.0.1", &[&forged, &appended]), "198.51.100.1");
        }
    }
}
