"""Serves what pinch lacks from an installed Salt. Only a host under `salt_python` imports this."""
