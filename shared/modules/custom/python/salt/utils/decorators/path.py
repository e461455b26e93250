"""Functions that need a program."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import salt.utils.path
from salt.exceptions import CommandNotFoundError


def which(exe: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            if salt.utils.path.which(exe) is None:
                raise CommandNotFoundError(f"The '{exe}' binary was not found in $PATH.")
            return function(*args, **kwargs)

        return checked

    return decorate
