"""Merging mappings."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from typing import Any


def update(dest: Any, upd: Any, recursive_update: bool = True, merge_lists: bool = False) -> Any:
    for key, new in upd.items():
        old = dest.get(key) if recursive_update else None
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            update(old, new, merge_lists=merge_lists)
        elif merge_lists and isinstance(old, list) and isinstance(new, list):
            dest[key] = old + [item for item in new if item not in old]
        else:
            dest[key] = new
    return dest


def merge(obj_a: Any, obj_b: Any, strategy: str = "smart", *, merge_lists: bool = False) -> Any:
    if strategy not in ("smart", "recurse"):
        raise ValueError(f"pinch does not provide the merge strategy {strategy}")
    return update(deepcopy(obj_a), obj_b, merge_lists=merge_lists)


def merge_recurse(obj_a: Any, obj_b: Any, merge_lists: bool = False) -> Any:
    return merge(obj_a, obj_b, merge_lists=merge_lists)


def set_dict_key_value(in_dict: Any, keys: str, value: Any, delimiter: str = ":") -> Any:
    *parents, last = keys.split(delimiter)
    place = in_dict
    for key in parents:
        if not isinstance(place.get(key), dict):
            place[key] = {}
        place = place[key]
    place[last] = value
    return in_dict
