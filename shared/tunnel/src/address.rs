//! Where a master is, as the config spells it.
//!
//! No error repeats the text, which may hold a password.

use std::fmt::{self, Display, Formatter};
use std::net::Ipv6Addr;

use crate::limits::HOST_BYTES;

/// A name or an address, with a port. Its text is safe in a header and on a command line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    name: String,
    port: u16,
}

impl Host {
    /// `name`, `name:port`, `::1` or `[::1]:port`.
    pub(crate) fn parse(text: &str, default_port: u16) -> Result<Self, &'static str> {
        let (name, port) = match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((name, "")) => (name, None),
            Some((name, rest)) => (name, Some(rest.strip_prefix(':').unwrap_or_default())),
            None if text.parse::<Ipv6Addr>().is_ok() => (text, None),
            None => text.rsplit_once(':').map_or((text, None), |(name, port)| (name, Some(port))),
        };
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_:%".contains(&byte);
        if !(1..=HOST_BYTES).contains(&name.len())
            || name.starts_with('-')
            || !name.bytes().all(is_allowed)
        {
            return Err("its host is not a name or an address");
        }
        match port.map_or(Ok(default_port), str::parse) {
            Ok(port @ 1..) => Ok(Self { name: name.into(), port }),
            _ => Err("its port is not a number from 1 to 65535"),
        }
    }

    /// An IPv6 address has no brackets here.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn port(&self) -> u16 {
        self.port
    }
}

impl Display for Host {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (open, close) = if self.name.contains(':') { ("[", "]") } else { ("", "") };
        write!(out, "{open}{}{close}:{}", self.name, self.port)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// Noise straight on the connection.
    Plain,
    Ws,
    Wss,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub scheme: Scheme,
    pub host: Host,
    /// With its query. Empty for [`Scheme::Plain`].
    path: String,
}

impl Address {
    /// `plain_port` is for a name that has neither a scheme nor a port.
    pub fn parse(text: &str, plain_port: u16) -> Result<Self, &'static str> {
        let Some((scheme, rest)) = text.split_once("://") else {
            let host = Host::parse(text, plain_port)?;
            return Ok(Self { scheme: Scheme::Plain, host, path: String::new() });
        };
        let (scheme, port) = match &*scheme.to_ascii_lowercase() {
            "ws" => (Scheme::Ws, 80),
            "wss" => (Scheme::Wss, 443),
            _ => return Err("a URL must begin with ws:// or wss://"),
        };
        let (host, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if host.contains('@') {
            return Err("it takes no user or password; a proxy's go in master_proxy");
        } else if !path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#') {
            return Err("its path has a character that must be percent-encoded");
        }
        let path = [if path.starts_with('/') { "" } else { "/" }, path].concat();
        Ok(Self { scheme, host: Host::parse(host, port)?, path })
    }

    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    /// For the `Host` header. Some servers match it as text, so the usual port is left out.
    pub(crate) fn authority(&self) -> String {
        let usual = if self.scheme == Scheme::Wss { ":443" } else { ":80" };
        let host = self.host.to_string();
        host.strip_suffix(usual).unwrap_or(&host).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mock::jumble;

    #[test]
    fn every_spelling_gives_its_host_port_and_path() {
        for (text, scheme, host, authority, path) in [
            ("hub", Scheme::Plain, "hub:4506", "hub:4506", ""),
            ("10.0.0.1:7", Scheme::Plain, "10.0.0.1:7", "10.0.0.1:7", ""),
            ("::1", Scheme::Plain, "[::1]:4506", "[::1]:4506", ""),
            ("[::1]", Scheme::Plain, "[::1]:4506", "[::1]:4506", ""),
            ("[fe80::1%2]:9", Scheme::Plain, "[fe80::1%2]:9", "[fe80::1%2]:9", ""),
            ("ws://hub", Scheme::Ws, "hub:80", "hub", "/"),
            ("ws://hub:443?a=@", Scheme::Ws, "hub:443", "hub:443", "/?a=@"),
            ("WSS://hub/a/b?c", Scheme::Wss, "hub:443", "hub", "/a/b?c"),
            ("wss://[::1]:8443/", Scheme::Wss, "[::1]:8443", "[::1]:8443", "/"),
        ] {
            let address = Address::parse(text, 4506).unwrap();
            let found = (address.scheme, &*address.host.to_string(), &*address.authority());
            assert_eq!((found, address.path()), ((scheme, host, authority), path), "{text}");
        }
    }

    #[test]
    fn a_wrong_address_is_refused_with_its_cause() {
        for (text, cause) in [
            ("https://hub", "ws:// or wss://"),
            ("wss://", "host"),
            ("-oProxyCommand", "host"),
            ("a;b", "host"),
            ("hub:0", "port"),
            ("[::1]80", "port"),
            ("ws://hub:/", "port"),
            ("wss://me:secret@hub", "master_proxy"),
            ("ws://hub/a\r\nb", "percent-encoded"),
        ] {
            assert!(Address::parse(text, 4506).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn whatever_is_accepted_is_safe_in_a_header_and_reads_back_the_same() {
        let pieces =
            ["ws://", "hub", ":", "80", "[", "]", "::1", "/", "?", "@", "\n", " ", "é", "$"];
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..50_000 {
            let Ok(address) = Address::parse(&jumble(&mut random, &pieces), 1) else { continue };
            let host = address.host.to_string();
            assert!(host.bytes().chain(address.path().bytes()).all(|it| it.is_ascii_graphic()));
            assert!(!host.contains(['$', '/', '@', '?']), "{host}");
            assert_eq!(Host::parse(&host, 2), Ok(address.host));
            accepted += 1;
        }
        assert!(accepted > 500, "{accepted}");
    }
}
