"""Salt's loaders, set up as for a minion that has no master."""

from __future__ import annotations

import copy
import importlib
import os
import sys
from collections.abc import Callable
from typing import Any

from pinch_host import dunders
from pinch_host.bridge import cache, fence, sources
from pinch_host.link import Unavailable
from salt.exceptions import CommandExecutionError

salt_loader: Any = importlib.import_module("salt.loader")
salt_config: Any = importlib.import_module("salt.config")

# Salt's modules read these, and they describe Salt more than the device.
SALTS_GRAINS = {
    "saltpath": os.path.dirname(os.path.dirname(salt_config.__file__)),
    "pythonexecutable": sys.executable,
    "pythonversion": list(sys.version_info),
    "ps": "ps -efHww",
}

# A master has no `file_cache_size`.
MASTERS_ROOM = 256 * 1024 * 1024


def tag(kind: str) -> str:
    return "module" if kind == "modules" else kind


def options(generation: str) -> dict[str, Any]:
    """Salt's defaults, the job's settings over them, and folders that no Salt daemon uses."""
    home = os.path.join(dunders.opts["cachedir"], "bridge")
    opts = copy.deepcopy({**salt_config.DEFAULT_MASTER_OPTS, **salt_config.DEFAULT_MINION_OPTS})
    opts.update({key: value for key, value in dunders.opts.items() if value not in (None, "")})
    opts.update(dict.fromkeys(("cachedir", "sock_dir", "pki_dir", "extension_modules"), home))
    opts.update(file_client="local", module_dirs=[generation], __role="minion")
    opts.update(utils_dirs=[os.path.join(generation, "_utils")], hash_type="sha256")
    return opts


class Loaders:
    """Made when first needed, and again when the grains or the pillar have changed."""

    def __init__(self, generation: str) -> None:
        self.opts = options(generation)
        self.made: dict[str, Any] = {}
        self.data: tuple[Any, Any] = (None, None)
        self.files: dict[str, dict[str, list[str]]] = {}
        self.has_cache = False

    def sources(self, kind: str) -> dict[str, list[str]]:
        if kind not in self.files:
            self.files[kind] = sources.by_module(salt_loader._module_dirs(self.opts, kind))
        return self.files[kind]

    def __getitem__(self, kind: str) -> Any:
        grains, pillar = dunders.grains.value(), dunders.pillar.value()
        if grains is not self.data[0] or pillar is not self.data[1]:
            self.made, self.data = {}, (grains, pillar)
        if kind not in self.made:
            os.makedirs(self.opts["cachedir"], 0o700, exist_ok=True)
            if not self.has_cache:
                cache.use(self.opts["cachedir"], self.opts.get("file_cache_size", MASTERS_ROOM))
                self.has_cache = True
            grains = {**SALTS_GRAINS, **grains}
            self.made[kind] = self.make(kind, {**self.opts, "grains": grains, "pillar": pillar})
        return self.made[kind]

    def make(self, kind: str, opts: dict[str, Any]) -> Any:
        context = dunders.context
        if kind == "utils":
            return salt_loader.utils(opts, context=context)
        if kind == "runners":
            return salt_loader.runner(opts, utils=self["utils"], context=context)
        if kind == "modules":
            return salt_loader.minion_mods(opts, utils=self["utils"], context=context)
        if kind == "states":
            serializers = salt_loader.serializers(opts)
            return salt_loader.states(
                opts, self["modules"], self["utils"], serializers, context=context
            )
        if kind == "renderers":
            return salt_loader.render(opts, self["modules"], self["states"], context=context)
        if kind == "pillar":
            return salt_loader.pillars(opts, self["modules"], context=context)._dict
        return getattr(salt_loader, kind)(opts, self["modules"])

    def set_test(self, test: bool) -> None:
        """Each loader has its own copy of the options."""
        self.opts["test"] = test
        for loader in self.made.values():
            for one in (loader, vars(loader).get("_dunder_salt")):
                if "opts" in getattr(one, "__dict__", ()):
                    one.opts["test"] = test

    def find(self, kind: str, name: str) -> Callable[..., Any]:
        module = name.partition(".")[0]
        if fence.is_pinchs(tag(kind), name) or module not in self.sources(kind):
            raise Unavailable(f"'{name}' is not available.")
        if name in self[kind]:
            function: Callable[..., Any] = self[kind][name]
            return function
        if module in self[kind].loaded_modules:
            raise Unavailable(f"'{name}' is not available.")
        stems = [os.path.basename(path)[:-3] for path in self.sources(kind)[module]]
        reasons = {str(self[kind].missing_modules.get(it) or "") for it in (module, *stems)}
        why = "; ".join(sorted(filter(None, reasons))) or "its __virtual__ returned False"
        raise CommandExecutionError(f"Salt's '{name}' does not load on this device: {why}")
