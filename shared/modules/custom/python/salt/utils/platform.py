"""Which system this is: always Linux."""

from pinch_host import dunders


def is_linux() -> bool:
    return True


def is_proxy() -> bool:
    return bool(dunders.opts.get("proxy"))


def is_windows() -> bool:
    return False


is_darwin = is_freebsd = is_netbsd = is_openbsd = is_sunos = is_smartos = is_aix = is_windows
