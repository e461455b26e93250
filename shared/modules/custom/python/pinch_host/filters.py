"""The Jinja filters and tests that a tree's own modules register."""

from __future__ import annotations

import glob
import importlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pinch_host.loader import Loader
from salt.utils.decorators.jinja import JinjaFilter, JinjaTest


@lru_cache(maxsize=None)
def register(loader: Loader) -> None:
    # Under the bridge, this registers Salt's own.
    with suppress(ImportError):
        importlib.import_module("salt.utils.templates")
    for path in sorted(glob.glob(f"{glob.escape(loader.folder)}/_[msu]*/*.py")):
        with open(path, "rb") as file:
            if b"decorators.jinja" not in file.read():
                continue
        try:
            loader.load(path[len(loader.folder) + 1 :])
        except Exception as error:  # noqa: BLE001
            logging.getLogger().warning("the Jinja filters of %s may be missing: %s", path, error)


def find(loader: Loader, name: str) -> Callable[..., Any] | None:
    """`name` is `jinja_filter.NAME` or `jinja_test.NAME`."""
    register(loader)
    kind, _, name = name.partition(".")
    known = JinjaTest.salt_jinja_tests if kind == "jinja_test" else JinjaFilter.salt_jinja_filters
    return known.get(name)
