"""Offers waiting runs to workers, and offers them again if nobody takes them."""

import logging
import os
import threading
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol

from icewake.scheduler.gates import Gates
from icewake_shared import metrics
from icewake_shared.errors import IcewakeError
from icewake_shared.model.run import Run, RunState
from icewake_shared.state import leases, runs
from icewake_shared.state.records import Transaction
from icewake_workers.runner import execute_run
from icewake_workers.runtime import Runtime

log = logging.getLogger(__name__)


class Doorbell(Protocol):
    """How a run gets to whatever executes it. Ringing twice, or in vain, does no harm."""

    def ring(self, run: Run) -> None: ...

    def close(self) -> None: ...


class InlineDoorbell:
    """Runs tasks on the calling thread. A catalog that is given as an object may work on no other."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def ring(self, run: Run) -> None:
        execute_run(self._runtime, run.id)

    def close(self) -> None:
        pass


class LocalDoorbell:
    """Runs tasks on threads of this process."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._pool = ThreadPoolExecutor(max(4, os.cpu_count() or 1), thread_name_prefix="icewake-run")
        self._queued: set[tuple[str, int]] = set()
        self._lock = threading.Lock()

    def ring(self, run: Run) -> None:
        with self._lock:
            if (run.id, run.attempt) not in self._queued:
                self._queued.add((run.id, run.attempt))
                self._pool.submit(self._execute, run)

    def close(self) -> None:
        """Waits for the runs that have begun. The others stay in the store, for the next scheduler."""
        self._pool.shutdown(cancel_futures=True)

    def _execute(self, run: Run) -> None:
        try:
            execute_run(self._runtime, run.id)
        except IcewakeError as error:
            log.error("A run of %s is left for the scheduler to offer again: %s", run.task.name, error)
        finally:
            with self._lock:
                self._queued.discard((run.id, run.attempt))


class Dispatcher:
    def __init__(self, runtime: Runtime, doorbell: Doorbell, embedded: bool) -> None:
        self._runtime = runtime
        self._doorbell = doorbell
        self._embedded = embedded

    def run_once(self, now: float, graph_ids: Collection[str] | None = None) -> list[Run]:
        """Returns the runs that were waiting, in the given graph runs or in all."""
        state = self._runtime.state
        waiting = [
            run
            for run in state.scan(Run, Run.WAITING)
            if run.state is RunState.SCHEDULED and (graph_ids is None or run.graph_id in graph_ids)
        ]
        # Made after the runs were read, so that a child's gate sees what its parents wrote.
        gates = Gates(self._runtime)
        for run in waiting:
            if run.gate_pending:
                verdict = gates.verdict(run.task, run.inherited)
                if state.transact(partial(runs.pass_gate, run_id=run.id, verdict=verdict)) is None:
                    metrics.RUNS_SKIPPED.inc(verdict is not None)
                    continue
            if self._embedded or self._is_time_to_ring(run, now):
                self._doorbell.ring(run)
                metrics.RUNS_DISPATCHED.inc()
        return waiting

    def _is_time_to_ring(self, run: Run, now: float) -> bool:
        state = self._runtime.state
        if run.rung_at is not None:
            overdue = run.rung_at + self._runtime.settings.lease_seconds / 2 <= now
            # With no worker, more messages would only pile up.
            if not overdue or not leases.is_served(leases.alive(state, "worker"), run.task.warehouse):
                return False

        def note(tx: Transaction) -> bool:
            current = runs.waiting(tx, run.id)
            if current is None or current.rung_at != run.rung_at:
                return False
            tx.put(current.replace(rung_at=time.time()))
            return True

        return state.transact(note)
