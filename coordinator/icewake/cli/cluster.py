"""`icewake up`: a whole cluster on loopback.

With a Redis of its own, the home's state moves there at the start and back to SQLite at the end, so the home works
with or without the cluster. With the user's Redis, the state moves there and stays.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import click

from icewake.cli.processes import Child, local_redis
from icewake.cli.serve import stop_on_signals
from icewake_shared import local_cluster
from icewake_shared.errors import ConfigError, redact
from icewake_shared.model.presence import Role
from icewake_shared.settings import Settings
from icewake_shared.state import leases
from icewake_shared.state.location import make_home, move_state, open_redis, open_sqlite
from icewake_shared.state.records import State
from icewake_workers.delta.on_ray import RayUnavailableError
from icewake_workers.delta.on_ray.local import LocalRay

Say = Callable[[str], None]


@dataclass
class Cluster:
    settings: Settings
    children: list[Child]

    def check(self) -> None:
        for child in self.children:
            child.check()


@contextmanager
def running_cluster(settings: Settings, port: int | None, say: Say, log_file: Path | None = None) -> Iterator[Cluster]:
    make_home(settings.home)
    with ExitStack() as stack:
        publish = stack.enter_context(local_cluster.own(settings.home))
        children: list[Child] = []
        url = settings.redis_url
        if url is None:
            redis, url = stack.enter_context(local_redis(settings.home / "redis"))
            children.append(redis)
        say(f"Redis is at {redact(url)}.")
        state = stack.enter_context(_state_in_redis(settings, url, say))
        found = {"redis_url": url} | _start_ray(settings, stack, say)
        settings = settings.model_copy(update=found)
        publish(found)
        log = stack.enter_context(log_file.open("wb")) if log_file else None
        commands: dict[Role, list[str]] = {
            "worker": ["worker"],
            "scheduler": ["serve", *([] if port is None else ["--port", str(port)])],
        }
        known = {presence.id for role in commands for presence in leases.alive(state, role)}
        started = {}
        for role, arguments in commands.items():
            started[role] = Child(role, [sys.executable, "-m", "icewake", *arguments], settings.as_environment(), log)
            stack.callback(started[role].stop)
        for role, child in started.items():
            child.wait_until(lambda role=role: any(p.id not in known for p in leases.alive(state, role)))  # type: ignore[misc]
        yield Cluster(settings, [*children, *started.values()])


@contextmanager
def _state_in_redis(settings: Settings, url: str, say: Say) -> Iterator[State]:
    own = settings.redis_url is None
    if own:
        advice = (
            f"The state of {settings.home} is in the Redis of `icewake up`. Connect again if that is running; "
            "if it ended abruptly, run `icewake up` again."
        )
    else:
        advice = f"The state of {settings.home} has moved to Redis at {redact(url)}. Set ICEWAKE_REDIS_URL to reach it."
    with closing(open_sqlite(settings.home)) as sqlite, closing(open_redis(url, settings.tenant)) as redis:
        if moved := move_state(sqlite, redis, settings.tenant, advice):
            say(f"Moved {moved} stream(s), task(s) and other objects from SQLite to Redis.")
        try:
            yield State(redis, settings.tenant)
        finally:
            if own and (
                moved := move_state(redis, sqlite, settings.tenant, "`icewake up` is stopping. Connect again.")
            ):
                say(f"Moved {moved} stream(s), task(s) and other objects back to SQLite.")


def _start_ray(settings: Settings, stack: ExitStack, say: Say) -> dict[str, str]:
    if settings.ray_address not in (None, "local"):
        return {"ray_address": settings.ray_address or ""}
    try:
        ray = LocalRay()
    except RayUnavailableError as error:
        raise ConfigError(f"Cannot start Ray: {error}.") from None
    stack.callback(ray.stop)
    say(f"Ray is at {ray.address}.")
    return {"ray_address": ray.address, "ray_token": ray.token}


def run_until_stopped(settings: Settings, port: int | None) -> None:
    stop = stop_on_signals()
    with running_cluster(settings, port, click.echo) as cluster:
        click.echo(f"The cluster is ready. Other icewake commands in {settings.home} now use it. Ctrl-C stops it.")
        while not stop.wait(0.5):
            cluster.check()
        click.echo("Stopping.")
