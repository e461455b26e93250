"""The parts of Salt's Python interface that users' modules import most."""

from __future__ import annotations

import importlib
from types import ModuleType


def submodule(package: str, name: str) -> ModuleType:
    """Salt has imported its own parts already, so modules use some that they never import."""
    try:
        return importlib.import_module(f"{package}.{name}")
    except ModuleNotFoundError as error:
        raise AttributeError(str(error)) from None


def __getattr__(name: str) -> ModuleType:
    return submodule(__name__, name)
