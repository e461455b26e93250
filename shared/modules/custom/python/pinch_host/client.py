"""What stands for `salt.client`, in runners that send jobs to agents."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pinch_host import dunders


class LocalClient:
    """Sends jobs through the master that runs this runner, whatever configuration is named."""

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __enter__(self) -> LocalClient:  # noqa: PYI034
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def cmd(self, tgt: Any, fun: str, arg: Sequence[Any] = (), **options: Any) -> Any:
        return dunders.runners["salt.execute"](tgt, fun, arg=arg, **options)
