"""What a site's own returners use to read their settings."""

from __future__ import annotations

from typing import Any


def get_returner_options(
    virtualname: str = "",
    ret: dict[str, Any] | None = None,
    attrs: dict[str, str] | None = None,
    **given: Any,
) -> dict[str, Any]:
    """Each of `attrs`, from `NAME.KEY` or from a mapping under `NAME`, or else its default."""
    opts, defaults = given.get("__opts__") or {}, given.get("defaults") or {}
    section = opts.get(virtualname)
    options = {}
    for name, key in (attrs or {}).items():
        value = opts.get(f"{virtualname}.{key}")
        if value is None and isinstance(section, dict):
            value = section.get(key)
        if value is not None or name in defaults:
            options[name] = defaults[name] if value is None else value
    return options
