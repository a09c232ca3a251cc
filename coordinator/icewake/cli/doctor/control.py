"""Checks of the state store, and of the schedulers and workers that announce themselves in it."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from icewake.cli.doctor.findings import Finding, Verdict
from icewake.cli.render import some
from icewake_shared.model.run import Run
from icewake_shared.model.stream import Stream
from icewake_shared.model.task import Task, TaskState
from icewake_shared.settings import Settings
from icewake_shared.state import leases
from icewake_shared.state.location import STATE_FILE, open_state
from icewake_shared.state.records import State

OVERDUE_SECONDS = 600
_NO_STATE = Finding(Verdict.SKIPPED, "There are no tasks yet.")


def unwritable(path: Path) -> Iterator[Finding]:
    """A finding if the path cannot be written to or, if it is not there yet, made."""
    existing = next(it for it in (path, *path.parents) if os.path.exists(it))
    if existing != path and not existing.is_dir():
        yield Finding(Verdict.FAILED, f"{existing} is a file, not a folder.", "Name a folder.")
    elif not os.access(existing, os.W_OK):
        yield Finding(Verdict.FAILED, f"{existing} cannot be written to.", "Change its permissions, or name another.")


@contextmanager
def _existing_state(settings: Settings) -> Iterator[State | None]:
    if not settings.redis_url and not os.path.exists(settings.home / STATE_FILE):
        yield None  # opening it would create it
        return
    state = open_state(settings)
    with closing(state.store):
        yield state


def check_state(settings: Settings) -> Iterator[Finding]:
    where = "Redis" if settings.redis_url else f"SQLite at {settings.home / STATE_FILE}"
    if not settings.redis_url and (faults := list(unwritable(settings.home / STATE_FILE))):
        yield from faults
        return
    with _existing_state(settings) as state:
        if state is None:
            yield Finding(Verdict.OK, f"{where} will be made on first use.")
        else:
            counts = f"{len(state.keys(Stream)):,} stream(s) and {len(state.keys(Task)):,} task(s)"
            yield Finding(Verdict.OK, f"{where} holds {counts}.")
    if settings.redis_url:
        from icewake_shared.state.redis_facts import InspectedRedis

        with closing(InspectedRedis(settings.redis_url, marker_prefix="")) as redis:
            yield from _durability(redis.facts())


def _durability(facts: dict[str, str]) -> Iterator[Finding]:
    def setting(line: str) -> str:
        return f"Put `{line}` in redis.conf. To apply it now: redis-cli CONFIG SET {line}"

    if facts.get("role", "master") != "master":
        yield Finding(Verdict.FAILED, "It is a replica.", "Point ICEWAKE_REDIS_URL at the primary.")
    if facts.get("cluster_enabled") == "1":
        yield Finding(Verdict.FAILED, "It is a Redis Cluster, which is not supported.", "Use a single server.")
    if facts.get("aof_last_write_status", "ok") != "ok":
        yield Finding(Verdict.FAILED, "It cannot write to its disk.", "Read its log, and free some space.")
    if facts.get("aof_enabled") == "0":
        yield Finding(Verdict.FAILED, "appendonly is off: a restart loses watermarks.", setting("appendonly yes"))
    if (fsync := facts.get("appendfsync", "always")) != "always":
        text = f"appendfsync is {fsync}: a power cut can lose writes, and a batch then comes again."
        yield Finding(Verdict.WARNING, text, setting("appendfsync always"))
    if (policy := facts.get("maxmemory_policy", "noeviction")) != "noeviction":
        verdict = Verdict.WARNING if facts.get("maxmemory") == "0" else Verdict.FAILED
        text = f"maxmemory-policy is {policy}: at its memory limit, Redis drops keys."
        yield Finding(verdict, text, setting("maxmemory-policy noeviction"))
    if not {"aof_enabled", "appendfsync", "maxmemory_policy"} <= facts.keys():
        advice = "Make sure of appendonly yes, appendfsync always and maxmemory-policy noeviction."
        yield Finding(Verdict.WARNING, "It does not let its durability settings be read.", advice)


def check_scheduler(settings: Settings) -> Iterator[Finding]:
    with _existing_state(settings) as state:
        if state is None:
            yield _NO_STATE
            return
        if schedulers := leases.alive(state, "scheduler"):
            yield Finding(Verdict.OK, f"{len(schedulers)} running.")
            return
        roots = [task for task in state.scan(Task) if task.state is TaskState.STARTED and task.is_root]
    fix = "Start `icewake serve`, or call `icewake tick` regularly."
    late = time.time() - OVERDUE_SECONDS
    # `icewake tick` leaves no other sign than that due times are kept.
    if overdue := [str(task.name) for task in roots if task.schedule and task.due_at and task.due_at < late]:
        text = f"None is running, and {some(overdue)} fell due over {OVERDUE_SECONDS // 60} minutes ago."
        yield Finding(Verdict.FAILED, text, fix)
    elif roots:
        yield Finding(Verdict.WARNING, f"None is running for {some([str(task.name) for task in roots])}.", fix)
    else:
        yield Finding(Verdict.SKIPPED, "None is running, and no resumed task needs one.")


def check_workers(settings: Settings) -> Iterator[Finding]:
    if not settings.redis_url:
        yield Finding(Verdict.SKIPPED, "With no Redis, tasks run in the scheduler's own process.")
        return
    state = open_state(settings)
    with closing(state.store):
        workers, tasks, waiting = leases.alive(state, "worker"), state.scan(Task), state.scan(Run, Run.WAITING)
    if workers:
        served = sorted({name for worker in workers for name in worker.warehouses})
        which = some(served) if all(worker.warehouses for worker in workers) else "every warehouse"
        yield Finding(Verdict.OK, f"{len(workers)} running, for {which}.")
    elif not tasks:
        yield Finding(Verdict.WARNING, "None is running.", "Start `icewake worker` before you run a task.")
    needed = [*(task for task in tasks if task.state is TaskState.STARTED), *(run.task for run in waiting)]
    urgent = {task.warehouse for task in needed}
    unserved: dict[str, set[str]] = defaultdict(set)
    for task in (*tasks, *needed):
        if not leases.is_served(workers, task.warehouse):
            unserved[task.warehouse].add(str(task.name))
    for warehouse, names in sorted(unserved.items()):
        yield Finding(
            Verdict.FAILED if warehouse in urgent else Verdict.WARNING,
            f"No worker serves the warehouse {warehouse}, of {some(sorted(names))}.",
            f"Start `icewake worker --warehouse {warehouse}`.",
        )
