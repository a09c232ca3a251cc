"""The `icewake` command. Heavy imports wait inside each command, so that `--help` is instant."""

STYLES = ("table", "csv", "json", "jsonl")
