"""Evaluating tasks' WHEN conditions."""

from functools import lru_cache

from icewake_shared.errors import IcewakeError, StateError
from icewake_shared.model.run import Outcome, RunState
from icewake_shared.model.task import Task
from icewake_shared.syntax.tasks import parse_condition
from icewake_workers.context import Context, schema_of
from icewake_workers.runner import failure
from icewake_workers.runtime import Runtime
from icewake_workers.streams.gate import is_open, trigger_mark

_CLOSED = Outcome(state=RunState.SKIPPED, error_code="condition", error_message="The WHEN condition was not true.")
_parsed = lru_cache(maxsize=20_000)(parse_condition)


class Gates:
    """The gates of one pass. They share one load of each table."""

    def __init__(self, runtime: Runtime) -> None:
        self._context = Context(runtime)

    def verdict(self, task: Task, inherited: dict[str, str | None] | None = None) -> Outcome | None:
        """None if the task is to run. A gate that cannot be evaluated fails the run, and so is never silent."""
        if task.condition is None:
            return None
        self._context.schema, self._context.inherited = schema_of(task.name), inherited or {}
        try:
            return None if is_open(self._context, _parsed(task.condition)) else _CLOSED
        except StateError:
            raise
        except Exception as error:
            return failure(error)

    def mark(self, task: Task) -> str | None:
        """Where a triggered task's streams stand. Ask just after its verdict; None if they cannot be read now."""
        try:
            return trigger_mark(self._context, _parsed(task.condition or ""))
        except StateError:
            raise
        except IcewakeError:
            return None
