"""Finding programs."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable


def which(exe: str | None = None) -> str | None:
    return shutil.which(exe) if exe else None


def which_bin(exes: Iterable[str]) -> str | None:
    return next(filter(None, map(which, exes)), None)


def join(*parts: str) -> str:
    return os.path.normpath("/".join(parts))
