"""What Salt's modules declare, read from their source.

Many load only once their program is installed, which an earlier state of the same run may do. And
Salt's loader learns that a name is missing by running every module that it has.
"""

from __future__ import annotations

import ast
import glob
import inspect
import os
import re
from typing import Any

OTHER_SYSTEMS = re.compile(r"_|win|mac|freebsd|openbsd|netbsd|solaris|aix|chocolatey|reg\.")
FUNCTION = re.compile(
    r'^def ([a-z]\w*)(\(.*?\))(?: ->[^\n]*)?:(?:\s*r?"""(.*?)""")?', re.MULTILINE | re.DOTALL
)
OTHER_NAMES = re.compile(
    r"^((?:[a-z]\w* = )+)(?:[\w.]*(?:alias|namespaced)_function\(\s*(\w+)|(\w+) *(?:#|$))",
    re.MULTILINE,
)
ANY_ARGUMENTS = ("(*args, **kwargs)", "")


def read(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read()


def block(source: str, opening: str) -> str:
    """From a line that starts with `opening` to the next that is not indented."""
    start = source.find("\n" + opening)
    return re.split(r"\n(?=\w)", source[start + 1 :], maxsplit=1)[0] if start >= 0 else ""


def by_module(folders: list[str]) -> dict[str, list[str]]:
    """The files that may load under each name."""
    files: dict[str, list[str]] = {}
    for folder in map(glob.escape, folders):
        for path in sorted(glob.glob(f"{folder}/*.py") + glob.glob(f"{folder}/*/__init__.py")):
            file = os.path.basename(re.sub(r"/__init__\.py$", ".py", path))
            if OTHER_SYSTEMS.match(file):
                continue
            source = read(path)
            names = re.findall(r"""= ["'](\w+)""", block(source, "__virtualname__"))
            names += re.findall(r"""return ["'](\w+)["']""", block(source, "def __virtual__"))
            for name in set(names or [file[:-3]]):
                files.setdefault(name, []).append(path)
    return files


def functions(paths: list[str]) -> dict[str, tuple[str, str]]:
    """Each function's parameters and documentation, as text. The first file wins."""
    found: dict[str, tuple[str, str]] = {}
    for source in map(read, reversed(paths)):
        aliases = dict(re.findall(r"""(\w+)["']: ["'](\w+)""", block(source, "__func_alias__")))
        own = {name: (params, doc) for name, params, doc in FUNCTION.findall(source)}
        for names, wrapped, plain in OTHER_NAMES.findall(source):
            if wrapped or f"\ndef {plain}(" in source:
                about = own.get(wrapped or plain, ANY_ARGUMENTS)
                own.update(dict.fromkeys(names.split(" = ")[:-1], about))
        found.update({aliases.get(name, name): about for name, about in own.items()})
    return found


def shown(default: ast.expr | None) -> str:
    try:
        return "" if default is None else f"={ast.literal_eval(default)!r}"
    except ValueError:
        return "=None"


def describe(params: str, doc: str) -> dict[str, Any]:
    try:
        definition: Any = ast.parse(f"def f{params}: pass").body[0]
    except SyntaxError:
        return describe(ANY_ARGUMENTS[0], doc)
    given = definition.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults + given.kw_defaults
    names = [it.arg + shown(value) for it, value in zip(given.args + given.kwonlyargs, defaults)]
    names += [stars + it.arg for stars, it in (("*", given.vararg), ("**", given.kwarg)) if it]
    return {"params": names, "doc": inspect.cleandoc(doc)}
