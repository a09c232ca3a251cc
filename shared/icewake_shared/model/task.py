"""A task: SQL, and when to run it."""

from enum import StrEnum
from typing import ClassVar

from icewake_shared.model.record import Frozen, NamedRecord, Record
from icewake_shared.names import ObjectName

DEFAULT_WAREHOUSE = "default"


class TaskState(StrEnum):
    NEW = "new"  # never resumed: it shows as suspended, but EXECUTE TASK on a parent runs it
    STARTED = "started"
    SUSPENDED = "suspended"


class Schedule(Frozen):
    text: str
    seconds: int


class Task(NamedRecord):
    kind = "task"
    BY_DUE_TIME: ClassVar[str] = "due"

    body: str
    condition: str | None = None
    warehouse: str = DEFAULT_WAREHOUSE
    schedule: Schedule | None = None
    after: tuple[ObjectName, ...] = ()
    state: TaskState = TaskState.NEW
    due_at: float | None = None

    @staticmethod
    def children_of(parent: ObjectName) -> str:
        return f"after:{parent.key}"

    def indexes(self) -> dict[str, float]:
        due = {} if self.due_at is None else {self.BY_DUE_TIME: self.due_at}
        return super().indexes() | due | {self.children_of(parent): 0 for parent in self.after}


class TaskEdits(Record):
    """Raised by every change to the shape of a graph, so that two such changes never interleave."""

    kind = "task-edits"
    KEY: ClassVar[str] = "all"

    count: int = 0

    @property
    def key(self) -> str:
        return self.KEY


class Warehouse(Record):
    """A queue that some task has named. Workers that serve every warehouse find the queues here."""

    kind = "warehouse"

    name: str

    @property
    def key(self) -> str:
        return self.name
