"""Changes to task definitions, and the shape of the graphs that they form."""

from icewake_shared.errors import LimitError, NotFoundError, SqlError, UnsupportedError
from icewake_shared.model.task import Task, TaskEdits, TaskState, Warehouse
from icewake_shared.names import ObjectName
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


def define(tx: Transaction, task: Task) -> None:
    """Create or replace a task. The children of a replaced task stay attached to its name."""
    _count_edit(tx)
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
        tx.put(child.replace(after=parents, state=child.state if parents else TaskState.SUSPENDED))
    tx.delete(task)


def resume(tx: Transaction, task: Task, now: float) -> None:
    if task.state is TaskState.STARTED:
        return
    if not task.schedule and not task.after:
        if task.condition:
            raise UnsupportedError(
                f"Task {task.name} has WHEN and no SCHEDULE, and triggered tasks are not supported. "
                "Give it a short interval, such as SCHEDULE = '5 SECONDS'."
            )
        raise SqlError(
            f"Task {task.name} has neither SCHEDULE nor AFTER, so nothing would start it. "
            "Create it with one of them, or run it with EXECUTE TASK."
        )
    tx.put(task.replace(state=TaskState.STARTED, due_at=now + task.schedule.seconds if task.schedule else None))


def suspend(tx: Transaction, task: Task) -> None:
    tx.put(task.replace(state=TaskState.SUSPENDED, due_at=None))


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
