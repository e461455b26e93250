"""YAML, read and written by the agent, so that it needs no package here."""

from __future__ import annotations

from typing import IO, Any

from pinch_host.link import link
from salt.exceptions import SaltInvocationError
from salt.utils.stringutils import to_str


class YAMLError(Exception):
    """The text is not YAML."""


def safe_load(stream: str | bytes | IO[Any]) -> Any:
    text = stream if isinstance(stream, (str, bytes)) else stream.read()
    try:
        return link.ask({"from_yaml": to_str(text)})
    except SaltInvocationError as error:
        raise YAMLError(str(error)) from None


def safe_dump(
    data: Any, stream: IO[str] | None = None, default_flow_style: bool | None = None
) -> Any:
    text = link.ask({"to_yaml": data, "flow": default_flow_style})
    if stream is None:
        return text
    stream.write(text)
    return None


load, dump = safe_load, safe_dump
