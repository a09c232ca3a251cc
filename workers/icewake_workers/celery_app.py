"""Celery as a doorbell. A message holds a run's id, or a sink's; the state store says whether there is anything to do.

Messages are acknowledged early and may be lost or doubled. Leases in the state store do the rescuing.
"""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from celery import Celery, bootsteps
from kombu.exceptions import OperationalError

from icewake_shared.errors import ConfigError, IcewakeError, StateError, redact
from icewake_shared.model.run import Run
from icewake_shared.model.sink import Sink
from icewake_shared.model.task import DEFAULT_WAREHOUSE, Warehouse
from icewake_shared.settings import Settings
from icewake_shared.state.leases import RENEWALS_PER_LEASE, Heartbeat, process_name
from icewake_shared.state.location import open_state

log = logging.getLogger(__name__)

RUN_TASK = "icewake.run"
DELIVER_TASK = "icewake.deliver"
_SOCKET_SECONDS = 5
_DISCOVERY_SECONDS = 0.5
_SHORTEST_PRESENCE_SECONDS = 5


def queue_name(tenant: str, warehouse: str) -> str:
    return f"icewake.{tenant}.{warehouse}"


def _create_app(settings: Settings) -> Any:
    if not settings.redis_url:
        raise ConfigError(
            "A worker needs Redis. Set ICEWAKE_REDIS_URL, or use `icewake up` for a whole local cluster. "
            "With no Redis, `icewake serve` runs tasks by itself."
        )
    app = Celery("icewake", set_as_current=False)
    app.conf.update(
        # These two outrank CELERY_BROKER_URL, which may be set for another application.
        broker_read_url=settings.redis_url,
        broker_write_url=settings.redis_url,
        broker_url=settings.redis_url,
        broker_transport_options={"socket_timeout": _SOCKET_SECONDS, "socket_connect_timeout": _SOCKET_SECONDS},
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        task_publish_retry_policy={"max_retries": 1},
        task_serializer="json",
        accept_content=["json"],
        task_ignore_result=True,
        task_acks_late=False,
        task_default_queue=queue_name(settings.tenant, DEFAULT_WAREHOUSE),
        worker_prefetch_multiplier=1,
        worker_disable_prefetch=True,
        worker_redirect_stdouts=False,  # Ray cannot start behind Celery's proxy
        worker_hijack_root_logger=False,
        worker_proc_alive_timeout=60,
    )
    return app


class Doorbell:
    def __init__(self, settings: Settings) -> None:
        self._tenant = settings.tenant
        self._app = _create_app(settings)

    def ring(self, run: Run) -> None:
        self._send(RUN_TASK, "run", run.id, run.task.warehouse)

    def ring_sink(self, sink: Sink) -> None:
        self._send(DELIVER_TASK, "sink", sink.id, sink.warehouse)

    def _send(self, task: str, what: str, its_id: str, warehouse: str) -> None:
        try:
            self._app.send_task(task, (its_id,), queue=queue_name(self._tenant, warehouse))
        except OperationalError as error:
            raise StateError(f"Cannot send a {what} to the workers: {redact(str(error))}") from None

    def queued(self) -> None:
        """A broker does not say which messages it has."""

    def close(self) -> None:
        self._app.close()


def run_worker(settings: Settings, warehouses: Sequence[str], concurrency: int | None) -> int:
    """Serve until stopped, and return the exit status. With no warehouses, all are served."""
    app = _create_app(settings)
    state = open_state(settings)
    heartbeat = Heartbeat(state, "worker", max(settings.lease_seconds, _SHORTEST_PRESENCE_SECONDS), warehouses)

    @cache
    def runtime() -> Any:
        # Imported and opened in each pool process: neither DuckDB's threads nor a connection survive a fork.
        from icewake_workers.runtime import Runtime

        return Runtime.open(settings)

    def run(run_id: str) -> None:
        from icewake_workers.runner import execute_run

        try:
            execute_run(runtime(), run_id)
        except IcewakeError as error:
            log.error("Run %s is left for the scheduler to offer again: %s", run_id, error)

    def send(sink_id: str) -> None:
        from icewake_workers.sinks.sender import deliver

        # On a thread, so that a receiver which hangs keeps no task from this process.
        threading.Thread(target=deliver, args=(runtime(), sink_id), name="icewake-sink", daemon=True).start()

    class Attend(bootsteps.StartStopStep):  # type: ignore[misc]
        """Says that the worker is alive, and takes up new warehouses' queues. It restarts with the connection."""

        requires = ("celery.worker.consumer.tasks:Tasks",)
        timers: Sequence[Any] = ()

        def start(self, consumer: Any) -> None:
            def discover() -> None:
                for warehouse in state.keys(Warehouse):
                    if not consumer.task_consumer.consuming_from(queue := queue_name(settings.tenant, warehouse)):
                        consumer.add_task_queue(queue)

            chores = [(heartbeat.beat, heartbeat.lease_seconds / RENEWALS_PER_LEASE)]
            chores += [] if warehouses else [(discover, _DISCOVERY_SECONDS)]  # type: ignore[list-item]
            self.timers = [consumer.timer.call_repeatedly(seconds, _quietly, (chore,)) for chore, seconds in chores]
            _quietly(heartbeat.beat)
            log.info("The worker is ready, for %s.", ", ".join(warehouses) or "every warehouse")

        def stop(self, consumer: Any) -> None:
            for timer in self.timers:
                timer.cancel()

        shutdown = stop

    app.task(name=RUN_TASK)(run)
    app.task(name=DELIVER_TASK)(send)
    app.steps["consumer"].add(Attend)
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


def _quietly(chore: Any) -> None:
    try:
        chore()
    except IcewakeError as error:
        log.warning("%s", error)
