"""The exceptions whose message becomes a function's error."""

from __future__ import annotations


class SaltException(Exception):
    def __init__(self, message: object = "") -> None:
        super().__init__(message)
        self.message = self.strerror = str(message)


class CommandExecutionError(SaltException):
    def __init__(self, message: object = "", info: object = None) -> None:
        super().__init__(f"{message}: {info}" if info else message)
        self.error, self.info = message, info


class SaltInvocationError(SaltException, TypeError):
    """The arguments were wrong."""


class ArgumentValueError(CommandExecutionError): ...


class CheckError(CommandExecutionError): ...


class InvalidConfigError(CommandExecutionError): ...


class CommandNotFoundError(SaltException): ...


class MinionError(SaltException): ...


class SaltClientError(SaltException): ...


class SaltConfigurationError(SaltException): ...


class SaltRenderError(SaltException): ...


class SaltRunnerError(SaltException): ...


class TimeoutError(SaltException): ...


def get_error_message(error: BaseException) -> object:
    return error.args[0] if error.args else ""
