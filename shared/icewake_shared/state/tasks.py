"""Changes to task definitions, and the shape of the graphs that they form."""

from icewake_shared.errors import LimitError, NotFoundError, SqlError
from icewake_shared.model.run import FailedGraph
from icewake_shared.model.task import Overlap, Task, TaskEdits, TaskState, Warehouse
from icewake_shared.names import ObjectName
from icewake_shared.state import lanes
from icewake_shared.state.records import Transaction

MAX_GRAPH_TASKS = 1000


def require(tx: Transaction, name: ObjectName) -> Task:
    task = tx.get(Task, name.key)
    if task is None:
        raise NotFoundError(f"Task {name} does not exist. SHOW TASKS lists those that do.")
    return task


def root_of(tx: Transaction, task: Task) -> Task:
    while task.after:
        task = require(tx, task.after[0])
    return task


def with_descendants(tx: Transaction, first: Task) -> list[Task]:
    """`first`, then every task below it, nearest first."""
    tx.get(TaskEdits, TaskEdits.KEY)  # indexes are not checked at commit, but this record is
    found = {first.name: first}
    queue = [first]
    for parent in queue:
        for child in tx.scan(Task, Task.children_of(parent.name)):
            if child.name not in found:
                found[child.name] = child
                queue.append(child)
    return queue


def graph_from(tx: Transaction, first: Task) -> list[Task]:
    """What runs when `first` does: it, its descendants, and last its finalizer."""
    return with_descendants(tx, first) + tx.scan(Task, Task.finalizer_of(first.name))


def alter(tx: Transaction, old: Task, new: Task, now: float) -> None:
    """A started task stays so, if anything is left to start it. A child that loses its last parent does not."""
    orphaned = new.is_root and not old.is_root and not new.schedule
    if new.state is TaskState.STARTED and (orphaned or not new.can_be_started):
        new = _suspended(new, "Nothing is left to start it.")
    elif new.state is TaskState.STARTED and (new.schedule, new.is_triggered) != (old.schedule, old.is_triggered):
        new = new.replace(due_at=_first_due(new, now))
    define(tx, new.replace(trigger_mark=None))


def define(tx: Transaction, task: Task) -> None:
    """Create or replace a task. The children of a replaced task stay attached to its name."""
    _count_edit(tx)
    _check_place(tx, task)
    _refuse_cycle(tx, task)
    tx.put(task)
    tx.put(Warehouse(name=task.warehouse))
    below = with_descendants(tx, task)
    for member in below:
        _refuse_two_roots(tx, member)
    root = root_of(tx, task)
    if len({member.name for member in (*with_descendants(tx, root), *below)}) > MAX_GRAPH_TASKS:
        raise LimitError(f"The graph of {root.name} would have more than {MAX_GRAPH_TASKS} tasks. Split it in two.")


def drop(tx: Transaction, task: Task) -> None:
    _count_edit(tx)
    for child in tx.scan(Task, Task.children_of(task.name)):
        parents = tuple(parent for parent in child.after if parent != task.name)
        child = child.replace(after=parents)
        tx.put(child if parents else _suspended(child, f"Its parent {task.name} was dropped."))
    for finalizer in tx.scan(Task, Task.finalizer_of(task.name)):
        tx.put(_suspended(finalizer.replace(finalizes=None), f"Its root {task.name} was dropped."))
    lanes.drop_queued(tx, task.name)
    if failed := tx.get(FailedGraph, task.key):
        tx.delete(failed)
    tx.delete(task)


def resume(tx: Transaction, task: Task, now: float) -> None:
    if not task.can_be_started:
        raise SqlError(
            f"Task {task.name} has neither SCHEDULE nor AFTER nor WHEN, so nothing would start it. "
            "Give it one of them, or run it with EXECUTE TASK."
        )
    if task.state is not TaskState.STARTED:
        fresh = {"failures": 0, "suspended_because": None, "trigger_mark": None}
        tx.put(task.replace(state=TaskState.STARTED, due_at=_first_due(task, now), **fresh))


def suspend(tx: Transaction, task: Task) -> None:
    tx.put(_suspended(task, "ALTER TASK ... SUSPEND was run."))


def _suspended(task: Task, reason: str) -> Task:
    return task.replace(state=TaskState.SUSPENDED, due_at=None, suspended_because=reason)


def _first_due(task: Task, now: float) -> float | None:
    """A triggered task is due at every pass."""
    return task.schedule.first_after(now) if task.schedule else 0 if task.is_triggered else None


def _check_place(tx: Transaction, task: Task) -> None:
    if sum(map(bool, (task.schedule, task.after, task.finalizes))) > 1:
        raise SqlError("A task has SCHEDULE or AFTER or FINALIZE, and only one: a root has the graph's schedule.")
    if not task.is_root and task.overlap is not Overlap.NONE:
        raise SqlError(f"Only a root has an overlap policy, and {task.name} is none. Set it on the root.")
    if not task.is_root and tx.scan(Task, Task.finalizer_of(task.name)):
        raise SqlError(f"Task {task.name} has a finalizer, so it must stay a root. Drop the finalizer first.")
    parents = tx.get_many(Task, [parent.key for parent in task.after])
    if any(parent.finalizes for parent in parents) or (task.finalizes and tx.scan(Task, Task.children_of(task.name))):
        raise SqlError("A finalizer runs last, so no task can come after it.")
    if task.finalizes:
        if task.finalizes == task.name or not require(tx, task.finalizes).is_root:
            raise SqlError(f"FINALIZE takes the root of a graph, and {task.finalizes} is none.")
        for other in tx.scan(Task, Task.finalizer_of(task.finalizes)):
            if other.name != task.name:
                raise SqlError(f"The graph of {task.finalizes} already has a finalizer, {other.name}. Drop it first.")


def _count_edit(tx: Transaction) -> None:
    edits = tx.get(TaskEdits, TaskEdits.KEY) or TaskEdits()
    tx.put(edits.replace(count=edits.count + 1))


def _refuse_cycle(tx: Transaction, task: Task) -> None:
    paths = [[parent, task.name] for parent in task.after]
    seen: set[ObjectName] = set()
    while paths:
        path = paths.pop()
        if path[0] == task.name:
            raise SqlError(f"Task {task.name} would run after itself: {' -> '.join(map(str, path))}. Break the cycle.")
        if path[0] not in seen:
            seen.add(path[0])
            paths.extend([parent, *path] for parent in require(tx, path[0]).after)


def _refuse_two_roots(tx: Transaction, task: Task) -> None:
    if len(task.after) > 1:
        roots = sorted({root_of(tx, require(tx, parent)).name for parent in task.after})
        if len(roots) > 1:
            raise SqlError(
                f"Task {task.name} would follow two graphs, those of {roots[0]} and {roots[1]}. "
                "Put its parents under one root."
            )
