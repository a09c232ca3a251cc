"""The state store, and the transitions that are made on it."""
