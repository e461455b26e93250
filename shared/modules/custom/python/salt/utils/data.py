"""Looking into and comparing data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def traverse_dict_and_list(data: Any, key: Any, default: Any = None, delimiter: str = ":") -> Any:
    for step in key.split(delimiter) if isinstance(key, str) else [key]:
        try:
            if isinstance(data, list):
                holders = [item for item in data if isinstance(item, Mapping) and step in item]
                data = holders[0][step] if holders else data[int(step)]
            elif isinstance(data, Mapping):
                data = data[step if step in data else int(step)]
            else:
                return default
        except (LookupError, ValueError):
            return default
    return data


traverse_dict = traverse_dict_and_list


def is_true(value: Any = None) -> bool:
    if not isinstance(value, str):
        return value > 0 if isinstance(value, (int, float)) else bool(value)
    try:
        return float(value) > 0
    except ValueError:
        return value.lower() == "true"


def compare_dicts(old: Any = None, new: Any = None) -> dict[Any, dict[str, Any]]:
    old, new = old or {}, new or {}
    differing = (
        key for key in {**old, **new} if key not in old or key not in new or old[key] != new[key]
    )
    return {key: {"old": old.get(key, ""), "new": new.get(key, "")} for key in differing}
