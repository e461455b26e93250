"""Each name in here is `each.py`."""
