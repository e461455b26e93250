"""The globals that Salt gives a module: `__salt__`, `__grains__` and the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from pinch_host.link import Unavailable, link

if TYPE_CHECKING:
    DataMapping = MutableMapping[str, Any]
    FunctionMapping = Mapping[str, Callable[..., Any]]
else:
    # They take no subscript before Python 3.9.
    DataMapping, FunctionMapping = MutableMapping, Mapping


class Data(DataMapping):
    """The grains or the pillar, fetched when they are read."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.known: dict[str, Any] = {}
        self.may_be_stale = True

    def value(self) -> dict[str, Any]:
        if self.may_be_stale:
            news = link.ask({"get": self.name})
            self.known = self.known if news is None else news
            self.may_be_stale = False
        return self.known

    def copy(self) -> dict[str, Any]:
        return self.value().copy()

    def __getitem__(self, key: str) -> Any:
        return self.value()[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.value()[key] = value

    def __delitem__(self, key: str) -> None:
        del self.value()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.value())

    def __len__(self) -> int:
        return len(self.value())

    def __repr__(self) -> str:
        return repr(self.value())


class Functions(FunctionMapping):
    """The job's functions of one kind, as `table["cmd.run"]` or `table.cmd.run`."""

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def call(self, *name_and_args: Any, **kwargs: Any) -> Any:
        name, *args = name_and_args
        question = {"call": name, "kind": self.kind, "args": args, "kwargs": kwargs}
        try:
            return link.ask({**question, "test": bool(opts.get("test"))})
        finally:
            expire()

    def __contains__(self, name: object) -> bool:
        return bool(link.ask({"has": str(name), "kind": self.kind}))

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self:
            raise Unavailable(f"'{name}' is not available.")
        return partial(self.call, name)

    def __getattr__(self, module: str) -> SimpleNamespace:
        names = [] if module.startswith("_") else [name.split(".", 1) for name in self]
        found = {it: partial(self.call, f"{module}.{it}") for owner, it in names if owner == module}
        if not found:
            raise AttributeError(module)
        return SimpleNamespace(**found)

    def __iter__(self) -> Iterator[str]:
        yield from (link.ask({"get": "names", "kind": self.kind}))

    def __len__(self) -> int:
        return len(link.ask({"get": "names", "kind": self.kind}))

    def __bool__(self) -> bool:
        return True


class Runners(Functions):
    """The master's runners. Whether there is one shows when it is called."""

    def __contains__(self, name: object) -> bool:
        return True


@contextmanager
def replaced(place: dict[str, Any], values: dict[str, Any]) -> Iterator[None]:
    """Sets entries for one call, which may be inside another."""
    before = {key: place[key] for key in values if key in place}
    place.update(values)
    try:
        yield
    finally:
        for key in values:
            place.pop(key, None)
        place.update(before)


def expire() -> None:
    """Notes that the job may have changed its grains or its pillar."""
    grains.may_be_stale = pillar.may_be_stale = True


grains = Data("grains")
pillar = Data("pillar")
functions = Functions("modules")
runners = Runners("modules")
states = Functions("states")
proxy = Functions("proxy")
opts: dict[str, Any] = {}
context: dict[str, Any] = {}
