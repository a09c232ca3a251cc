"""A router for each family of routes."""
