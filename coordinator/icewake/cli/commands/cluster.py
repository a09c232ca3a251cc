"""Workers, and a whole local cluster."""

import sys

import click

from icewake.cli.commands.options import (
    given_settings,
    log_as_a_service,
    port_option,
    with_settings,
)


@click.command()
@click.option("--warehouse", "warehouses", multiple=True, help="Serve only this warehouse. May be repeated.")
@click.option("--concurrency", type=click.IntRange(1, 1024), help="Runs at a time.  [default: one per core]")
@with_settings
def worker(warehouses: tuple[str, ...], concurrency: int | None) -> None:
    """Run a Celery worker, for every warehouse unless some are named."""
    settings = given_settings()
    from icewake_shared.syntax.tasks import warehouse_name
    from icewake_workers.celery_app import run_worker

    log_as_a_service()
    sys.exit(run_worker(settings, [warehouse_name(name) for name in warehouses], concurrency))


@click.command()
@port_option
@with_settings
def up(port: int | None) -> None:
    """Run a whole cluster on loopback. It has Redis, Ray, a coordinator and a worker, and Ctrl-C stops it."""
    settings = given_settings()
    from icewake.cli.cluster import run_until_stopped

    run_until_stopped(settings, port)
