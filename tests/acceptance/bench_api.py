"""The benchmark's rows for the HTTP API."""

from __future__ import annotations

import json
import resource
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from statistics import median

from api import PING, Api, Site, pinged, same, start
from fleet import MIB, Fleet, Product
from scenarios import Lab

PINGS = 21
STREAMS = 1000

_apis: dict[Fleet, Api] = {}


@contextmanager
def api_agent(product: Product) -> Iterator[Fleet]:
    # Salt's own number of workers, in the place of the scenarios' three.
    site = Site(agents={"web1": {}}, grants={}, tls=True, master={"worker_threads": 5})
    with closing(Lab(product)) as lab:
        api = start(lab, site)
        _apis[api.fleet] = api
        yield api.fleet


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
