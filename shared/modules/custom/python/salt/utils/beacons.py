"""A beacon's configuration."""

from __future__ import annotations

from typing import Any


def list_to_dict(config: list[dict[str, Any]]) -> dict[str, Any]:
    return {key: value for entry in config for key, value in entry.items()}
