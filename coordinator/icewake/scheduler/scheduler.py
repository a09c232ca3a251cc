"""The loops put together: one pass, a wait for some graphs, or passes for ever."""

import logging
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, partial

from icewake.scheduler.dispatcher import Dispatcher, Doorbell, InlineDoorbell, LocalDoorbell
from icewake.scheduler.janitor import Janitor
from icewake.scheduler.rescuer import Rescuer
from icewake.scheduler.starter import Starter
from icewake_shared import metrics
from icewake_shared.errors import ConfigError, IcewakeError
from icewake_shared.model.run import GraphRun, Lane, Outcome, Run, RunState
from icewake_shared.state import leases, runs
from icewake_shared.state.records import Transaction
from icewake_workers.context import Context
from icewake_workers.engine.task_history import as_table
from icewake_workers.runtime import Runtime

log = logging.getLogger(__name__)

NO_WORKER_SECONDS = 30
_YEAR_9000 = datetime(9000, 1, 1, tzinfo=UTC).timestamp()
_LONGEST_WAIT_SECONDS = 0.1


class Scheduler:
    """`session.tasks`. Embedded, runs execute in this process; otherwise they go through Celery."""

    def __init__(self, runtime: Runtime, inline: bool) -> None:
        self._runtime = runtime
        self._state = runtime.state
        self._inline = inline
        self._embedded = inline or not runtime.settings.redis_url
        self._starter = Starter(runtime)
        self._rescuer = Rescuer(runtime)
        self._janitor = Janitor(runtime)

    @cached_property
    def _doorbell(self) -> Doorbell:
        if self._embedded:
            return (InlineDoorbell if self._inline else LocalDoorbell)(self._runtime)
        from icewake_workers.celery_app import Doorbell as CeleryDoorbell

        return CeleryDoorbell(self._runtime.settings)

    @cached_property
    def _dispatcher(self) -> Dispatcher:
        return Dispatcher(self._runtime, self._doorbell, self._embedded)

    def tick(self, now: datetime | float | None = None) -> list[dict[str, object]]:
        """One pass, and the history rows of the graph runs that it touched.

        Embedded, it returns when those have ended. `now` is in UTC unless it says otherwise.
        """
        if isinstance(now, datetime):
            now = now.replace(tzinfo=now.tzinfo or UTC).timestamp()
        if now is not None and not (isinstance(now, int | float) and 0 <= now < _YEAR_9000):
            raise ConfigError(f"tick() takes a datetime or Unix seconds, not {now!r}.")
        graph_ids = self._pass(time.time() if now is None else now)
        if self._embedded:
            self._wait(graph_ids)
        touched = [run for graph_id in graph_ids for run in self._state.scan(Run, Run.in_graph(graph_id))]
        return list(as_table(Context(self._runtime), touched).to_pylist())

    def drive(self, graph_id: str, wait: bool) -> None:
        """Carry a graph run along without a coordinator's help."""
        if wait:
            self._wait([graph_id])
        elif not self._embedded:
            self._dispatcher.run_once(time.time(), [graph_id])

    def serve(self, stop: threading.Event) -> None:
        """Make passes until `stop` is set. Only the leader does, which saves work and guards nothing."""
        settings = self._runtime.settings
        heartbeat = leases.Heartbeat(self._state, "scheduler", settings.lease_seconds)
        heartbeat.beat()
        try:
            with leases.keep_alive(heartbeat.beat, settings.lease_seconds):
                while not stop.is_set():
                    try:
                        if heartbeat.leads():
                            self._pass(time.time())
                    except IcewakeError as error:
                        log.error("A scheduler pass failed, and will be made again: %s", error)
                        stop.wait(1)
                    stop.wait(settings.poll_seconds)
        finally:
            with suppress(IcewakeError):
                heartbeat.stop()

    def close(self) -> None:
        if "_doorbell" in vars(self):
            self._doorbell.close()

    def _pass(self, now: float) -> list[str]:
        with metrics.SCHEDULER_PASS_SECONDS.time():
            self._rescuer.run_once(now)
            started = self._starter.run_once(now)
            waiting = self._dispatcher.run_once(now)
            self._janitor.run_once(min(now, time.time()))  # runs end by the real clock
        return list(dict.fromkeys([*started, *(run.graph_id for run in waiting)]))

    def _wait(self, graph_ids: Collection[str]) -> None:
        pause, served_at = 0.005, time.monotonic()
        while unfinished := self._unfinished(graph_ids):
            now = time.time()
            self._rescuer.run_once(now)
            waiting = self._dispatcher.run_once(now, unfinished)
            workers = [] if self._embedded or not waiting else leases.alive(self._state, "worker")
            unserved = [
                run for run in waiting if not self._embedded and not leases.is_served(workers, run.task.warehouse)
            ]
            if not unserved:
                served_at = time.monotonic()
            elif time.monotonic() - served_at > NO_WORKER_SECONDS:
                for run in unserved:
                    reason = leases.no_worker_message(run.task.warehouse)
                    outcome = Outcome(state=RunState.CANCELLED, error_code="no_worker", error_message=reason)
                    self._state.transact(partial(runs.cancel_waiting, run_id=run.id, outcome=outcome))
            time.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_WAIT_SECONDS)

    def _unfinished(self, graph_ids: Collection[str]) -> set[str]:
        """Those of the graph runs that have not ended, and the ones that they are queued behind."""
        tx = Transaction(self._state)
        graphs = tx.get_many(GraphRun, list(graph_ids))
        lanes = tx.get_many(Lane, [graph.root.key for graph in graphs])
        return {graph.id for graph in graphs} | {lane.graph_ids[0] for lane in lanes}
