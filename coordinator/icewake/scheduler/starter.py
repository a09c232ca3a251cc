"""Starts the graphs whose time has come."""

from functools import partial

from icewake.scheduler.faults import Faults
from icewake.scheduler.gates import Gates, Question
from icewake_shared import metrics
from icewake_shared.model.graph import Lane
from icewake_shared.model.run import Outcome
from icewake_shared.model.task import Task
from icewake_shared.state import graphs
from icewake_shared.state.records import State, UnreadableError
from icewake_shared.state.store import Span
from icewake_workers.runner import failure


class Starter:
    def __init__(self, state: State, gates: Gates, faults: Faults, touched: set[str]) -> None:
        """The ids of the graph runs that it starts or skips are added to `touched`."""
        self._state = state
        self._gates = gates
        self._faults = faults
        self._touched = touched

    def run_once(self, now: float) -> None:
        due = self._state.keys(Task, Task.BY_DUE_TIME, Span(high=now))
        busy = self._gates.unanswered.union(self._state.keys(Lane)) if due else set()
        questions = []
        for task in self._faults.read(Task, [key for key in due if key not in busy]):
            if task.due_at is None or task.due_at > now:
                continue
            if task.condition is None:
                self._start(task, now, None, None)
            else:
                questions.append(Question(task.key, task, partial(self._start, task, now)))
        self._gates.ask(questions)

    def _start(self, task: Task, now: float, verdict: Outcome | None, mark: str | None) -> None:
        # Nothing is recorded while it is idle, and data that a run has left unread does not start another.
        if task.is_triggered and mark in (None, task.trigger_mark) and not (verdict and verdict.state.failed):
            return
        start = partial(graphs.start_due, task=task, now=now, mark=mark if task.is_triggered else None)
        with self._faults.contained(task):
            try:
                graph_id = self._state.transact(partial(start, verdict=verdict))
            except UnreadableError as error:  # of a task below it
                graph_id = self._state.transact(partial(start, verdict=(verdict := failure(error))))
            if graph_id:
                (metrics.RUNS_SKIPPED if verdict else metrics.GRAPHS_STARTED).inc()
                self._touched.add(graph_id)
