"""Decorators."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

memoize = lru_cache(maxsize=None)


def depends(*needs: str | bool, fallback_function: Any = None) -> Callable[[Any], Any]:
    """Leaves a function out unless each of `needs` is true, or names an import of its module."""

    def decorate(function: Any) -> Any:
        imported = vars(sys.modules[function.__module__])
        met = all(need if isinstance(need, bool) else need in imported for need in needs)
        return function if met else fallback_function

    return decorate
