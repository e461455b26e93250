"""Bounds the files that Salt's code has fetched."""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress

FETCHED = ("files", "extrn_files", "localfiles")


def use(home: str, room: int) -> None:
    """Holds the cache until this process ends. A job that finds it free first makes it fit."""
    lock = os.open(home, os.O_RDONLY)
    with suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        trim(home, room)
    fcntl.flock(lock, fcntl.LOCK_SH)


def trim(home: str, room: int) -> None:
    """Removes the oldest files that do not fit, and the folders that this empties."""
    found = []
    for top in FETCHED:
        for folder, _, names in os.walk(os.path.join(home, top)):
            paths = [os.path.join(folder, name) for name in names]
            found += [(os.lstat(path), path) for path in paths]
    for status, path in sorted(found, key=lambda it: -it[0].st_ctime_ns):
        # Even an empty file takes an inode, so each counts as a block at least.
        room -= max(status.st_size, 4096)
        if room < 0:
            with suppress(OSError):
                os.remove(path)
                folder = os.path.dirname(path)
                while folder != home:
                    os.rmdir(folder)
                    folder = os.path.dirname(folder)
