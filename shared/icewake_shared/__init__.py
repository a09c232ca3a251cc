"""The vocabulary that every Icewake process shares: errors, settings, names, records, state and syntax."""
