"""Starts pinch's Python host, whose files arrive as the first line of input."""

from __future__ import annotations

import sys

# Nothing is imported from the working folder.
sys.path[:] = [folder for folder in sys.path if folder]

import importlib
import json
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class Carried:
    """Imports `pinch_host`, and `salt` unless it is bridged, from the files that the agent carries."""

    def __init__(self, files: dict[str, str]) -> None:
        self.files = files

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name.partition(".")[0] + "/__init__.py" not in self.files:
            return None
        loader: Any = self
        bare = name.replace(".", "/")
        if bare.startswith("salt/modules/"):
            bare = "salt/modules/each"
        for path, is_package in ((bare + ".py", False), (bare + "/__init__.py", True)):
            if path in self.files:
                return ModuleSpec(name, loader, origin=path, is_package=is_package)
        raise ModuleNotFoundError(f"pinch does not provide {name}; see salt_python", name=name)

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = getattr(module.__spec__, "origin", "")
        exec(compile(self.files[path], f"<pinch>/{path}", "exec"), vars(module))  # noqa: S102


preface = json.loads(sys.stdin.buffer.readline())
finder: Any = Carried(preface["files"])
sys.meta_path.insert(0, finder)
is_bridged = "salt/__init__.py" not in preface["files"]
try:
    serve = importlib.import_module("pinch_host.serve")
except ImportError as error:
    sys.exit(f"{sys.executable}, the salt_python, cannot import Salt: {error}")
serve.main(sys.stdin.buffer, preface["generation"], is_bridged)
