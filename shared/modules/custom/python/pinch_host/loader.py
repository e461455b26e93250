"""Loads a user's file as Salt would, and finds its name and its functions."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from pinch_host import dunders
from pinch_host.link import Unavailable


class Loaded:
    """A module that applies to this device."""

    def __init__(self, path: str, module: ModuleType, stem: str) -> None:
        self.globals = vars(module)
        if "__init__" in self.globals:
            self.globals["__init__"](dunders.opts)
        self.name = self.virtual_name(path) or self.globals.get("__virtualname__", stem)
        aliases = self.globals.get("__func_alias__", {})
        self.functions: dict[str, Callable[..., Any]] = {
            aliases.get(name, name): value
            for name, value in self.globals.items()
            if not name.startswith("_") and defines(module, value)
        }

    def virtual_name(self, path: str) -> str | None:
        answer = self.globals.get("__virtual__", lambda: True)()
        verdict, *reason = answer if isinstance(answer, tuple) else (answer,)
        if not verdict:
            raise Unavailable(": ".join([f"{path}: __virtual__ returned False", *map(str, reason)]))
        return verdict if isinstance(verdict, str) else None


def defines(module: ModuleType, value: object) -> bool:
    """Whether a value is a function of the module's own, and not one that it has imported."""
    if isinstance(value, partial):
        return True
    is_function = isinstance(value, FunctionType) or hasattr(type(value), "cache_clear")
    return is_function and f"{value.__module__}.".startswith(f"{module.__name__}.")


class Loader:
    """The modules of one generation. It also stands as `__utils__`."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.loaded: dict[str, Loaded] = {}

    def globals(self, kind: str) -> dict[str, Any]:
        return {
            "__salt__": dunders.runners if kind == "_runners" else dunders.functions,
            "__states__": dunders.states,
            "__proxy__": dunders.proxy,
            "__grains__": dunders.grains,
            "__pillar__": dunders.pillar,
            "__opts__": dunders.opts,
            "__context__": dunders.context,
            "__utils__": self,
        }

    def load(self, path: str) -> Loaded:
        """`path` is as in the file roots: `_modules/led.py` or `_modules/led/__init__.py`."""
        if path not in self.loaded:
            kind, first, *_ = path.split("/")
            stem = os.path.splitext(first)[0]
            file = os.path.join(self.folder, path)
            spec = importlib.util.spec_from_file_location(f"pinch{kind}_{stem}", file)
            if spec is None or spec.loader is None:
                raise ImportError(f"{path} is not Python")
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            vars(module).update(self.globals(kind))
            # As in Salt, a module can import the files beside it while it loads.
            beside = os.path.join(self.folder, kind)
            sys.path.append(beside)
            try:
                spec.loader.exec_module(module)
            finally:
                sys.path.remove(beside)
            self.loaded[path] = Loaded(path, module, stem)
        return self.loaded[path]

    def get(self, name: str) -> Callable[..., Any] | None:
        module, _, function = name.partition(".")
        for path in (f"_utils/{module}.py", f"_utils/{module}/__init__.py"):
            if os.path.isfile(os.path.join(self.folder, path)):
                return self.load(path).functions.get(function)
        try:
            return vars(importlib.import_module(f"salt.utils.{module}")).get(function)
        except ImportError:
            return None

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def __getitem__(self, name: str) -> Callable[..., Any]:
        function = self.get(name)
        if function is None:
            raise Unavailable(f"neither _utils nor pinch provides __utils__['{name}']")
        return function
