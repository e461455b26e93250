"""Job ids, which are times in UTC."""

from __future__ import annotations

from datetime import datetime, timezone


def gen_jid(opts: object = None) -> str:
    return f"{datetime.now(timezone.utc):%Y%m%d%H%M%S%f}"


def is_jid(jid: object) -> bool:
    return isinstance(jid, str) and len(jid.split("_")[0]) == 20 and jid[:20].isdigit()


def jid_to_time(jid: object) -> str:
    if not is_jid(str(jid)):
        return ""
    moment = datetime.strptime(f"{str(jid)[:20]}+0000", "%Y%m%d%H%M%S%f%z")
    return f"{moment:%Y, %b %d %H:%M:%S.%f}"
