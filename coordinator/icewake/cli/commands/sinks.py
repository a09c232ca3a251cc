"""Steering sinks."""

import click

from icewake.cli import STYLES
from icewake.cli.commands.options import given_flags, given_settings, with_server, with_settings


@click.group()
def sink() -> None:
    """Look at sinks, and steer them."""


def _call(function: str, *arguments: str | None) -> None:
    given_settings()
    from icewake.cli.sinks import call

    call(given_flags(), function, *arguments)


@sink.command("list")
@click.option("--format", "style", type=click.Choice(STYLES), default="table", show_default=True)
@with_server
@with_settings
def list_sinks(style: str) -> None:
    """Show each sink's state, lag and error."""
    given_settings()
    from icewake.cli.sinks import show_sinks

    show_sinks(given_flags(), style)


@sink.command()
@click.argument("name")
@with_server
@with_settings
def pause(name: str) -> None:
    """Stop sending, after the batch that is on its way."""
    _call("sink_pause", name)


@sink.command()
@click.argument("name")
@with_server
@with_settings
def resume(name: str) -> None:
    """Go on sending. A failing sink tries again at once."""
    _call("sink_resume", name)


@sink.command()
@click.argument("name")
@with_server
@with_settings
def drop(name: str) -> None:
    """Forget a sink and its place."""
    _call("sink_drop", name)


@sink.command()
@click.argument("name")
@click.option("--since", required=True, metavar="POINT", help="beginning, now, tag:x, snapshot:id, a time or a vkey.")
@click.option("--tables", help="Only these of its tables, as in 'sales.*, crm.accounts'.")
@with_server
@with_settings
def replay(name: str, since: str, tables: str | None) -> None:
    """Send the changes since a point again, under new ids."""
    _call("sink_seek", name, since, tables)
