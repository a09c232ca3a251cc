"""Frozen, versioned records: all that Icewake keeps in its state store."""
