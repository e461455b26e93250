"""The benchmark's rows for the HTTP API."""

from __future__ import annotations

import json
import resource
import time
from contextlib import ExitStack, closing
from statistics import median
from typing import cast

from api import PING, Api, Site, pinged, same, start
from fleet import MIB, Fleet, Product
from scenarios import Lab

PINGS = 21
STREAMS = 1000

_apis: dict[Fleet, Api] = {}


class Maker:
    """Stands in for a lab. The benchmark ends the fleet itself."""

    def __init__(self, product: Product) -> None:
        self.product = product

    def fresh(self, agents: dict[str, dict[str, object]], master: dict[str, object],
              files: dict[str, str]) -> Fleet:
        tuning = ("worker_threads", "timeout")  # both sides keep their defaults
        return Fleet(self.product, agents, files=files,
                     master={key: value for key, value in master.items() if key not in tuning})


def api_agent(product: Product) -> Fleet:
    api = start(cast(Lab, Maker(product)), Site(agents={"web1": {}}, grants={}, tls=True))
    _apis[api.fleet] = api
    return api.fleet


def ping_ms(fleet: Fleet) -> float:
    api, times = _apis[fleet], []
    headers = {"Content-Type": "application/json", **api.auth("admin")}
    with closing(api.connect()) as connection:
        for _ in range(PINGS):
            began = time.perf_counter()
            connection.request("POST", "/", json.dumps([PING]).encode(), headers)
            body = connection.getresponse().read()
            times.append(time.perf_counter() - began)
            same(json.loads(body), {"return": [pinged("web1")]}, "the ping")
    return median(times) * 1000


def streams_mib(fleet: Fleet) -> float:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    api = _apis[fleet]
    api.call(PING)
    before = fleet.master.pss()
    with ExitStack() as stack:
        streams = []
        for _ in range(STREAMS):
            connection = stack.enter_context(closing(api.connect()))
            connection.request("GET", "/events", headers=dict(api.auth("admin")))
            streams.append(connection.getresponse())
        tag = f"tag: salt/job/{api.call({**PING, 'client': 'local_async'})['jid']}/ret/web1\n"
        same(sum(tag.encode() in stream for stream in streams), STREAMS, "streams with the return")
        return (fleet.master.pss() - before) / MIB
