"""The flags of the commands that can work through a server."""

from collections.abc import Callable
from typing import Any

import click

_FLAGS = {
    "url": "Work through the server at this URL.  [default: $ICEWAKE_URL]",
    "token": "The token for it. The variable keeps it out of the list of processes.  [default: $ICEWAKE_TOKEN]",
}


def with_server(command: Callable[..., Any]) -> Callable[..., Any]:
    def remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
        if value is not None:
            context.meta.setdefault("flags", {})[option.name] = value

    for name, text in reversed(_FLAGS.items()):
        command = click.option(f"--{name}", help=text, expose_value=False, callback=remember)(command)
    return command
