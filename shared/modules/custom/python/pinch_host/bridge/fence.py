"""Keeps Salt's code from any Salt master or minion: what it would ask of them goes to the job."""

from __future__ import annotations

import importlib
import re
import stat
from collections.abc import Callable, Iterator
from typing import Any

from pinch_host import client, dunders
from pinch_host.link import link
from salt.exceptions import SaltClientError

CHUNK_BYTES = 1024 * 1024

# What works on the data of Salt's own daemons, by the tag of its loader. It is pinch's or absent.
PINCHS = {
    "module": r"(beacons|event|mine|publish|saltutil|schedule|state|sys)\.|cp\.push"
    r"|pillar\.(items|data|ext|ls|obfuscate)$|grains\.(set|del|append|remove)",
    "states": r"(beacon|salt|schedule)\.",
    "runners": r"(auth|batch|cache|cluster|doc|event|fileserver|git_pillar|jobs|manage|match|mine"
    r"|net|pillar|pki|reactor|resource|saltutil|ssh|state|winrepo)\.",
}

# Every way in which Salt opens a connection to one of its daemons. Versions differ in theirs.
CONNECTORS = {
    "salt.transport": "request_client publish_client publish_server ipc_publish_client"
    " ipc_publish_server",
    "salt.channel.client": "ReqChannel.factory AsyncReqChannel.factory AsyncPubChannel.factory",
    "salt.utils.event": "SaltEvent.connect_pub SaltEvent.connect_pull",
}


def is_pinchs(tag: str, name: str) -> bool:
    return tag in PINCHS and re.match(PINCHS[tag], name) is not None


def refuse(*_: object, **__: object) -> Any:
    raise SaltClientError("this needs a Salt master or minion, which pinch never contacts")


class Files:
    """Answers Salt's file client from the job's `salt://`."""

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def close(self) -> None:
        pass

    def send(self, load: dict[str, Any], *_: object, **__: object) -> Any:
        command, path = load["cmd"], load.get("path", "")

        def ask(what: str, path: str = path) -> Any:
            return link.ask({"files": what, "path": path, "saltenv": load.get("saltenv")})

        if command == "_file_envs":
            return ask("environments")
        if command == "_serve_file":
            local = ask("find")
            if local is None:
                return {"data": "", "dest": ""}
            with open(local, "rb") as file:
                file.seek(load["loc"])
                return {"data": file.read(CHUNK_BYTES), "dest": path}
        if command == "_file_hash":
            info = ask("info")
            return {"hsum": info["sha256"], "hash_type": "sha256"} if info else ""
        if command == "_file_find":
            info = ask("info")
            return {"stat": [stat.S_IFREG | info["mode"]] + [0] * 9} if info else {}
        part = {"_file_list": "files", "_dir_list": "folders", "_symlink_list": "links"}
        if command not in (*part, "_file_list_emptydirs"):
            refuse()
        listing = ask("list", (load.get("prefix") or "").strip("/"))
        if command in part:
            return listing[part[command]]
        parents = {it.rpartition("/")[0] for it in listing["files"] + listing["folders"]}
        return [folder for folder in listing["folders"] if folder not in parents]


def replace(module: str, path: str, value: object) -> None:
    owner: Any = importlib.import_module(module)
    *owners, name = path.split(".")
    for step in owners:
        owner = getattr(owner, step, None)
    if hasattr(owner, name):
        setattr(owner, name, value)


def erect() -> None:
    for module, paths in CONNECTORS.items():
        for path in paths.split():
            replace(module, path, refuse)
    replace("salt.fileserver", "FSChan", Files)
    replace("salt.client", "LocalClient", client.LocalClient)
    replace("salt.client", "get_local_client", client.LocalClient)
    loader = importlib.import_module("salt.loader.lazy").LazyLoader
    salts, names = loader.__getitem__, loader.__iter__

    def routed(self: Any, name: str) -> Callable[..., Any]:
        tables = {"module": dunders.functions, "states": dunders.states, "runners": dunders.runners}
        is_routed = isinstance(name, str) and is_pinchs(self.tag, name)
        found: Callable[..., Any] = tables[self.tag][name] if is_routed else salts(self, name)
        return found

    def present(self: Any) -> Iterator[str]:
        return (it for it in names(self) if not is_pinchs(self.tag, it) or it in self)

    loader.__getitem__, loader.__iter__ = routed, present
