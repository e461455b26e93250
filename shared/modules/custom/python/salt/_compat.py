"""Salt's copy of a standard module."""

import ipaddress

__all__ = ["ipaddress"]
