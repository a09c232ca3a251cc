"""Graph runs: starting one, and moving it on as its runs end.

Each function is part of one store transaction, which is why a child starts once however many coordinators and
workers there are.
"""

import hashlib
import time

from icewake_shared.errors import LimitError
from icewake_shared.model.record import new_id
from icewake_shared.model.run import GraphRun, Lane, Origin, Outcome, Run, RunState
from icewake_shared.model.task import Task, TaskState
from icewake_shared.state import tasks
from icewake_shared.state.records import Transaction
from icewake_shared.state.store import Span

MAX_QUEUED_GRAPHS = 100
KEPT_RUNS = 1000
KEPT_SKIPS = 100


def _derive_id(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def start_scheduled(tx: Transaction, task: Task, now: float, verdict: Outcome | None) -> str | None:
    """Use up the due time of `task`, and return the id of the graph run, unless someone else already has.

    A `verdict` means that the gate did not open: it is recorded, and nothing runs.
    """
    if tx.get(Task, task.key) != task or task.schedule is None or task.due_at is None or tx.get(Lane, task.key):
        return None
    # Times that were missed become one run, under the latest of them.
    interval = task.schedule.seconds
    scheduled_time = task.due_at + (now - task.due_at) // interval * interval
    tx.put(task.replace(due_at=scheduled_time + interval))
    graph = GraphRun(
        id=_derive_id(task.id, round(scheduled_time * 1000)),
        root=task.name,
        tasks=(task,) if verdict else tuple(tasks.with_descendants(tx, task)),
        origin=Origin.SCHEDULE,
        scheduled_time=scheduled_time,
    )
    if verdict:
        _record_end(tx, _new_run(graph, task), verdict)
    else:
        _enqueue(tx, graph)
    return graph.id


def start_by_hand(tx: Transaction, task: Task, now: float) -> str:
    """EXECUTE TASK. The graph run waits its turn if an earlier one is in flight."""
    graph = GraphRun(
        id=new_id(),
        root=tasks.root_of(tx, task).name,
        tasks=tuple(tasks.with_descendants(tx, task)),
        origin=Origin.EXECUTE_TASK,
        scheduled_time=now,
    )
    _enqueue(tx, graph)
    return graph.id


def end_run(tx: Transaction, run: Run, outcome: Outcome) -> None:
    """Record how a run ended, start the children that it was the last to hold back, and end the graph if idle."""
    _record_end(tx, run, outcome)
    graph = tx.get(GraphRun, run.graph_id)
    if graph is None:
        return
    open_runs = graph.open_runs - 1
    if outcome.state is RunState.SUCCEEDED:
        graph = graph.replace(succeeded=(*graph.succeeded, run.task.name))
        open_runs += _start_children(tx, graph, run.task)
    if open_runs:
        tx.put(graph.replace(open_runs=open_runs))
    else:
        leave_lane(tx, graph)


def leave_lane(tx: Transaction, graph: GraphRun) -> None:
    """Forget a graph run that has no open run, and let the next one of its root begin."""
    tx.delete(graph)
    lane = tx.get(Lane, graph.root.key)
    if lane is None:
        return
    rest = tuple(graph_id for graph_id in lane.graph_ids if graph_id != graph.id)
    if not rest:
        tx.delete(lane)
        return
    tx.put(lane.replace(graph_ids=rest))
    if lane.graph_ids[0] == graph.id and (following := tx.get(GraphRun, rest[0])):
        _begin(tx, following)


def _enqueue(tx: Transaction, graph: GraphRun) -> None:
    lane = tx.get(Lane, graph.root.key) or Lane(root=graph.root, graph_ids=())
    if len(lane.graph_ids) >= MAX_QUEUED_GRAPHS:
        raise LimitError(f"{MAX_QUEUED_GRAPHS} runs of {graph.root} are waiting already. Let some of them finish.")
    tx.put(lane.replace(graph_ids=(*lane.graph_ids, graph.id)))
    if lane.graph_ids:
        tx.put(graph)
    else:
        _begin(tx, graph)


def _begin(tx: Transaction, graph: GraphRun) -> None:
    tx.put(_new_run(graph, graph.tasks[0]))
    tx.put(graph.replace(open_runs=1))


def _takes_part(graph: GraphRun, task: Task) -> bool:
    if task.name == graph.tasks[0].name or task.state is TaskState.STARTED:
        return True
    return task.state is TaskState.NEW and graph.origin is Origin.EXECUTE_TASK


def _start_children(tx: Transaction, graph: GraphRun, parent: Task) -> int:
    awaited = {task.name for task in graph.tasks if _takes_part(graph, task)} - set(graph.succeeded)
    started = 0
    for child in graph.tasks:
        if parent.name not in child.after or awaited.intersection(child.after):
            continue
        run = _new_run(graph, child)
        if _takes_part(graph, child):
            tx.put(run.replace(gate_pending=child.condition is not None))
            started += 1
        else:
            reason = f"The task is suspended. Start it with ALTER TASK {child.name} RESUME."
            _record_end(tx, run, Outcome(state=RunState.SKIPPED, error_code="suspended", error_message=reason))
    return started


def _new_run(graph: GraphRun, task: Task) -> Run:
    return Run(
        id=_derive_id(graph.id, task.id),
        task=task,
        graph_id=graph.id,
        origin=graph.origin,
        scheduled_time=graph.scheduled_time,
        created_at=time.time(),
    )


def _record_end(tx: Transaction, run: Run, outcome: Outcome) -> None:
    skipped = outcome.state is RunState.SKIPPED
    surplus = Span(descending=True, skip=(KEPT_SKIPS if skipped else KEPT_RUNS) - 1)
    for old in tx.scan(Run, Run.history_of(run.task.name, skipped=skipped), surplus):
        tx.delete(old)
    tx.put(run.replace(**dict(outcome), completed_at=time.time()))
