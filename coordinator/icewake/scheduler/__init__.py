"""The control plane: small loops, each with a single pass that takes `now`. Any number may run at once."""
