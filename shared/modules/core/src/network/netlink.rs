//! Interfaces and their addresses, asked of the kernel over netlink.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::IpAddr;

use pinch_value::Sort;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

const NLMSG_ERROR: u16 = 2;
const NLMSG_DONE: u16 = 3;
const RTM_GETLINK: u16 = 18;
const RTM_GETADDR: u16 = 22;
const NLM_F_REQUEST_DUMP: u16 = 0x301;
const IFLA_ADDRESS: u16 = 1;
const IFLA_IFNAME: u16 = 3;
const IFLA_LINK: u16 = 5;
const IFLA_LINK_NETNSID: u16 = 37;
const IFA_ADDRESS: u16 = 1;
const IFA_LOCAL: u16 = 2;
const IFA_LABEL: u16 = 3;
const IFA_BROADCAST: u16 = 4;
const IFF_UP: u32 = 1;
const IFA_F_SECONDARY: u8 = 1;

const MESSAGE_HEADER: usize = 16;
const LINK_HEADER: usize = 16;
const ADDRESS_HEADER: usize = 8;
/// The kernel makes no datagram of a dump longer than this.
const DATAGRAM_BYTES: usize = 32 * 1024;

#[derive(Debug, Default)]
pub struct Interface {
    pub index: u32,
    pub name: String,
    pub up: bool,
    /// The index of the interface that this one is built on.
    pub parent: Option<u32>,
    pub hardware: Option<String>,
    pub addresses: Vec<Address>,
}

#[derive(Debug)]
pub struct Address {
    pub ip: IpAddr,
    pub prefix: u8,
    pub scope: u8,
    /// An IPv4 address in a subnet where the interface already has one.
    pub secondary: bool,
    pub broadcast: Option<IpAddr>,
    pub label: String,
}

/// Every interface of this network namespace, in the order of their indexes.
pub fn interfaces() -> io::Result<Vec<Interface>> {
    let socket = socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    let mut socket = File::from(socket);
    let mut all = Vec::new();
    dump(&mut socket, RTM_GETLINK, &mut |body| all.extend(link(body)))?;
    all.order_by_key(|interface| interface.index);
    dump(&mut socket, RTM_GETADDR, &mut |body| {
        if let Some((index, address)) = address(body)
            && let Ok(at) = all.binary_search_by_key(&index, |interface| interface.index)
        {
            all[at].addresses.push(address);
        }
    })?;
    Ok(all)
}

fn dump(socket: &mut File, kind: u16, each: &mut dyn FnMut(&[u8])) -> io::Result<()> {
    let mut request = [0; MESSAGE_HEADER + LINK_HEADER];
    request[..4].copy_from_slice(&((MESSAGE_HEADER + LINK_HEADER) as u32).to_ne_bytes());
    request[4..6].copy_from_slice(&kind.to_ne_bytes());
    request[6..8].copy_from_slice(&NLM_F_REQUEST_DUMP.to_ne_bytes());
    socket.write_all(&request)?;
    let mut buffer = vec![0; DATAGRAM_BYTES];
    loop {
        let count = socket.read(&mut buffer)?;
        let mut rest = &buffer[..count];
        while let (Some(length), Some(kind)) = (u32_at(rest, 0), u16_at(rest, 4)) {
            let body =
                rest.get(MESSAGE_HEADER..length as usize).ok_or(io::ErrorKind::InvalidData)?;
            match kind {
                NLMSG_DONE => return Ok(()),
                NLMSG_ERROR => {
                    let code = u32_at(body, 0).unwrap_or_default().cast_signed();
                    return Err(io::Error::from_raw_os_error(code.wrapping_neg()));
                }
                _ => each(body),
            }
            rest = rest.get((length as usize).next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn link(body: &[u8]) -> Option<Interface> {
    let (index, flags) = (u32_at(body, 4)?, u32_at(body, 8)?);
    let find = |wanted| attribute(body.get(LINK_HEADER..)?, wanted);
    let parent = find(IFLA_LINK).filter(|_| find(IFLA_LINK_NETNSID).is_none());
    Some(Interface {
        index,
        name: text(find(IFLA_IFNAME)?),
        up: flags & IFF_UP != 0,
        parent: parent.and_then(|data| u32_at(data, 0)),
        hardware: find(IFLA_ADDRESS).map(hardware_address),
        addresses: Vec::new(),
    })
}

fn address(body: &[u8]) -> Option<(u32, Address)> {
    let [_, prefix, flags, scope] = *body.first_chunk()?;
    let find = |wanted| attribute(body.get(ADDRESS_HEADER..)?, wanted);
    // On a point-to-point link, IFA_ADDRESS is the peer's.
    let local = ip(find(IFA_LOCAL).or_else(|| find(IFA_ADDRESS))?)?;
    let address = Address {
        ip: local,
        prefix,
        scope,
        secondary: local.is_ipv4() && flags & IFA_F_SECONDARY != 0,
        broadcast: find(IFA_BROADCAST).and_then(ip),
        label: find(IFA_LABEL).map(text).unwrap_or_default(),
    };
    Some((u32_at(body, 4)?, address))
}

fn attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let length = usize::from(u16_at(attributes, 0)?);
        let data = attributes.get(4..length)?;
        if u16_at(attributes, 2)? == wanted {
            return Some(data);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}

fn u16_at(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn text(data: &[u8]) -> String {
    String::from_utf8_lossy(data).trim_end_matches('\0').into()
}

fn ip(data: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(data).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(data).map(IpAddr::from)).ok()
}

/// A tunnel's link address is an IP address.
fn hardware_address(data: &[u8]) -> String {
    let octets = || data.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":");
    ip(data).map_or_else(octets, |ip| ip.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loopback_interface_comes_first() {
        let all = interfaces().unwrap();
        assert_eq!((&*all[0].name, all[0].hardware.as_deref()), ("lo", Some("00:00:00:00:00:00")));
    }

    #[test]
    fn an_attribute_is_found_among_others_and_never_read_past_its_end() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..500 {
            let mut bytes = Vec::new();
            let mut last = Vec::new();
            for kind in 1..=3_u16 {
                last = (0..random.usize(1..9)).map(|_| random.u8(..)).collect();
                bytes.resize(bytes.len().next_multiple_of(4), 0);
                bytes.extend([last.len() as u16 + 4, kind].map(u16::to_ne_bytes).concat());
                bytes.extend(&last);
            }
            assert_eq!(attribute(&bytes, 3), Some(&last[..]));
            assert_eq!(attribute(&bytes[..random.usize(..bytes.len())], 3), None);
        }
    }
}
