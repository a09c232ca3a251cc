"""Graph runs: starting one, and moving it on as its runs end.

Each function is part of one store transaction, which is why a child starts once however many coordinators and
workers there are.
"""

import hashlib
import time

from icewake_shared.errors import SqlError
from icewake_shared.model.record import new_id
from icewake_shared.model.routine import Procedure
from icewake_shared.model.run import FailedGraph, GraphRun, Lane, Origin, Outcome, Run, RunState
from icewake_shared.model.task import Overlap, Task, TaskState
from icewake_shared.state import history, lanes, tasks
from icewake_shared.state.records import Transaction


def _derive_id(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def start_due(tx: Transaction, task: Task, now: float, verdict: Outcome | None, mark: str | None = None) -> str | None:
    """Use up the due time of `task`, and return the id of the graph run, unless someone else already has.

    A `verdict` means that the gate did not open: it is recorded, and nothing runs. `mark` is what triggered it.
    """
    if tx.get(Task, task.key) != task or task.due_at is None or tx.get(Lane, task.key):
        return None
    if task.schedule:
        scheduled_time = task.schedule.latest(task.due_at, now)
        tx.put(task.replace(due_at=task.schedule.first_after(now if task.schedule.cron else scheduled_time)))
    else:
        scheduled_time = now
        tx.put(task.replace(trigger_mark=mark))
    graph = GraphRun(
        id=_derive_id(task.id, round(scheduled_time * 1000), mark),
        root=task.name,
        tasks=(task,) if verdict else tuple(tasks.graph_from(tx, task)),
        origin=Origin.SCHEDULE if task.schedule else Origin.TRIGGER,
        scheduled_time=scheduled_time,
    )
    if verdict is None:
        _enqueue(tx, graph)
    elif (ended := history.record_end(tx, _new_run(graph, task), verdict)).state.failed:
        history.count_outcome(tx, task, ended)
    return graph.id


def start_by_hand(tx: Transaction, task: Task, now: float) -> str:
    """EXECUTE TASK. The graph run waits its turn if an earlier one is in flight."""
    root, members = tasks.root_of(tx, task).name, tuple(tasks.graph_from(tx, task))
    graph = GraphRun(id=new_id(), root=root, tasks=members, origin=Origin.EXECUTE_TASK, scheduled_time=now)
    _enqueue(tx, graph)
    return graph.id


def retry_last(tx: Transaction, task: Task) -> str:
    """Take up the last graph run again, from the runs that failed or were cancelled."""
    last = tx.get(FailedGraph, tasks.root_of(tx, task).key)
    if last is None or len(tx.get_many(Run, last.graph.unfinished)) < len(last.graph.unfinished):
        raise SqlError(f"The last run of the graph of {task.name} did not fail, so there is nothing to retry.")
    current = {it.id: it for it in tx.get_many(Task, [member.key for member in last.graph.tasks])}
    changed = [
        old.name
        for old in last.graph.tasks
        if not (new := current.get(old.id)) or (new.body, new.after) != (old.body, old.after)
    ]
    called = (it for run in tx.get_many(Run, last.graph.unfinished) for it in run.procedures.values())
    changed += [procedure.name for procedure in called if tx.get(Procedure, procedure.key) != procedure]
    if changed:
        raise SqlError(f"{changed[0]} has changed since the run that failed. Use EXECUTE TASK without RETRY LAST.")
    tx.delete(last)
    members = tuple(current[member.id] for member in last.graph.tasks)  # with their options as they are now
    _enqueue(tx, last.graph.replace(tasks=members, retries=last.graph.retries + 1, finalized=False))
    return last.graph.id


def began_executing(tx: Transaction, run: Run) -> None:
    if run.task.overlap is Overlap.ALL and (graph := tx.get(GraphRun, run.graph_id)):
        _let_the_next_begin(tx, graph)


def end_run(tx: Transaction, run: Run, outcome: Outcome) -> None:
    """Record how a run ended, start the children that it was the last to hold back, and end the graph if idle."""
    graph = tx.get(GraphRun, run.graph_id)
    retries = max(run.task.retry_attempts, graph.tasks[0].retry_attempts) if graph else 0
    if outcome.state.failed and run.started_at is not None and run.retries < retries:
        tx.put(history.reopen(tx, run, outcome).replace(retries=run.retries + 1))
        return
    history.record_end(tx, run, outcome)
    if graph is None:
        return
    graph = graph.replace(open_runs=graph.open_runs - 1)
    if outcome.state is RunState.SUCCEEDED:
        graph = graph.replace(succeeded=graph.succeeded | {run.task.key: run.return_value})
        graph = _start_all(tx, graph, _released_by(graph, run.task))
    elif outcome.state is not RunState.SKIPPED:
        graph = graph.replace(unfinished=(*graph.unfinished, run.id))
    if not graph.open_runs and not graph.finalized:
        graph = _start_all(tx, graph.replace(finalized=True), [task for task in graph.tasks[1:] if task.finalizes])
    if not graph.open_runs:
        _end_graph(tx, graph)
        return
    tx.put(graph)
    if run.task.overlap is Overlap.CHILDREN:
        _let_the_next_begin(tx, graph)


def _end_graph(tx: Transaction, graph: GraphRun) -> None:
    tx.delete(graph)
    if graph.unfinished:
        tx.put(FailedGraph(graph=graph))
    elif (earlier := tx.get(FailedGraph, graph.root.key)) and graph.tasks[0].name in (
        graph.root,
        earlier.graph.tasks[0].name,
    ):
        tx.delete(earlier)
    failed = [run for run in tx.get_many(Run, graph.unfinished) if run.state.failed]
    if graph.origin is not Origin.EXECUTE_TASK and not graph.retries and (failed or not graph.unfinished):
        history.count_outcome(tx, graph.tasks[0], failed[0] if failed else None)
    _let_the_next_begin(tx, graph)


def _let_the_next_begin(tx: Transaction, graph: GraphRun) -> None:
    if following := lanes.leave(tx, graph):
        _begin(tx, following)


def _enqueue(tx: Transaction, graph: GraphRun) -> None:
    tx.put(graph)
    if lanes.join(tx, graph):
        _begin(tx, graph)


def _begin(tx: Transaction, graph: GraphRun) -> None:
    if not graph.retries:
        tx.put(_new_run(graph, graph.tasks[0]))
        tx.put(graph.replace(open_runs=1))
        return
    runs = tx.get_many(Run, graph.unfinished)
    # A finalizer runs anew after the others, unless it alone failed.
    again = [run for run in runs if not run.task.finalizes] or runs
    for run in again:
        task = next(member for member in graph.tasks if member.id == run.task.id)
        failure = Outcome(state=run.state, error_code=run.error_code, error_message=run.error_message)
        gated = task.condition is not None and run.started_at is None and task != graph.tasks[0]
        tx.put(history.reopen(tx, run, failure).replace(task=task, gate_pending=gated))
    if again:
        tx.put(graph.replace(open_runs=len(again), unfinished=(), finalized=bool(again[0].task.finalizes)))
    else:  # the history was cleared while the retry waited
        _end_graph(tx, graph.replace(unfinished=()))


def _takes_part(graph: GraphRun, task: Task) -> bool:
    if task.name == graph.tasks[0].name or task.state is TaskState.STARTED:
        return True
    return task.state is TaskState.NEW and graph.origin is Origin.EXECUTE_TASK


def _released_by(graph: GraphRun, parent: Task) -> list[Task]:
    awaited = {task.name for task in graph.tasks if _takes_part(graph, task) and task.key not in graph.succeeded}
    return [child for child in graph.tasks if parent.name in child.after and not awaited.intersection(child.after)]


def _start_all(tx: Transaction, graph: GraphRun, members: list[Task]) -> GraphRun:
    for task in members:
        run = _new_run(graph, task)
        if _takes_part(graph, task):
            tx.put(run.replace(gate_pending=task.condition is not None))
            graph = graph.replace(open_runs=graph.open_runs + 1)
        else:
            reason = f"The task is suspended. Start it with ALTER TASK {task.name} RESUME."
            history.record_end(tx, run, Outcome(state=RunState.SKIPPED, error_code="suspended", error_message=reason))
    return graph


def _new_run(graph: GraphRun, task: Task) -> Run:
    return Run(
        id=_derive_id(graph.id, task.id, graph.retries),
        task=task,
        root_id=graph.tasks[0].id,
        graph_id=graph.id,
        origin=graph.origin,
        scheduled_time=graph.scheduled_time,
        created_at=time.time(),
        inherited={parent.key: graph.succeeded.get(parent.key) for parent in task.after},
    )
