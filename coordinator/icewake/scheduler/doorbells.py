"""How a run gets to whatever executes it. The third doorbell, Celery's, is with the workers."""

import logging
import os
import threading
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from icewake_shared.errors import IcewakeError
from icewake_shared.model.run import Run
from icewake_workers.runner import execute_run
from icewake_workers.runtime import Runtime

log = logging.getLogger(__name__)


class Doorbell(Protocol):
    """Ringing twice, or in vain, does no harm."""

    def ring(self, run: Run) -> None: ...

    def queued(self) -> Collection[str] | None:
        """The ids of the runs that it has yet to deliver. None if it cannot tell, and so may have lost some."""

    def close(self) -> None: ...


class InlineDoorbell:
    """Runs tasks on the calling thread. A catalog that is given as an object may work on no other."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def ring(self, run: Run) -> None:
        execute_run(self._runtime, run.id)

    def queued(self) -> Collection[str]:
        return ()

    def close(self) -> None:
        pass


class LocalDoorbell:
    """Runs tasks on threads of this process."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._pool = ThreadPoolExecutor(max(4, os.cpu_count() or 1), thread_name_prefix="icewake-run")
        self._queued: set[str] = set()
        self._lock = threading.Lock()

    def ring(self, run: Run) -> None:
        with self._lock:
            if run.id not in self._queued:
                self._queued.add(run.id)
                self._pool.submit(self._execute, run)

    def queued(self) -> Collection[str]:
        with self._lock:
            return set(self._queued)

    def close(self) -> None:
        """Waits for the runs that have begun. The others stay in the store, for the next scheduler."""
        self._pool.shutdown(cancel_futures=True)

    def _execute(self, run: Run) -> None:
        with self._lock:
            self._queued.discard(run.id)
        try:
            execute_run(self._runtime, run.id)
        except Exception as error:
            trace = None if isinstance(error, IcewakeError) else error
            log.error("A run of %s is left for the scheduler to offer again: %s", run.task.name, error, exc_info=trace)
