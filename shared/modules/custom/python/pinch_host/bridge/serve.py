"""Answers the job's requests for Salt's own functions, states and renderers."""

from __future__ import annotations

import importlib
import inspect
import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from pinch_host import dunders
from pinch_host.bridge import fence, sources
from pinch_host.bridge.loaders import Loaders, salt_loader, tag
from pinch_host.dunders import replaced
from pinch_host.link import Unavailable
from salt.exceptions import CommandExecutionError, SaltInvocationError


class Bridge:
    """Each public method answers the request of its name."""

    def __init__(self, generation: str) -> None:
        fence.erect()
        self.loaders = Loaders(generation)
        self.initialised: set[str] = set()
        # Users' own modules expect Salt's options too, and may hand them to Salt's code.
        dunders.opts.update({**self.loaders.opts, **dunders.opts})
        # What is shown to an operator is masked by pinch. Here a masked value would be a wrong one.
        with suppress(ImportError):
            importlib.import_module("salt.utils.secret").mask_pillar.set(False)

    def declared(self, request: dict[str, Any]) -> dict[str, Any]:
        """Describes the function `name`, or without a name all of them."""
        kind, wanted = request["kind"], request["name"]
        files, found = self.loaders.sources(kind), {}
        for module in [wanted.partition(".")[0]] if wanted else files:
            for function, about in sources.functions(files.get(module, [])).items():
                name = f"{module}.{function}"
                if wanted in ("", name) and not fence.is_pinchs(tag(kind), name):
                    found[name] = sources.describe(*about)
        return found

    def loads(self, request: dict[str, Any]) -> None:
        self.loaders.find(request["kind"], request["name"])

    def _find(self, kind: str, name: str) -> Callable[..., Any]:
        if kind != "runners":
            os.environ.update(dunders.functions.get("environ.items", dict)())
        was_loaded = kind in self.loaders.made
        try:
            return self.loaders.find(kind, name)
        except CommandExecutionError:
            if not was_loaded:
                raise
        # An earlier state may have installed what the module was missing.
        self.loaders.made = {}
        return self.loaders.find(kind, name)

    def call(self, request: dict[str, Any]) -> Any:
        function = self._find(request["kind"], request["name"])
        try:
            inspect.signature(function).bind(*request["args"], **request["kwargs"])
        except TypeError as error:
            raise SaltInvocationError(str(error)) from None
        return function(*request["args"], **request["kwargs"])

    def state(self, request: dict[str, Any]) -> Any:
        name, low, named = request["name"], request["low"], request["kwargs"]
        if low.get("beacon") and name.startswith(("file.", "pkg.", "service.")):
            raise SaltInvocationError("argument 'beacon' is not supported: use beacon.present")
        function, states = self._find("states", name), self.loaders["states"]
        if name.endswith(".mod_watch") and "__reqs__" in low:
            with suppress(TypeError):
                inspect.signature(function).bind_partial(__reqs__=None)
                named["__reqs__"] = low["__reqs__"]
        injected = {
            "__env__": request["saltenv"],
            "__low__": low,
            "__lowstate__": low.pop("__required_files__", []),
            "__running__": {},
            "__instance_id__": str(os.getpid()),
            "__user__": self.loaders.opts["user"],
        }
        with ExitStack() as stack:
            stack.enter_context(replaced(vars(states), {"inject_globals": injected}))
            stack.enter_context(replaced(dunders.context, {"runas": low.get("runas")}))
            stack.callback(self.loaders.set_test, self.loaders.opts["test"])
            self.loaders.set_test(request["test"])
            if low.get("umask") is not None:
                stack.callback(os.umask, os.umask(int(str(low["umask"]), 8)))
            if low.get("provider"):
                stack.callback(setattr, self.loaders, "made", {})
                self._provide(low["state"], low["provider"])
            self._initialise(name.partition(".")[0], low)
            returned = function(*request["args"], **named)
        if isinstance(returned, dict) and returned.get("result") is not None:
            returned["result"] = bool(returned["result"])
            # Some failures leave their reason there too, which must not hide the comment.
            if not returned["result"] and not isinstance(returned.get("changes"), dict):
                returned["changes"] = {}
        return returned

    def _provide(self, state: str, provider: Any) -> None:
        """A state's `provider`: another module stands in for the one that it calls."""
        modules = self.loaders["modules"]
        for choice in [{state: provider}] if isinstance(provider, str) else provider:
            for module, file in choice.items():
                for name, function in salt_loader.raw_mod(modules.opts, file, modules).items():
                    modules[f"{module}.{name.rpartition('.')[2]}"] = function

    def _initialise(self, module: str, low: dict[str, Any]) -> None:
        states = self.loaders["states"]
        is_due = module not in self.initialised and f"{module}.mod_init" in states._dict
        if is_due and states[f"{module}.mod_init"](low):
            self.initialised.add(module)

    def render(self, request: dict[str, Any]) -> Any:
        renderers, pipeline = self.loaders["renderers"], request["name"]
        template: Any = importlib.import_module("salt.template")
        stages = template.check_render_pipe_str(pipeline, renderers, [], [])
        if not stages:
            raise Unavailable(f"Salt cannot load the renderers '{pipeline}' either")
        # Salt's renderers take a template's place in the tree from the end of its path.
        with tempfile.TemporaryDirectory(dir=self.loaders.opts["cachedir"]) as folder:
            path = folder + os.path.normpath("/" + request["path"])
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "w", encoding="utf-8") as file:
                file.write(request["source"])
            # The file's own first line may name more stages, which pinch runs itself.
            with replaced(vars(template), {"template_shebang": lambda *_: stages}):
                data = template.compile_template(path, renderers, "", [], [], **request["context"])
        return data.read() if hasattr(data, "read") else data
