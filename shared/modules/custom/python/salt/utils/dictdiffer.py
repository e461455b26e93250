"""How two mappings differ."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any


class DictDiffer:
    def __init__(self, current_dict: Any, past_dict: Any) -> None:
        self.current_dict, self.past_dict = current_dict, past_dict

    def added(self) -> set[Any]:
        return set(self.current_dict) - set(self.past_dict)

    def removed(self) -> set[Any]:
        return set(self.past_dict) - set(self.current_dict)

    def changed(self) -> set[Any]:
        return (set(self.past_dict) & set(self.current_dict)) - self.unchanged()

    def unchanged(self) -> set[Any]:
        now = self.current_dict
        return {key for key, old in self.past_dict.items() if key in now and now[key] == old}


diff = DictDiffer


def _apart(ours: Any, theirs: Any, ignore: Any) -> dict[Any, Any]:
    left = {}
    for key, value in ours.items():
        if key in ignore or (key in theirs and theirs[key] == value):
            continue
        is_nested = isinstance(value, Mapping) and isinstance(theirs.get(key), Mapping)
        left[key] = _apart(value, theirs[key], ignore) if is_nested else value
        if is_nested and not left[key] and not _apart(theirs[key], value, ignore):
            del left[key]
    return left


def deep_diff(old: Any, new: Any, ignore: Any = None) -> dict[str, Any]:
    sides = {"old": _apart(old, new, ignore or ()), "new": _apart(new, old, ignore or ())}
    return {side: left for side, left in sides.items() if left}


class RecursiveDictDiffer:
    NONE_VALUE = "<_null_>"

    def __init__(self, past_dict: Any, current_dict: Any, ignore_missing_keys: bool = True) -> None:
        self.past_dict, self.current_dict = past_dict, current_dict
        leaves = self._walk((), past_dict, current_dict)
        self._leaves = [it for it in leaves if it[2] != self.NONE_VALUE or not ignore_missing_keys]
        self.diffs = self._nest(lambda old, new: {"new": new, "old": old})
        self.old_values = self._nest(lambda old, _: old)
        self.new_values = self._nest(lambda _, new: new)

    def _walk(self, path: Any, past: Any, current: Any) -> Iterator[tuple[Any, Any, Any]]:
        for key in {**current, **past}:
            old, new = past.get(key, self.NONE_VALUE), current.get(key, self.NONE_VALUE)
            if isinstance(old, dict) and isinstance(new, dict):
                yield from self._walk((*path, key), old, new)
            else:
                yield (*path, key), old, new

    def _nest(self, leaf: Any) -> dict[Any, Any]:
        root: dict[Any, Any] = {}
        for (*parents, key), old, new in self._leaves:
            if old != new:
                place = root
                for parent in parents:
                    place = place.setdefault(parent, {})
                place[key] = leaf(old, new)
        return root

    def _paths(self, wanted: Any, separator: str) -> list[str]:
        return sorted(separator.join(map(str, it[0])) for it in self._leaves if wanted(*it[1:]))

    def added(self, *, separator: str = ".") -> list[str]:
        return self._paths(lambda old, _: old == self.NONE_VALUE, separator)

    def removed(self, *, separator: str = ".") -> list[str]:
        return self._paths(lambda _, new: new == self.NONE_VALUE, separator)

    def changed(self, separator: str = ".") -> list[str]:
        return self._paths(
            lambda *both: both[0] != both[1] and self.NONE_VALUE not in both, separator
        )

    def unchanged(self, separator: str = ".") -> list[str]:
        return self._paths(lambda old, new: old == new, separator)


recursive_diff = RecursiveDictDiffer
