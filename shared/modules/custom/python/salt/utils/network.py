"""Addresses and interfaces."""

from __future__ import annotations

import ipaddress
import socket
from functools import partial
from typing import Any

from pinch_host import dunders

interfaces = linux_interfaces = partial(dunders.functions.call, "network.interfaces")
ip_addrs = partial(dunders.functions.call, "network.ip_addrs")
ip_addrs6 = partial(dunders.functions.call, "network.ip_addrs6")
hw_addr = partial(dunders.functions.call, "network.hw_addr")
interface_ip = partial(dunders.functions.call, "network.interface_ip")
get_fqhostname = socket.getfqdn


def _parses(kind: Any, text: object) -> bool:
    try:
        kind(text)
    except ValueError:
        return False
    return True


is_ip = partial(_parses, ipaddress.ip_address)
is_ipv4 = partial(_parses, ipaddress.IPv4Address)
is_ipv6 = partial(_parses, ipaddress.IPv6Address)
is_subnet = partial(_parses, ipaddress.ip_network)


def in_subnet(cidr: str, addr: Any = None) -> bool:
    if addr is None:
        addr = ip_addrs() + ip_addrs6()
    addresses = addr if isinstance(addr, (list, tuple)) else [addr]
    return is_subnet(cidr) and any(
        ipaddress.ip_address(it) in ipaddress.ip_network(cidr) for it in addresses
    )


def get_net_size(mask: str) -> int:
    return len(f"{int(ipaddress.IPv4Address(mask)):032b}".rstrip("0"))


def cidr_to_ipv4_netmask(cidr_bits: Any) -> str:
    network = f"0.0.0.0/{cidr_bits}"
    return str(ipaddress.ip_network(network).netmask) if is_subnet(network) else ""


def calc_net(ipaddr: str, netmask: str | None = None) -> str:
    return str(ipaddress.ip_network(f"{ipaddr}/{netmask}" if netmask else ipaddr, strict=False))


def host_to_ips(host: str) -> list[Any] | None:
    try:
        return [it[4][0] for it in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)]
    except OSError:
        return None


def _peers(column: int, port: Any) -> set[str]:
    """The far ends of the established connections whose end in `column` has this port."""
    found = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        try:
            with open(table) as file:
                rows = [line.split() for line in file][1:]
        except FileNotFoundError:
            continue
        for row in rows:
            if row[3] == "01" and int(row[column].split(":")[1], 16) == int(port):
                words = bytes.fromhex(row[2].split(":")[0])
                packed = b"".join(words[at : at + 4][::-1] for at in range(0, len(words), 4))
                found.add(str(ipaddress.ip_address(packed)))
    return found


local_port_tcp, remote_port_tcp = partial(_peers, 1), partial(_peers, 2)
