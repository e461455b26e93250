"""Arguments."""

from __future__ import annotations

import shlex
from typing import Any

from salt.exceptions import SaltInvocationError

shlex_split = shlex.split


def clean_kwargs(**kwargs: Any) -> dict[str, Any]:
    return {name: value for name, value in kwargs.items() if not name.startswith("__")}


def invalid_kwargs(names: Any) -> None:
    raise SaltInvocationError(f"The following keyword arguments are not valid: {', '.join(names)}")


def split_input(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [part.strip() for part in str(value).split(",")]
