"""The ways in: one pass, a wait for one graph run, or passes for ever."""

import logging
import threading
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING

from icewake.scheduler.courier import Courier
from icewake.scheduler.doorbells import Doorbell, InlineDoorbell, LocalDoorbell
from icewake.scheduler.errands import Errand, Errands
from icewake.scheduler.gates import StreamNames
from icewake.scheduler.shift import GRACE_SECONDS, Shift
from icewake_shared.errors import ConfigError, IcewakeError
from icewake_shared.model.run import Run
from icewake_shared.state import leases
from icewake_workers.context import Context
from icewake_workers.engine.task_history import as_table
from icewake_workers.runtime import Runtime

if TYPE_CHECKING:
    from icewake_workers.celery_app import Doorbell as CeleryDoorbell

log = logging.getLogger(__name__)

_YEAR_9000 = datetime(9000, 1, 1, tzinfo=UTC).timestamp()


class Scheduler:
    """`session.tasks`. Embedded, runs execute in this process; otherwise they go through Celery."""

    def __init__(self, runtime: Runtime, inline: bool) -> None:
        self._runtime = runtime
        self._state = runtime.state
        self._inline = inline
        self._embedded = inline or not runtime.settings.redis_url
        self._hung: set[Errand] = set()
        self._names = StreamNames(runtime)

    @cached_property
    def _doorbell(self) -> Doorbell:
        if self._embedded:
            return (InlineDoorbell if self._inline else LocalDoorbell)(self._runtime)
        return self._workers

    @cached_property
    def _workers(self) -> "CeleryDoorbell":
        from icewake_workers.celery_app import Doorbell as CeleryDoorbell

        return CeleryDoorbell(self._runtime.settings)

    def tick(self, now: datetime | float | None = None) -> list[dict[str, object]]:
        """One pass, and the history rows of the graph runs that it touched.

        Embedded, it returns when those have ended. `now` is in UTC unless it says otherwise.
        """
        if isinstance(now, datetime):
            now = now.replace(tzinfo=now.tzinfo or UTC).timestamp()
        if now is not None and not (isinstance(now, int | float) and 0 <= now < _YEAR_9000):
            raise ConfigError(f"tick() takes a datetime or Unix seconds, not {now!r}.")
        with closing(self._shift()) as shift:
            # With the grace, no gate races with what this pass's own runs write, unless its table is slow.
            shift.make_pass(time.time() if now is None else now, GRACE_SECONDS)
            if self._embedded:
                shift.wait(shift.touched)
            else:
                shift.hand_over(shift.touched)
        with closing(self._courier()) as courier:  # last, so that what the tasks wrote goes out too
            courier.run_once(time.time())
            courier.wait()
        graphs = [runs for it in shift.touched if (runs := self._state.scan_readable(Run, Run.in_graph(it)))]
        graphs.sort(key=lambda runs: (runs[0].scheduled_time, runs[0].task.name))
        return list(as_table(Context(self._runtime), [run for runs in graphs for run in runs]).to_pylist())

    def drive(self, graph_id: str, wait: bool) -> None:
        """Carry a graph run along without a coordinator's help."""
        with closing(self._shift()) as shift:
            if wait and (fault := shift.wait([graph_id])):
                raise fault
            if not wait and not self._embedded:
                shift.hand_over([graph_id])

    def serve(self, stop: threading.Event) -> None:
        """Make passes until `stop` is set. Only the leader does, which saves work and guards nothing."""
        settings = self._runtime.settings
        heartbeat = leases.Heartbeat(self._state, "scheduler", settings.lease_seconds)
        heartbeat.beat()
        try:
            with leases.keep_alive(heartbeat.beat, settings.lease_seconds), closing(self._courier()) as courier:
                while not stop.is_set():
                    try:
                        self._lead(heartbeat, courier, stop)
                        stop.wait(settings.poll_seconds)
                    except IcewakeError as error:
                        log.error("A scheduler pass failed, and will be made again: %s", error)
                        stop.wait(1)
        finally:
            with suppress(IcewakeError):
                heartbeat.stop()

    def close(self) -> None:
        if "_doorbell" in vars(self):
            self._doorbell.close()

    def _shift(self) -> Shift:
        return Shift(self._runtime, self._doorbell, Errands(self._hung, self._inline), self._names)

    def _courier(self) -> Courier:
        return Courier(self._runtime, None if self._embedded else self._workers.ring_sink, self._inline)

    def _lead(self, heartbeat: leases.Heartbeat, courier: Courier, stop: threading.Event) -> None:
        with closing(self._shift()) as shift:
            while not stop.is_set() and heartbeat.leads():
                next_pass = time.monotonic() + self._runtime.settings.poll_seconds
                shift.touched.clear()
                shift.make_pass(time.time())
                courier.run_once(time.time())
                # However long the pass took, what it has set going gets its turn.
                next_pass = max(next_pass, time.monotonic() + self._runtime.settings.poll_seconds / 2)
                while not stop.is_set() and (left := next_pass - time.monotonic()) > 0:
                    shift.carry_on(left)
