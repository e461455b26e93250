"""Text and bytes."""

from __future__ import annotations


def to_bytes(text: str | bytes, encoding: str | None = None, errors: str = "strict") -> bytes:
    return text.encode(encoding or "utf-8", errors) if isinstance(text, str) else bytes(text)


def to_str(text: str | bytes, encoding: str | None = None, errors: str = "strict") -> str:
    return text if isinstance(text, str) else str(text, encoding or "utf-8", errors)


to_unicode = to_str


def to_num(text: str) -> int | float | str:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            pass
    return text
