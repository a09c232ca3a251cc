"""The interactive shell of `icewake sql`."""
