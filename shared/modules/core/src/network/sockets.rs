//! `network.netstat`: the TCP and UDP sockets, as `/proc/net` shows them.

use std::fs;
use std::net::IpAddr;

use pinch_runtime::{Result, functions};
use pinch_value::{Map, map};

use crate::ps::table;

/// By the kernel's number, from 1.
const TCP_STATES: &str = "ESTABLISHED SYN_SENT SYN_RECV FIN_WAIT1 FIN_WAIT2 TIME_WAIT CLOSE \
    CLOSE_WAIT LAST_ACK LISTEN CLOSING";

functions! {
    /// Lists the TCP and UDP sockets with the columns of `netstat`, which need not be installed.
    Volatile "network.netstat" fn netstat(_cx) -> Vec<Map> {
        let (owners, mut sockets) = (owners()?, Vec::new());
        for protocol in ["tcp", "tcp6", "udp", "udp6"] {
            // A kernel without IPv6 has no table for it.
            let text = fs::read_to_string(format!("/proc/net/{protocol}")).unwrap_or_default();
            sockets.extend(text.lines().filter_map(|line| socket(protocol, line, &owners)));
        }
        Ok(sockets)
    }
}

/// `PID/NAME` by a socket's inode, for the processes that the agent may look into.
fn owners() -> Result<Map> {
    let mut owners = Map::new();
    for process in table::all()? {
        for entry in
            fs::read_dir(format!("/proc/{}/fd", process.pid)).into_iter().flatten().flatten()
        {
            let target = fs::read_link(entry.path()).unwrap_or_default();
            if let Some(inode) =
                target.to_str().and_then(|it| it.strip_prefix("socket:[")?.strip_suffix(']'))
                && !owners.contains(inode)
            {
                owners.insert(inode, format!("{}/{}", process.pid, process.name()));
            }
        }
    }
    Ok(owners)
}

fn socket(protocol: &str, line: &str, owners: &Map) -> Option<Map> {
    let columns: Vec<_> = line.split_whitespace().collect();
    let [_, local, remote, state, queues, _, _, user, _, inode, ..] = columns[..] else {
        return None;
    };
    let hex = |digits| u32::from_str_radix(digits, 16).ok();
    let (sending, received) = queues.split_once(':')?;
    let mut about = map! {
        "proto" => protocol,
        "recv-q" => hex(received)?.to_string(),
        "send-q" => hex(sending)?.to_string(),
        "local-address" => endpoint(local)?,
        "remote-address" => endpoint(remote)?,
        "user" => user,
        "inode" => inode,
        "program" => owners.str(inode).unwrap_or("-"),
    };
    if protocol.starts_with("tcp") {
        about.insert("state", TCP_STATES.split(' ').nth(hex(state)?.checked_sub(1)? as usize));
    }
    Some(about)
}

/// The kernel prints an address as words of 32 bits in the processor's byte order.
fn endpoint(text: &str) -> Option<String> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for at in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(four) => IpAddr::from(four),
        Err(_) => <[u8; 16]>::try_from(&bytes[..]).ok()?.into(),
    };
    Some(match u32::from_str_radix(port, 16).ok()? {
        0 => format!("{address}:*"),
        port => format!("{address}:{port}"),
    })
}
