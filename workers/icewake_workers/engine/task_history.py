"""TASK_HISTORY() and task_runs."""

import json
import math
from typing import Any

import pyarrow as pa
from sqlglot import exp

from icewake_shared.errors import SqlError
from icewake_shared.model.presence import Presence
from icewake_shared.model.run import Origin, Run, RunState
from icewake_shared.model.task import Task
from icewake_shared.state import leases
from icewake_shared.state.store import Span
from icewake_shared.syntax.parser import parse_name
from icewake_shared.syntax.trees import offset_of
from icewake_workers.context import Context
from icewake_workers.engine.points import evaluate

DEFAULT_LIMIT = 100
MAX_LIMIT = 10_000
MOMENT = pa.timestamp("us", "UTC")
SCHEMA = pa.schema(
    {
        "name": pa.string(),
        "schema_name": pa.string(),
        "state": pa.string(),
        "query_text": pa.string(),
        "condition_text": pa.string(),
        "error_code": pa.string(),
        "error_message": pa.string(),
        "scheduled_time": MOMENT,
        "query_start_time": MOMENT,
        "completed_time": MOMENT,
        "scheduled_from": pa.string(),
        "attempt_number": pa.int64(),
        "graph_run_group_id": pa.string(),
        "run_id": pa.string(),
        "root_task_id": pa.string(),
        "return_value": pa.string(),
        "warehouse": pa.string(),
        "rows_written": pa.int64(),
        "ranges_consumed": pa.string(),
        "executor": pa.string(),
        "worker": pa.string(),
    }
)
_ARGUMENTS = {  # the type to evaluate each as
    "scheduled_time_range_start": "timestamptz",
    "scheduled_time_range_end": "timestamptz",
    "result_limit": "bigint",
    "task_name": "varchar",
    "root_task_id": "varchar",
    "error_only": "boolean",
}


def micros(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 10**6)


def as_table(context: Context, runs: list[Run]) -> pa.Table:
    workers = leases.alive(context.state, "worker") if context.settings.redis_url else None
    return pa.Table.from_pylist([_row(run, workers) for run in runs], SCHEMA)


def _row(run: Run, workers: list[Presence] | None) -> dict[str, Any]:
    task, code, message = run.task, run.error_code, run.error_message
    if run.state is RunState.SCHEDULED and workers is not None and not leases.is_served(workers, task.warehouse):
        code, message = "no_worker", leases.no_worker_message(task.warehouse)
    return {
        "name": task.name.name,
        "schema_name": task.name.schema_name,
        "state": run.state.value,
        "query_text": task.body,
        "condition_text": task.condition,
        "error_code": code,
        "error_message": message,
        "scheduled_time": micros(run.scheduled_time),
        "query_start_time": micros(run.started_at),
        "completed_time": micros(run.completed_at),
        "scheduled_from": run.origin.value,
        "attempt_number": run.attempt,
        "graph_run_group_id": run.graph_id or None,
        "run_id": run.id or None,
        "root_task_id": run.root_id,
        "return_value": run.return_value,
        "warehouse": task.warehouse,
        "rows_written": run.rows_written,
        "ranges_consumed": json.dumps(run.ranges) if run.ranges else None,
        "executor": run.executor,
        "worker": run.worker,
    }


def task_runs(context: Context) -> pa.Table:
    return as_table(context, _newest_first(context, Span()))


def task_history(context: Context, call: exp.Expr) -> pa.Table:
    given: dict[str, Any] = {}
    for argument in call.expressions:
        name = argument.this.name.lower() if isinstance(argument, exp.Kwarg) else ""
        if name not in _ARGUMENTS:
            raise SqlError(
                f"TASK_HISTORY takes named arguments, as in TASK_NAME => 't': {', '.join(_ARGUMENTS).upper()}.",
                offset=offset_of(argument),
            )
        if (value := evaluate(context, argument.expression, _ARGUMENTS[name])) is not None:
            given[name] = value
    limit = given.get("result_limit", DEFAULT_LIMIT)
    if not 1 <= limit <= MAX_LIMIT:
        raise SqlError(f"RESULT_LIMIT must be from 1 to {MAX_LIMIT:,}.", offset=offset_of(call))
    span = Span(
        float(given.get("scheduled_time_range_start", -math.inf)),
        float(given.get("scheduled_time_range_end", math.inf)),
    )
    upcoming = [_next_run(task) for task in context.state.scan(Task, Task.BY_DUE_TIME, span) if task.schedule]
    runs = sorted(upcoming + _newest_first(context, span), key=lambda run: run.scheduled_time, reverse=True)
    if "task_name" in given:
        written = parse_name(given["task_name"], offset_of(call))
        runs = [run for run in runs if written.ends(run.task.name)]
    if "root_task_id" in given:
        runs = [run for run in runs if run.root_id == given["root_task_id"]]
    if given.get("error_only"):
        runs = [run for run in runs if run.state.failed or run.state is RunState.CANCELLED]
    return as_table(context, runs[:limit])


def _next_run(task: Task) -> Run:
    """It has no record yet, and so no ids."""
    due_at = task.due_at or 0
    return Run(
        id="", task=task, root_id=task.id, graph_id="", origin=Origin.SCHEDULE, scheduled_time=due_at, created_at=0
    )


def _newest_first(context: Context, span: Span) -> list[Run]:
    runs = context.state.scan(Run, Run.BY_TIME, span)
    return sorted(runs, key=lambda run: (run.scheduled_time, run.created_at), reverse=True)
