#!/usr/bin/env python3
"""Measure a no-change highstate of public formulas, on a throw-away Debian with a real systemd.

FORMULAS is a folder of checkouts from saltstack-formulas, each under its repository's name.
It needs root, and what tests/system/run needs.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from fleet import Failure, Fleet, Product, check
from scenarios import UNTRIMMED

TOP = {
    "users": ["users"],
    "sudoers": ["sudoers"],
    "cron": ["cron"],
    "timezone": ["timezone"],
    "locale": ["locale"],
    "openssh": ["openssh.client"],
    "apt": ["apt.preferences", "apt.apt_conf"],
    "packages": ["packages.pkgs"],
    "systemd": ["systemd.journald", "systemd.units"],
}
STAFF = [f"staff{n}" for n in range(6)]
SERVICES = ["sensor", "uplink", "modem", "display"]
PILLAR = {
    "users": {name: {"fullname": name, "groups": ["adm", "dialout"], "sudouser": True,
                     "sudo_rules": ["ALL=(root) /bin/systemctl"],
                     "ssh_auth": [f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{'A' * 42}{n} {name}"]}
              for n, name in enumerate(STAFF)},
    "sudoers": {"groups": {"sudo": ["ALL=(ALL:ALL) ALL"], "dialout": ["ALL=(root) /bin/ip"]}},
    "cron": {"tasks": {name: {"name": f"logger {name}", "user": "root", "minute": n}
                       for n, name in enumerate(SERVICES)}},
    "timezone": {"name": "Europe/Berlin", "utc": True},
    "locale": {"present": ["en_GB.UTF-8 UTF-8"]},
    "apt": {"preferences": {"00-kernel": {"package": "linux-*", "pin": "release a=stable",
                                          "priority": 900}}},
    "packages": {"pkgs": {"wanted": ["git", "procps", "iproute2", "nftables", "gnupg"],
                          "unwanted": ["avahi-daemon", "triggerhappy"]}},
    "systemd": {
        "journald": {"config_source": "pillar", "config": {"ReadKMsg": "no", "RuntimeMaxUse": "16M"}},
        "service": {name: {"enabled": True, "status": "start", "Unit": {"Description": name},
                           "Service": {"ExecStart": "/bin/sleep infinity"},
                           "Install": {"WantedBy": "multi-user.target"}} for name in SERVICES}},
}
RUNS = 5
MARK = "figures: "


def highstate(fleet: Fleet) -> tuple[float, dict[str, Any]]:
    result = fleet.job("-t", "300", "pi", "state.apply", deadline=320)
    states = result.json()["pi"]
    check(isinstance(states, dict), f"no states ran: {states}")
    failed = {name: state["comment"] for name, state in states.items() if not state["result"]}
    check(not failed, f"states failed: {failed}")
    return result.seconds, states


def unchanged(fleet: Fleet) -> tuple[float, int]:
    seconds, states = highstate(fleet)
    changed = [name for name, state in states.items() if state["changes"]]
    check(not changed, f"states changed: {changed}")
    return seconds, len(states)


def measure(product: Product, formulas: Path) -> dict[str, float]:
    roots = ["@ROOT@/srv", *(str(formulas / f"{name}-formula") for name in TOP)]
    top = {"base": {"*": [name for names in TOP.values() for name in names]}}
    with Fleet(product, {"pi": UNTRIMMED}, master={**UNTRIMMED, "file_roots": {"base": roots}},
               files={"top.sls": json.dumps(top)}) as fleet:
        fleet.write("pillar/top.sls", "base: {'*': [device]}")
        fleet.write("pillar/device.sls", json.dumps(PILLAR))
        highstate(fleet)
        highstate(fleet)
        before = fleet.agents["pi"].cpu_seconds()
        runs = [unchanged(fleet) for _ in range(RUNS)]
        cpu = (fleet.agents["pi"].cpu_seconds() - before) / RUNS
        return {"ms": median(seconds for seconds, _ in runs) * 1000, "cpu_ms": cpu * 1000,
                "states": runs[0][1]}


def in_a_root(sides: dict[str, Path], formulas: Path) -> dict[str, Any]:
    """Runs this script in a new container, which can read what it needs at the same paths."""
    script = Path(__file__).resolve()
    shared = [script.parent, formulas, sides["bin"]]
    if "vs" in sides:
        shared.append(sides["vs"].parent)
        python = (sides["vs"] / "python").resolve()
        if python.exists() and not python.is_relative_to("/usr"):
            shared.append(python.parents[1])
    words = ["python3", "-B", script, "--inside", formulas,
             *(f"--{side}={folder}" for side, folder in sides.items())]
    with tempfile.NamedTemporaryFile("w", suffix=".sh") as case:
        case.write(f"{shlex.join(map(str, words))} && echo ok measured\n")
        case.flush()
        printed = subprocess.run(
            [script.parents[1] / "system/run", sides["bin"], case.name], text=True, check=False,
            stdout=subprocess.PIPE,
            env={**os.environ, "PINCH_TEST_SHARE": ":".join(map(str, shared))}).stdout
    lines = [line.removeprefix(MARK) for line in printed.splitlines() if line.startswith(MARK)]
    if not lines:
        sys.exit(printed)
    return dict(json.loads(lines[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, metavar="DIR", help="pinch's programs")
    parser.add_argument("--vs", type=Path, metavar="DIR", help="the bin folder of Salt's venv")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("formulas", type=Path, metavar="FORMULAS")
    args = parser.parse_args()
    sides = {side: it.resolve() for side, it in [("bin", args.bin), ("vs", args.vs)] if it}
    if not args.inside:
        print(json.dumps(in_a_root(sides, args.formulas.resolve())))
        return
    if not Path("/etc/systemd/system/tests.service").exists():
        sys.exit("--inside changes the system, and this is no throw-away root")
    try:
        figures = {side: measure(Product.find(it), args.formulas) for side, it in sides.items()}
    except Failure as failure:
        sys.exit(f"FAIL {failure}")
    print(MARK + json.dumps(figures))


if __name__ == "__main__":
    main()
