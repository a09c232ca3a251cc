"""The commands and their flags."""

import io
import logging
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from icewake.cli import STYLES

if TYPE_CHECKING:
    from icewake_shared.settings import Settings

DEFAULT_PORT = 8480
_INTERRUPTED = 130  # as shells report Ctrl-C
_SETTINGS = {
    "home": "The folder for state, settings and the default catalog.  [default: ./.icewake]",
    "catalog": "A catalog named in .pyiceberg.yaml.",
    "redis-url": "Keep state in this Redis, and run tasks on Celery workers.",
    "ray-address": "host:port of a Ray cluster for large deltas, or 'local'.",
}
_port = click.option(
    "--port", type=click.IntRange(0, 65535), help=f"Serve metrics here.  [default: {DEFAULT_PORT}, or any free port]"
)


def _with_settings(command: Callable[..., Any]) -> Callable[..., Any]:
    """These flags may stand before the command's name or after it."""

    def remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
        if value is not None:
            context.meta.setdefault("flags", {})[option.name] = value

    for name, text in reversed(_SETTINGS.items()):
        command = click.option(f"--{name}", help=text, expose_value=False, callback=remember)(command)
    return command


def _flags() -> dict[str, Any]:
    return dict(click.get_current_context().meta.get("flags", {}))


def _settings() -> "Settings":
    """Call this before importing the session: pyiceberg reads its file on import, and quotes it if it is malformed."""
    from icewake_shared.settings import load_settings
    from icewake_workers.lake.configuration import read_configuration

    read_configuration()
    return load_settings(**_flags())


def _log_as_a_service() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", force=True)
    for package in ("icewake", "icewake_workers", "icewake_shared"):
        logging.getLogger(package).setLevel(logging.INFO)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="icewake")
@_with_settings
def cli() -> None:
    """Streams and tasks for Apache Iceberg tables. Start with `icewake demo`."""
    logging.basicConfig(format="Warning: %(message)s")


@cli.command()
@click.option("--cluster", is_flag=True, help="Go through Redis, a Celery worker and Ray. Needs redis-server.")
def demo(cluster: bool) -> None:
    """Run and check a small pipeline, in a temporary folder."""
    from icewake.cli.demo import run_demo

    run_demo(cluster)


@cli.command()
@click.option("-q", "--query", help="The SQL to run.")
@click.option("-f", "--file", type=click.File("rb"), help="A script to run.")
@click.option("--format", "style", type=click.Choice(STYLES), default="table", show_default=True)
@_with_settings
def sql(query: str | None, file: BinaryIO | None, style: str) -> None:
    """Run SQL from -q, -f or standard input. On a terminal, open a shell.

    Tables are shown for every statement. The other formats give the last statement's rows.
    """
    if query is not None and file is not None:
        raise click.UsageError("Give -q or -f, not both.")
    settings = _settings()
    from icewake.cli import scripts
    from icewake.session import Session
    from icewake_shared.text import from_argument

    with Session(settings) as session:
        if query is None and file is None and sys.stdin.isatty():
            from icewake.cli.shell.loop import Shell

            Shell(session, settings.home, style).run()
            return
        script = scripts.read(file or sys.stdin.buffer) if query is None else from_argument(query)
        try:
            scripts.run(session, script, style, show_each=style == "table")
        except KeyboardInterrupt:
            click.echo(f"\n{scripts.CANCELLED}", err=True)
            sys.exit(_INTERRUPTED)


@cli.command()
@_with_settings
def tick() -> None:
    """Make one scheduler pass, as from cron. Exits with 1 if a run failed."""
    settings = _settings()
    from icewake.cli.render import show_runs
    from icewake.session import Session

    with Session(settings) as session:
        runs = session.tasks.tick()
    show_runs(runs) if runs else click.echo("No task is due.")
    sys.exit(any(str(run["state"]).startswith("FAILED") for run in {it["name"]: it for it in runs}.values()))


@cli.command()
@_port
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@_with_settings
def serve(port: int | None, host: str) -> None:
    """Run the coordinator, which schedules tasks and sinks. With no Redis it also executes them."""
    settings = _settings()
    from icewake.cli.serve import run_coordinator

    _log_as_a_service()
    run_coordinator(settings, host, [DEFAULT_PORT, 0] if port is None else [port])


@cli.command()
@click.option("--warehouse", "warehouses", multiple=True, help="Serve only this warehouse. May be repeated.")
@click.option("--concurrency", type=click.IntRange(1, 1024), help="Runs at a time.  [default: one per core]")
@_with_settings
def worker(warehouses: tuple[str, ...], concurrency: int | None) -> None:
    """Run a Celery worker, for every warehouse unless some are named."""
    settings = _settings()
    from icewake_shared.syntax.tasks import warehouse_name
    from icewake_workers.celery_app import run_worker

    _log_as_a_service()
    sys.exit(run_worker(settings, [warehouse_name(name) for name in warehouses], concurrency))


@cli.command()
@_port
@_with_settings
def up(port: int | None) -> None:
    """Run a whole cluster on loopback. It has Redis, Ray, a coordinator and a worker, and Ctrl-C stops it."""
    settings = _settings()
    from icewake.cli.cluster import run_until_stopped

    run_until_stopped(settings, port)


@cli.group()
def task() -> None:
    """Look at tasks."""


@task.command()
@click.argument("name", required=False)
@_with_settings
def graph(name: str | None) -> None:
    """Draw every task graph as a tree, or the graph that the task NAME is in."""
    settings = _settings()
    from icewake.cli.task_graph import show_graphs
    from icewake.session import Session

    with Session(settings) as session:
        show_graphs(session, name)


@cli.group()
def sink() -> None:
    """Look at sinks, and steer them."""


def _call(function: str, *arguments: str | None) -> None:
    settings = _settings()
    from icewake.cli.sinks import call

    call(settings, function, *arguments)


@sink.command("list")
@click.option("--format", "style", type=click.Choice(STYLES), default="table", show_default=True)
@_with_settings
def list_sinks(style: str) -> None:
    """Show each sink's state, lag and error."""
    settings = _settings()
    from icewake.cli.sinks import show_sinks

    show_sinks(settings, style)


@sink.command()
@click.argument("name")
@_with_settings
def pause(name: str) -> None:
    """Stop sending, after the batch that is on its way."""
    _call("sink_pause", name)


@sink.command()
@click.argument("name")
@_with_settings
def resume(name: str) -> None:
    """Go on sending. A failing sink tries again at once."""
    _call("sink_resume", name)


@sink.command()
@click.argument("name")
@_with_settings
def drop(name: str) -> None:
    """Forget a sink and its place."""
    _call("sink_drop", name)


@sink.command()
@click.argument("name")
@click.option("--since", required=True, metavar="POINT", help="beginning, now, tag:x, snapshot:id, a time or a vkey.")
@click.option("--tables", help="Only these of its tables, as in 'sales.*, crm.accounts'.")
@_with_settings
def replay(name: str, since: str, tables: str | None) -> None:
    """Send the changes since a point again, under new ids."""
    _call("sink_seek", name, since, tables)


@cli.command()
@click.option("--timeout", type=click.IntRange(1, 3600), default=30, show_default=True, help="Seconds for each check.")
@_with_settings
def doctor(timeout: int) -> None:
    """Check the settings and every part that they name. It changes nothing, and exits with 1 if a check fails."""
    from icewake.cli.doctor.report import run_doctor

    sys.exit(run_doctor(_flags(), timeout))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a locale that lacks a character must not fail a result
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    try:
        cli(prog_name="icewake")
    except Exception as error:
        from icewake.cli.render import show_fault

        show_fault(error)
        sys.exit(1)
