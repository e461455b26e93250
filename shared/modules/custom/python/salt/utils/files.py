"""Files."""

from __future__ import annotations

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any


def fopen(path: Any, mode: str = "r", *args: Any, **kwargs: Any) -> IO[Any]:
    if "b" not in mode:
        kwargs.setdefault("encoding", "utf-8")
        kwargs.setdefault("newline", "")
    return open(path, mode, *args, **kwargs)


@contextmanager
def flopen(*args: Any, **kwargs: Any) -> Iterator[IO[Any]]:
    with fopen(*args, **kwargs) as file:
        fcntl.flock(file, fcntl.LOCK_EX if file.writable() else fcntl.LOCK_SH)
        yield file


def mkstemp(*args: Any, **kwargs: Any) -> str:
    descriptor, path = tempfile.mkstemp(*args, **kwargs)
    os.close(descriptor)
    return str(path)


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.remove(path)


def safe_rm(path: str) -> None:
    with suppress(OSError):
        os.remove(path)
