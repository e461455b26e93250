"""Answers the job's requests: describe a module, call a function, render a `#!py` file."""

from __future__ import annotations

import builtins
import importlib
import inspect
import logging
import os
import sys
import traceback
from collections.abc import Callable
from functools import lru_cache, partial, partialmethod
from typing import IO, Any

from pinch_host import dunders, filters
from pinch_host.dunders import replaced
from pinch_host.link import Unavailable, link
from pinch_host.loader import Loader
from salt.exceptions import SaltException, SaltInvocationError

LOG_LEVELS = ((logging.ERROR, "error"), (logging.WARNING, "warn"), (logging.INFO, "info"))


class JobLog(logging.Handler):
    """Sends a module's log to the job's."""

    def emit(self, record: logging.LogRecord) -> None:
        level = next((name for least, name in LOG_LEVELS if record.levelno >= least), "debug")
        # Between requests nobody listens, and a module's own thread would wait for the next.
        if os.getpid() == link.pid and link.turn.acquire(timeout=1):
            try:
                link.ask({"log": self.format(record), "level": level})
            finally:
                link.turn.release()


def describe(loader: Loader, request: dict[str, Any]) -> dict[str, Any]:
    def about(function: Callable[..., Any]) -> dict[str, Any]:
        params = inspect.signature(function).parameters.values()
        bare = [str(param.replace(annotation=param.empty)) for param in params]
        return {"doc": inspect.getdoc(function) or "", "params": bare}

    module = loader.load(request["path"])
    functions = {name: about(function) for name, function in module.functions.items()}
    return {"return": {"name": module.name, "functions": functions}}


def named_arguments(signature: inspect.Signature, request: dict[str, Any]) -> dict[str, Any]:
    """The caller's named arguments, with those that Salt adds for this kind of function."""
    declared, given = signature.parameters, dict(request["kwargs"])
    takes_any = any(param.kind is param.VAR_KEYWORD for param in declared.values())
    if request["kind"] == "grains":
        offered = {
            "grains": dunders.grains,
            "proxy": dunders.proxy if dunders.opts.get("proxy") else None,
        }
        return {name: value for name, value in offered.items() if name in declared}
    if request["kind"] != "states":
        return given
    if not request["args"]:
        for name, value in request["low"].items():
            if name in declared or (takes_any and name.startswith("__")):
                given.setdefault(name, value)
    if request["function"] == "mod_watch" and not takes_any:
        return {name: value for name, value in given.items() if name in declared}
    return given


def call(loader: Loader, request: dict[str, Any]) -> dict[str, Any]:
    module = loader.load(request["path"])
    function = module.functions[request["function"]]
    signature = inspect.signature(function)
    named = named_arguments(signature, request)
    try:
        # A decorator may supply arguments, so it is the outermost function that must fit.
        inspect.signature(function, follow_wrapped=False).bind(*request["args"], **named)
    except TypeError as error:
        raise SaltInvocationError(str(error)) from None
    is_state = request["kind"] == "states"
    state = {"__env__": request["saltenv"], "__low__": request["low"]} if is_state else {}
    opts = {"test": request["test"]} if is_state else {}
    context = dunders.context
    with replaced(module.globals, state), replaced(dunders.opts, opts), replaced(
        context, {"retcode": 0}
    ):
        return {"return": function(*request["args"], **named), "retcode": context.get("retcode")}


def render(loader: Loader, request: dict[str, Any]) -> dict[str, Any]:
    names = loader.globals("")
    names.update({short: names[f"__{short}__"] for short in ("salt", "grains", "pillar", "opts")})
    context = request["context"]
    names.update(
        context, __name__="sls", __env__=context.get("saltenv"), __sls__=context.get("sls")
    )
    exec(compile(request["source"], request["path"], "exec"), names)  # noqa: S102
    if "run" not in names:
        raise SaltException("a #!py file must define run()")
    return {"return": names["run"]()}


def jinja(loader: Loader, request: dict[str, Any]) -> dict[str, Any]:
    function = filters.find(loader, request["name"])
    if function is None or "args" not in request:
        return {"return": function is not None}
    return {"return": function(*request["args"], **request["kwargs"])}


@lru_cache(maxsize=None)
def bridge_of(loader: Loader) -> Any:
    return importlib.import_module("pinch_host.bridge.serve").Bridge(loader.folder)


def bridge(loader: Loader, request: dict[str, Any]) -> dict[str, Any]:
    with replaced(dunders.context, {"retcode": 0}):
        returned = getattr(bridge_of(loader), request["what"])(request)
        return {"return": returned, "retcode": dunders.context.get("retcode")}


def explain(error: BaseException, request: dict[str, Any], folder: str) -> dict[str, Any]:
    """The reply for an exception. One that was not meant is placed in the user's own files."""
    describing = request["request"] == "describe"
    label = request.get("path") or request["name"]
    if isinstance(error, Unavailable) and (describing or request.get("what") == "loads"):
        return {"error": str(error), "kind": "unavailable"}
    if isinstance(error, SaltException) and not describing:
        kind = "invalid" if isinstance(error, SaltInvocationError) else "failed"
        return {"error": str(error), "kind": kind}
    frames = [(file, line) for file, line, *_ in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        frames.append((error.filename or "", error.lineno))
    own = [frame for frame in frames if frame[0].startswith((folder, label))]
    place = f"{own[-1][0].replace(folder, '')}:{own[-1][1]}" if own else label
    what = error.msg if isinstance(error, SyntaxError) else error
    if request["request"] == "bridge":
        logging.getLogger().debug("in Salt's own code", exc_info=error)
        place = place if own else "in Salt's own code"
    return {"error": f"{place}: {type(error).__name__}: {what}"}


def handle(loader: Loader, is_bridged: bool, request: dict[str, Any]) -> bytes:
    dunders.expire()
    try:
        if not dunders.opts:
            dunders.opts.update({"test": False, **link.ask({"get": "opts"})})
            is_verbose = dunders.opts.get("log_level") in ("debug", "trace", "garbage", "all")
            logging.root.setLevel(logging.DEBUG if is_verbose else logging.INFO)
        if is_bridged:
            # Before any module runs, so that none finds a Salt that could reach a master.
            bridge_of(loader)
        handlers = (describe, call, render, jinja, bridge)
        handler = next(it for it in handlers if it.__name__ == request["request"])
        return link.encode(handler(loader, request))
    except (Exception, SystemExit) as error:  # noqa: BLE001
        return link.encode(explain(error, request, os.path.join(loader.folder, "")))


def main(incoming: IO[bytes], generation: str | None, is_bridged: bool) -> None:
    loader = Loader(generation or os.devnull)
    sys.path.append(os.path.join(loader.folder, "_utils"))
    vars(builtins)["__salt_system_encoding__"] = "utf-8"
    # In the place of those that Salt adds as it is imported.
    logging.root.handlers = [JobLog()]
    for name in ("trace", "garbage", "profile"):
        setattr(logging.Logger, name, partialmethod(logging.Logger.log, logging.DEBUG - 5))
    link.open(incoming, partial(handle, loader, is_bridged))
    link.serve()
