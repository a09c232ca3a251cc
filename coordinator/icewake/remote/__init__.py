"""A session with a server, over its HTTP API."""
