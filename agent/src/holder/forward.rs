//! Connects a forward, if `shell_forwards` allows its destination.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};

use pinch_session::record::Exit;

use super::{broken, failed};
use crate::limits::FORWARD_DEADLINE;

#[derive(Debug, PartialEq)]
enum Hosts<'a> {
    Any,
    Loopback,
    /// Whatever this name leads to, when it is asked for by this name.
    Name(&'a str),
    /// An address, and how many of its first bits count.
    Subnet(IpAddr, u32),
}

/// One entry of `shell_forwards`.
#[derive(Debug, PartialEq)]
pub struct Rule<'a> {
    hosts: Hosts<'a>,
    /// `None` for any.
    port: Option<u16>,
}

/// The address from the left, and how many bits it has.
fn bits(address: IpAddr) -> (u128, u32) {
    match address.to_canonical() {
        IpAddr::V4(address) => (u128::from(address.to_bits()) << 96, 32),
        IpAddr::V6(address) => (address.to_bits(), 128),
    }
}

impl<'a> Rule<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        let port = if port == "*" { None } else { Some(port.parse().ok().filter(|it| *it > 0)?) };
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let host = bracketed.or((!host.contains(':')).then_some(host))?;
        let (address, length) = host.split_once('/').map_or((host, None), |(a, b)| (a, Some(b)));
        let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        let hosts = match address.parse() {
            Ok(address) => {
                let all = bits(address).1;
                let length = length.map_or(Some(all), |length| length.parse().ok());
                Hosts::Subnet(address, length.filter(|length| *length <= all)?)
            }
            _ if host == "*" => Hosts::Any,
            _ if host.eq_ignore_ascii_case("localhost") => Hosts::Loopback,
            _ if !host.is_empty() && host.bytes().all(is_name) => Hosts::Name(host),
            _ => return None,
        };
        Some(Self { hosts, port })
    }

    /// `host` is what was asked for, and `address` one that it has led to.
    fn allows(&self, host: &str, address: SocketAddr) -> bool {
        let is_host = match self.hosts {
            Hosts::Any => true,
            Hosts::Loopback => address.ip().to_canonical().is_loopback(),
            Hosts::Name(name) => name.eq_ignore_ascii_case(host),
            Hosts::Subnet(subnet, length) => {
                let ((subnet, family), (address, its_family)) = (bits(subnet), bits(address.ip()));
                family == its_family && (subnet ^ address).leading_zeros() >= length
            }
        };
        is_host && self.port.is_none_or(|port| port == address.port())
    }
}

/// The name is looked up once, so what is checked is what is dialled.
pub(super) fn connect(host: &str, port: u16, allowed: &[String]) -> Result<TcpStream, Exit> {
    let unreachable =
        |error: io::Error| failed(format!("cannot connect to port {port} of {host}: {error}"));
    let mut failure = None;
    for address in (host, port).to_socket_addrs().map_err(unreachable)? {
        if !allowed.iter().filter_map(|rule| Rule::parse(rule)).any(|it| it.allows(host, address)) {
            continue;
        }
        match TcpStream::connect_timeout(&address, FORWARD_DEADLINE) {
            Ok(socket) => {
                socket.set_nodelay(true).and(socket.set_nonblocking(true)).map_err(broken)?;
                return Ok(socket);
            }
            Err(error) => failure = Some(unreachable(error)),
        }
    }
    Err(failure.unwrap_or_else(|| {
        failed(format!("port {port} of {host} is not allowed by shell_forwards in its config"))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_allows_only_its_hosts_and_its_port() {
        for (rule, host, address, is_allowed) in [
            ("localhost:*", "localhost", "127.0.0.1:22", true),
            ("localhost:*", "kiosk", "127.0.1.1:22", true),
            ("localhost:*", "::1", "[::1]:22", true),
            ("localhost:*", "localhost", "192.0.2.1:22", false),
            ("localhost:*", "0.0.0.0", "0.0.0.0:22", false),
            ("localhost:22", "localhost", "127.0.0.1:23", false),
            ("192.0.2.0/25:80", "plc", "192.0.2.127:80", true),
            ("192.0.2.0/25:80", "plc", "192.0.2.128:80", false),
            ("192.0.2.0/25:80", "plc", "[::ffff:192.0.2.1]:80", true),
            ("192.0.2.1:*", "192.0.2.1", "192.0.2.2:80", false),
            ("0.0.0.0/0:*", "plc", "[2001:db8::1]:80", false),
            ("[2001:db8::/32]:*", "plc", "[2001:db8::1]:80", true),
            ("plc.example:502", "PLC.example", "192.0.2.1:502", true),
            ("plc.example:502", "other.example", "192.0.2.1:502", false),
            ("*:*", "anything", "192.0.2.1:1", true),
        ] {
            let allows = Rule::parse(rule).unwrap().allows(host, address.parse().unwrap());
            assert_eq!(allows, is_allowed, "{rule} for {host} at {address}");
        }
    }

    #[test]
    fn a_rule_that_could_be_misread_is_no_rule() {
        for bad in [
            "",
            "localhost",
            ":22",
            "a:0",
            "a:70000",
            "::1:22",
            "192.0.*:80",
            "192.0.2.0/33:1",
            "a/8:1",
            "kind=forward",
        ] {
            assert_eq!(Rule::parse(bad), None, "{bad}");
        }
    }
}
