"""Forgets old history. The bound by count is kept as each run ends."""

from icewake_shared.model.run import Run
from icewake_shared.state.records import State, Transaction
from icewake_shared.state.store import Span

HISTORY_SECONDS = 7 * 86_400
_RUNS_PER_PASS = 500


class Janitor:
    def __init__(self, state: State) -> None:
        self._state = state

    def run_once(self, now: float) -> None:
        def work(tx: Transaction) -> None:
            for run in tx.scan_readable(Run, Run.BY_END, Span(high=now - HISTORY_SECONDS, limit=_RUNS_PER_PASS)):
                tx.delete(run)

        self._state.transact(work)
