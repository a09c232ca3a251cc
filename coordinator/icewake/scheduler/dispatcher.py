"""Offers waiting runs to workers, and offers them again if nobody takes them."""

import time
from collections.abc import Collection
from functools import partial

from icewake.scheduler.doorbells import Doorbell
from icewake.scheduler.faults import Faults
from icewake.scheduler.gates import Gates, Question
from icewake_shared import metrics
from icewake_shared.model.run import Outcome, Run, RunState
from icewake_shared.state import leases, runs
from icewake_shared.state.records import Transaction
from icewake_shared.state.store import Span
from icewake_workers.runtime import Runtime


class Dispatcher:
    def __init__(self, runtime: Runtime, doorbell: Doorbell, gates: Gates, faults: Faults, touched: set[str]) -> None:
        """The ids of the graph runs in which it finds a waiting run are added to `touched`."""
        self._state = runtime.state
        self._patience = runtime.settings.lease_seconds / 2
        self._doorbell = doorbell
        self._gates = gates
        self._faults = faults
        self._touched = touched

    def run_once(self, now: float | None, graph_ids: Collection[str] | None = None) -> bool:
        """Says whether it moved a run on, in the given graph runs or in any. With no `now`, it offers none again.

        It reads only the runs that need it, or a graph's thousand siblings would be read at the end of each.
        """
        queued = self._doorbell.queued()
        if queued is None:
            keys = self._state.keys(Run, Run.BY_RING, Span(high=0 if now is None else max(0, now - self._patience)))
        else:
            keys = [key for key in self._state.keys(Run, Run.WAITING) if key not in queued]
        if now is None and self._faults.recent:
            keys = [key for key in keys if (Run, key) not in self._faults.recent]
        found = self._faults.read(Run, [key for key in keys if key not in self._gates.unanswered])
        waiting = [
            it for it in found if it.state is RunState.SCHEDULED and (graph_ids is None or it.graph_id in graph_ids)
        ]
        self._touched.update(run.graph_id for run in waiting)
        gated = [run for run in waiting if run.gate_pending]
        self._gates.ask([Question(run.id, run.task, partial(self._pass_gate, run), run.inherited) for run in gated])
        ready = sorted((run for run in waiting if not run.gate_pending), key=lambda run: run.created_at)
        if queued is None and any(run.rung_at for run in ready):
            # With no worker, more messages would only pile up.
            workers = leases.alive(self._state, "worker")
            ready = [run for run in ready if not run.rung_at or leases.is_served(workers, run.task.warehouse)]
        moved = bool(gated)
        for run in ready:
            with self._faults.contained(run):
                if queued is not None or self._state.transact(partial(_note_ring, run=run)):
                    self._doorbell.ring(run)
                    metrics.RUNS_DISPATCHED.inc()
                    moved = True
        return moved

    def _pass_gate(self, run: Run, verdict: Outcome | None, _mark: str | None) -> None:
        with self._faults.contained(run):
            if self._state.transact(partial(runs.pass_gate, run_id=run.id, verdict=verdict)) is None and verdict:
                metrics.RUNS_SKIPPED.inc()


def _note_ring(tx: Transaction, run: Run) -> bool:
    """False if another coordinator has just offered the run."""
    current = runs.waiting(tx, run.id)
    if current is None or current.rung_at != run.rung_at:
        return False
    tx.put(current.replace(rung_at=time.time()))
    return True
