//! Hosts in network namespaces of their own, on one bridge, between which packets can be lost.
//!
//! The soak itself, with the agents, moves to the namespace of the bridge. Each namespace lasts as
//! long as its processes, so nothing is left on the machine.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::Command;

use pinch_tests::{Process, wait_until};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

const OWN_NAMESPACE: &str = "/proc/thread-self/ns/net";

const FILTER: &str = "nft 'add table ip soak
    add set ip soak cut { type ipv4_addr; }
    add chain ip soak in { type filter hook input priority 0; }
    add rule ip soak in ip saddr @cut drop'";

pub struct Host {
    pub address: Ipv4Addr,
    namespace: File,
    holder: Process,
}

fn enter(namespace: &File) {
    move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))
        .expect("root may enter a namespace");
}

impl Host {
    fn new(number: u8, log: &Path) -> Self {
        let mut command = Command::new("unshare");
        command.args(["--net", "sleep", "infinity"]);
        let mut holder = Process::start(command, log);
        let process = Path::new("/proc").join(holder.pid().to_string());
        wait_until("a network namespace", || {
            assert!(holder.is_running(), "the soak needs root: {}", holder.stderr());
            fs::read_to_string(process.join("comm")).is_ok_and(|name| name == "sleep\n")
        });
        let namespace = File::open(process.join("ns/net")).expect("its namespace opens");
        let host = Self { address: Ipv4Addr::new(10, 77, 0, number), namespace, holder };
        host.run(&format!("ip link set lo up; {FILTER}"));
        host
    }

    /// Makes the bridge, and moves this thread to it.
    pub fn hub(log: &Path) -> Self {
        let hub = Self::new(1, log);
        hub.run(&format!(
            "ip link add name hub up type bridge; ip address add {}/24 dev hub",
            hub.address
        ));
        enter(&hub.namespace);
        hub
    }

    /// Another host on this hub's bridge.
    pub fn add(&self, number: u8, log: &Path) -> Self {
        let host = Self::new(number, log);
        let (pid, address) = (host.holder.pid(), host.address);
        self.run(&format!(
            "ip link add name port{number} type veth peer name eth0 netns {pid}
             ip link set port{number} master hub up"
        ));
        host.run(&format!("ip address add {address}/24 dev eth0; ip link set eth0 up"));
        host
    }

    /// The sockets and processes that `work` makes are this host's.
    pub fn within<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = File::open(OWN_NAMESPACE).expect("this thread has a namespace");
        enter(&self.namespace);
        let done = work();
        enter(&before);
        done
    }

    fn run(&self, script: &str) {
        let status = self.within(|| Command::new("sh").args(["-ec", script]).status());
        assert!(status.is_ok_and(|it| it.success()), "this has failed: {script}");
    }

    /// Lets other hosts reach the servers that listen on its loopback.
    pub fn publish_loopback(&self) {
        self.run(
            "echo 1 > /proc/sys/net/ipv4/conf/eth0/route_localnet
             nft 'add chain ip soak ports { type nat hook prerouting priority -100; }
                 add rule ip soak ports iifname eth0 ip protocol tcp dnat to 127.0.0.1'",
        );
    }

    /// Packets between the two are lost, and neither is told.
    pub fn cut_from(&self, other: &Self) {
        for (host, peer) in [(self, other), (other, self)] {
            host.run(&format!("nft 'add element ip soak cut {{ {} }}'", peer.address));
        }
    }

    pub fn mend(&self) {
        self.run("nft flush set ip soak cut");
    }
}

/// The hub's open connections, which are the agents': the local port and the far end of each.
pub fn connections() -> BTreeSet<(u16, SocketAddrV4)> {
    let endpoint = |text: &str| {
        let (address, port) = text.split_once(':')?;
        let address = u32::from_str_radix(address, 16).ok()?.to_ne_bytes();
        Some(SocketAddrV4::new(address.into(), u16::from_str_radix(port, 16).ok()?))
    };
    let table = fs::read_to_string("/proc/thread-self/net/tcp").expect("the kernel lists sockets");
    let established = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, near, far, "01", ..] => Some((endpoint(near)?.port(), endpoint(far)?)),
        _ => None,
    };
    table.lines().filter_map(established).collect()
}
