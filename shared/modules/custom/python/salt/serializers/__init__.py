"""Data as text."""

from salt.exceptions import SaltException


class DeserializationError(SaltException): ...


class SerializationError(SaltException): ...
