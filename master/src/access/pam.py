"""Asks PAM about one login.

The input is the service, the name and the password, with zero bytes between them. On success the
output is a zero byte, "accepted", and each of the user's groups after a zero byte.
"""

from __future__ import annotations

import ctypes
import grp
import os
import pwd
import sys
from contextlib import suppress
from typing import Any

REFUSED = 3
PROMPT_ECHO_OFF = 1
DISALLOW_NULL_AUTHTOK = 1


class Message(ctypes.Structure):
    _fields_ = (("style", ctypes.c_int), ("text", ctypes.c_char_p))


class Response(ctypes.Structure):
    _fields_ = (("text", ctypes.c_void_p), ("code", ctypes.c_int))


Converse = ctypes.CFUNCTYPE(
    ctypes.c_int,
    ctypes.c_int,
    ctypes.POINTER(ctypes.POINTER(Message)),
    ctypes.POINTER(ctypes.POINTER(Response)),
    ctypes.c_void_p,
)


class Conversation(ctypes.Structure):
    _fields_ = (("converse", Converse), ("data", ctypes.c_void_p))


def accepts(service: bytes, name: bytes, password: bytes) -> bool:
    libc, pam = ctypes.CDLL(None), ctypes.CDLL("libpam.so.0")
    libc.calloc.restype = libc.strdup.restype = ctypes.c_void_p

    # PAM frees the responses, so they come from its allocator.
    def converse(count: int, messages: Any, responses: Any, _data: Any) -> int:
        room = libc.calloc(ctypes.c_size_t(count), ctypes.c_size_t(ctypes.sizeof(Response)))
        answers = ctypes.cast(room, ctypes.POINTER(Response))
        for index in range(count):
            if messages[index].contents.style == PROMPT_ECHO_OFF:
                answers[index].text = libc.strdup(password)
        responses[0] = answers
        return 0

    handle, conversation = ctypes.c_void_p(), Conversation(Converse(converse), None)
    status = pam.pam_start(service, name, ctypes.byref(conversation), ctypes.byref(handle))
    if status != 0:
        sys.exit(f"pam_start failed with code {status}")
    status = pam.pam_authenticate(handle, DISALLOW_NULL_AUTHTOK) or pam.pam_acct_mgmt(handle, DISALLOW_NULL_AUTHTOK)
    pam.pam_end(handle, status)
    return bool(status == 0)


def groups(name: str) -> list[bytes]:
    found = []
    with suppress(KeyError):
        for number in os.getgrouplist(name, pwd.getpwnam(name).pw_gid):
            with suppress(KeyError):
                found.append(os.fsencode(grp.getgrgid(number).gr_name))
    return found


def main() -> int:
    service, name, password = sys.stdin.buffer.read().split(b"\0")
    if not accepts(service, name, password):
        return REFUSED
    sys.stdout.buffer.write(b"\0".join([b"", b"accepted", *groups(os.fsdecode(name))]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
