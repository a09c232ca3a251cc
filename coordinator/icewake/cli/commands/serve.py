"""Scheduling: for ever, or for one pass."""

import sys

import click

from icewake.cli.commands.options import (
    DEFAULT_PORT,
    given_settings,
    log_as_a_service,
    port_option,
    with_settings,
)


@click.command()
@port_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@with_settings
def serve(port: int | None, host: str) -> None:
    """Run the coordinator, which schedules tasks and sinks. With no Redis it also executes them."""
    settings = given_settings()
    from icewake.cli.serve import run_coordinator

    log_as_a_service()
    run_coordinator(settings, host, [DEFAULT_PORT, 0] if port is None else [port])


@click.command()
@with_settings
def tick() -> None:
    """Make one scheduler pass, as from cron. Exits with 1 if a run failed."""
    settings = given_settings()
    from icewake.cli.render import show_runs
    from icewake.session import Session

    with Session(settings) as session:
        runs = session.tasks.tick()
    show_runs(runs) if runs else click.echo("No task is due.")
    sys.exit(any(str(run["state"]).startswith("FAILED") for run in {it["name"]: it for it in runs}.values()))
