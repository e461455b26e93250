#!/usr/bin/env python3
"""Follows docs/tutorial.md in one bash, as a plain user, and checks what the page says it prints.

An `sh` block is run whole. In a `console` block each `$` line is run, and must print the lines below it.
There `...` stands for any text within a line or, alone, for any lines. Every command must succeed, unless
`echo $?` follows it. As a reader would, the test copies FINGERPRINT and TOKEN from what was printed. It
also takes a free port in place of the page's.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import pwd
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs/tutorial.md"
PROGRAMS = ("pinch", "pinch-agent", "pinch-key", "pinch-master", "pinch-run")
PORT = "24506"
COPIED = re.compile(r"\b(FINGERPRINT|TOKEN)\b")
# These only look, and a script gets to them before a daemon has connected, so they are repeated.
REPEATED = re.compile(r"pinch-key|pinch .* test\.ping")
PATIENCE = 120


class Failure(Exception):
    """The programs did not do what the page says."""


@dataclass
class Step:
    line: int
    command: str
    prints: list[str] | None
    may_fail: bool = False


def read_steps(page: str) -> list[Step]:
    steps: list[Step] = []
    for block in re.finditer(r"^```(\w*)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL):
        kind, body = block.groups()
        first = page.count("\n", 0, block.start(2)) + 1
        if kind == "sh":
            steps.append(Step(first, body, None))
            continue
        if kind != "console" or not body.startswith("$ "):
            raise Failure(f"line {first}: a block is `sh`, or is `console` and begins with `$ `")
        prints: list[str] = []
        for number, line in enumerate(body.splitlines(), first):
            if line == "$ echo $?":
                steps[-1].may_fail = True
            if line.startswith("$ "):
                prints = []
                steps.append(Step(number, line[2:], prints))
            else:
                prints.append(line)
    if not steps:
        raise Failure("the page has no commands")
    return steps


def match(expected: list[str], output: str) -> re.Match[str] | None:
    pattern = ""
    for line in expected:
        if line == "...":
            pattern += r"(?:.*\n)*?"
        else:
            pattern += COPIED.sub(r"(?P<\1>\\S+)", re.escape(line).replace(r"\.\.\.", ".*")) + "\n"
    return re.fullmatch(pattern, "".join(line.rstrip() + "\n" for line in output.splitlines()))


def free_port() -> int:
    """One below those that the kernel hands out, so that no connection takes it meanwhile."""
    for port in range(20000 + os.getpid() % 10000, 32768):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise Failure("no port is free")


@dataclass
class Shell:
    process: subprocess.Popen[str]
    home: Path
    status: int = 0

    def run(self, command: str) -> tuple[bool, str]:
        """Says whether every command in the text succeeded, and what they printed."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(
            f"failed=0; rm -f ~/output; trap failed=1 ERR; (exit {self.status}) && :\n"
            f"{{ {command}\n}} </dev/null >~/output 2>&1; echo $? $failed\n"
        )
        self.process.stdin.flush()
        if not select.select([self.process.stdout], [], [], PATIENCE)[0]:
            raise Failure(f"this did not end:\n{command}")
        answer = self.process.stdout.readline().split()
        if not answer:
            raise Failure(f"this ended the shell:\n{command}")
        self.status = int(answer[0])
        return answer == ["0", "0"], (self.home / "output").read_text()


@contextlib.contextmanager
def plain_shell(programs: Path, home: Path) -> Iterator[Shell]:
    # They are copied, since the user may have no way into the folder that they were built in.
    (home / "bin").mkdir()
    (home / "bin").chmod(0o755)
    for name in PROGRAMS:
        shutil.copyfile(programs / name, home / "bin" / name)
        (home / "bin" / name).chmod(0o755)
    user = pwd.getpwnam("nobody") if os.getuid() == 0 else None
    if user:
        os.chown(home, user.pw_uid, user.pw_gid)
    with subprocess.Popen(
        ["bash"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=home,
        env={"HOME": str(home), "PATH": f"{home}/bin:/usr/bin:/bin"},
        user=user.pw_uid if user else None,
        group=user.pw_gid if user else None,
        extra_groups=[] if user else None,
        start_new_session=True,
    ) as process:
        try:
            yield Shell(process, home)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def follow(step: Step, shell: Shell, copied: dict[str, str]) -> None:
    command = COPIED.sub(lambda word: copied[word[0]], step.command)
    deadline = time.monotonic() + PATIENCE
    while True:
        succeeded, output = shell.run(command)
        found = match(["..."] if step.prints is None else step.prints, output)
        if found and (succeeded or step.may_fail):
            copied.update(found.groupdict())
            return
        if not REPEATED.fullmatch(command) or time.monotonic() > deadline:
            logs = "".join(f"\n{log}:\n{log.read_text()}" for log in shell.home.glob("*/*/log"))
            problem = "printed something else" if not found else "failed"
            raise Failure(f"line {step.line}: this {problem}:\n$ {command}\n{output}{logs}")
        time.sleep(0.1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder with the programs")
    parser.add_argument("--page", type=Path, default=PAGE)
    args = parser.parse_args()
    try:
        steps = read_steps(args.page.read_text().replace(PORT, str(free_port())))
        copied: dict[str, str] = {}
        with (
            tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as home,
            plain_shell(args.bin, Path(home)) as shell,
        ):
            for step in steps:
                follow(step, shell, copied)
    except Failure as failure:
        print(f"{args.page}: {failure}", file=sys.stderr)
        return 1
    print(f"The tutorial's {len(steps)} steps do what it says.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
