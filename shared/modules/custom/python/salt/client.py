"""For runners that send jobs to agents."""

from pinch_host import client

LocalClient = get_local_client = client.LocalClient
