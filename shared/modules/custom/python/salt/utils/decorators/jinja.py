"""Gives templates a function as a filter or a test."""

from __future__ import annotations

from typing import Any, ClassVar


class JinjaFilter:
    salt_jinja_filters: ClassVar[dict[str, Any]] = {}
    table = salt_jinja_filters

    def __init__(self, name: str | None = None) -> None:
        self.name = name

    def __call__(self, function: Any) -> Any:
        self.table[self.name or function.__name__] = function
        return function


class JinjaTest(JinjaFilter):
    salt_jinja_tests: ClassVar[dict[str, Any]] = {}
    table = salt_jinja_tests


jinja_filter, jinja_test = JinjaFilter, JinjaTest
