"""Faults against a real cluster on loopback, and a check that no row was lost or doubled. See docs/guarantees.md."""
