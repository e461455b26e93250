"""The JSON lines between this process and its job."""

from __future__ import annotations

import json
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from collections.abc import Set as AbstractSet
from contextlib import contextmanager
from typing import IO, Any

from salt.exceptions import CommandExecutionError, SaltInvocationError

VERSION = 1


class Unavailable(KeyError):
    """There is no such function, or a module does not apply to this device."""

    def __str__(self) -> str:
        return str(self.args[0])


ERRORS: dict[str, type[Exception]] = {"invalid": SaltInvocationError, "unavailable": Unavailable}


def plain(value: object) -> object:
    """What JSON can hold, for a value that it cannot."""
    if isinstance(value, (bytes, bytearray)):
        return value.decode("utf-8", "surrogateescape")
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (AbstractSet, Iterator, range, type({}.values()))):
        return list(value)
    return str(value)


class Link:
    """Requests nest: while an answer is awaited, a new request may come first."""

    def __init__(self) -> None:
        # Held from a question to its answer, so that a module's threads take turns.
        self.turn = threading.RLock()
        self.pid = os.getpid()

    def open(self, incoming: IO[bytes], handle: Callable[[dict[str, Any]], bytes]) -> None:
        """Moves the protocol off stdin and stdout, which modules and their children may use."""
        self.handle = handle
        self.incoming = self.without_stdin(incoming)
        self.outgoing = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)

    @staticmethod
    def without_stdin(incoming: IO[bytes]) -> Iterator[bytes]:
        # The first request may be in the old reader's buffer; nothing follows it unasked.
        first = incoming.readline()
        rest = os.fdopen(os.dup(0), "rb")
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        yield first
        yield from rest

    @staticmethod
    def encode(message: dict[str, Any]) -> bytes:
        return json.dumps({"pinch": VERSION, **message}, default=plain).encode() + b"\n"

    def send(self, line: bytes) -> None:
        self.outgoing.write(line)
        self.outgoing.flush()

    def receive(self) -> dict[str, Any]:
        line = next(self.incoming, b"")
        if not line:
            # The job is over. A module's threads must not keep the process.
            sys.stdout.flush()
            os._exit(0)
        message: dict[str, Any] = json.loads(line)
        return message

    @contextmanager
    def working(self) -> Iterator[None]:
        """Lets a module's threads ask while it works on a request."""
        self.turn.release()
        try:
            yield
        finally:
            self.turn.acquire()

    def serve(self) -> None:
        self.turn.acquire()
        while True:
            request = self.receive()
            with self.working():
                reply = self.handle(request)
            self.send(reply)

    def ask(self, question: dict[str, Any]) -> Any:
        if os.getpid() != self.pid:
            raise CommandExecutionError("a process forked from a module cannot call pinch")
        with self.turn:
            self.send(self.encode(question))
            answer = self.receive()
            while "request" in answer:
                self.send(self.handle(answer))
                answer = self.receive()
        if "error" in answer:
            raise ERRORS.get(answer["kind"], CommandExecutionError)(answer["error"])
        return answer["return"]


link = Link()
