"""Web requests."""

from functools import partial

from pinch_host import dunders

query = partial(dunders.functions.call, "http.query")
