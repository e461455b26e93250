"""An execution module that is imported: its functions are the job's."""

from __future__ import annotations

from typing import Any

from pinch_host import dunders

_FILE = __name__.rpartition(".")[2]
_MODULE = {"cmdmod": "cmd", "aptpkg": "pkg", "systemd_service": "service"}.get(_FILE, _FILE)


def __getattr__(name: str) -> Any:
    function = {"_run_quiet": "run", "_run_all_quiet": "run_all"}.get(name, name.rstrip("_"))
    if name.startswith("__") or f"{_MODULE}.{function}" not in dunders.functions:
        raise AttributeError(f"pinch does not provide {__name__}.{name}; see salt_python")
    return dunders.functions[f"{_MODULE}.{function}"]
