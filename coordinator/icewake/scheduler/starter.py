"""Starts the graphs whose time has come."""

from functools import partial

from icewake.scheduler.gates import Gates
from icewake_shared import metrics
from icewake_shared.model.run import Lane
from icewake_shared.model.task import Task
from icewake_shared.state import graphs
from icewake_shared.state.store import Span
from icewake_workers.runtime import Runtime


class Starter:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def run_once(self, now: float) -> list[str]:
        """Returns the ids of the graph runs that it started or skipped."""
        state = self._runtime.state
        due = state.scan(Task, Task.BY_DUE_TIME, Span(high=now))
        busy = set(state.keys(Lane)) if due else set()
        gates = Gates(self._runtime)
        started = []
        for task in due:
            if task.key in busy or task.due_at is None or task.due_at > now:
                continue
            verdict = gates.verdict(task)
            mark = gates.mark(task) if task.is_triggered and verdict is None else None
            # Nothing is recorded while it is idle, and data that a run has left unread does not start another.
            idle = mark in (None, task.trigger_mark) and not (verdict and verdict.state.failed)
            if task.is_triggered and idle:
                continue
            if graph_id := state.transact(partial(graphs.start_due, task=task, now=now, verdict=verdict, mark=mark)):
                (metrics.RUNS_SKIPPED if verdict else metrics.GRAPHS_STARTED).inc()
                started.append(graph_id)
        return started
