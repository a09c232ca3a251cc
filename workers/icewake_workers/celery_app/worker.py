"""`icewake worker`: a main process that takes messages, and pool processes that execute them."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from celery import bootsteps, current_task, signals
from celery.worker import state as worker_state

from icewake_shared.errors import IcewakeError
from icewake_shared.model.task import DEFAULT_WAREHOUSE
from icewake_shared.settings import Settings
from icewake_shared.state.leases import RENEWALS_PER_LEASE, Heartbeat, process_name
from icewake_shared.state.location import open_state
from icewake_workers.celery_app.app import DELIVER_TASK, RUN_TASK, create_app
from icewake_workers.celery_app.queues import Discovery, queue_name, tenant_of

if TYPE_CHECKING:
    from icewake_workers.runtime import Runtime, Runtimes

log = logging.getLogger(__name__)

_DISCOVERY_SECONDS = 0.5
_SHORTEST_PRESENCE_SECONDS = 5
_SINKS_STOP_SECONDS = 5
_SINK_THREAD = "icewake-sink"


class _Hands:
    """What a pool process does. It imports and opens things itself: DuckDB's threads would not survive the fork."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._stop = threading.Event()

    @cached_property
    def _runtimes(self) -> "Runtimes":
        from icewake_workers.runtime import Runtimes

        return Runtimes(self._settings)

    def run(self, run_id: str) -> None:
        from icewake_workers.runner import execute_run

        try:
            execute_run(self._runtime(), run_id)
        except IcewakeError as error:
            log.error("Run %s is left for the scheduler to offer again: %s", run_id, error)

    def deliver(self, sink_id: str) -> None:
        """On a thread, so that a receiver which hangs keeps no task from this process."""
        from icewake_workers.sinks.sender import deliver

        try:
            arguments = self._runtime(), sink_id, self._stop
        except IcewakeError as error:
            log.error("Sink %s is left for the scheduler to offer again: %s", sink_id, error)
        else:
            threading.Thread(target=deliver, args=arguments, name=_SINK_THREAD, daemon=True).start()

    def finish(self, **_: object) -> None:
        """The batches that are on their way get a moment to arrive."""
        self._stop.set()
        deadline = time.monotonic() + _SINKS_STOP_SECONDS
        for thread in threading.enumerate():
            if thread.name == _SINK_THREAD:
                thread.join(max(0, deadline - time.monotonic()))

    def _runtime(self) -> "Runtime":
        return self._runtimes.get(tenant_of(current_task.request.delivery_info["routing_key"]))


def run_worker(settings: Settings, warehouses: Sequence[str], concurrency: int | None) -> int:
    """Serve until stopped, and return the exit status. With no warehouses, all are served."""
    app, state, hands = create_app(settings), open_state(settings), _Hands(settings)
    lease = max(settings.lease_seconds, _SHORTEST_PRESENCE_SECONDS)
    heartbeat = Heartbeat(state, "worker", lease, warehouses, for_others=True)
    app.task(name=RUN_TASK)(hands.run)
    app.task(name=DELIVER_TASK)(hands.deliver)
    app.steps["consumer"].add(_attending(heartbeat, Discovery(state, warehouses), warehouses))
    signals.worker_process_shutdown.connect(hands.finish)
    worker = app.Worker(
        hostname=f"icewake@{process_name()}",
        queues=[queue_name(settings.tenant, warehouse) for warehouse in warehouses or [DEFAULT_WAREHOUSE]],
        concurrency=concurrency,
        without_gossip=True,
        without_mingle=True,
        quiet=True,
    )
    try:
        worker.start()
    finally:
        with suppress(IcewakeError):
            heartbeat.stop()
    return int(worker.exitcode or 0)


def _attending(heartbeat: Heartbeat, discovery: Discovery, warehouses: Sequence[str]) -> type:
    class Attend(bootsteps.StartStopStep):  # type: ignore[misc]
        """Says that the worker is alive, and follows the tenants and warehouses. It restarts with the connection."""

        requires = ("celery.worker.consumer.tasks:Tasks",)
        timers: Sequence[Any] = ()

        def start(self, consumer: Any) -> None:
            def follow() -> None:
                wanted, served = discovery.queues(), {queue.name for queue in consumer.task_consumer.queues}
                for queue in wanted - served:
                    consumer.add_task_queue(queue)
                for queue in served - wanted:
                    consumer.cancel_task_queue(queue)

            chores: list[tuple[Callable[[], object], float]] = [
                (follow, _DISCOVERY_SECONDS),
                (heartbeat.beat, heartbeat.lease_seconds / RENEWALS_PER_LEASE),
            ]
            self.timers = [consumer.timer.call_repeatedly(seconds, _quietly, (chore,)) for chore, seconds in chores]
            for chore, _ in chores:
                _quietly(chore)
            log.info("The worker is ready, for %s.", ", ".join(warehouses) or "every warehouse")

        def stop(self, consumer: Any) -> None:
            if self.timers and worker_state.should_stop is not None:
                log.info("The worker takes no new run, and stops when those in hand have ended.")
                _quietly(heartbeat.stop)
            for timer in self.timers:
                timer.cancel()
            self.timers = ()

        shutdown = stop

    return Attend


def _quietly(chore: Callable[[], object]) -> None:
    try:
        chore()
    except IcewakeError as error:
        log.warning("%s", error)
