"""YAML."""

from __future__ import annotations

from typing import Any

from salt.serializers import DeserializationError
from salt.utils import yaml

available = True


def deserialize(stream_or_string: Any) -> Any:
    try:
        return yaml.safe_load(stream_or_string)
    except yaml.YAMLError as error:
        raise DeserializationError(error) from None


def serialize(obj: Any, default_flow_style: bool | None = None) -> str:
    text: str = yaml.safe_dump(obj, default_flow_style=default_flow_style)
    return text[:-5] if text.endswith("\n...\n") else text.rstrip("\n")
