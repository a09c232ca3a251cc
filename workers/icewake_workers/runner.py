"""Carrying out one run of a task. Celery workers and embedded threads call the same function."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from icewake_shared.errors import ConflictError, IcewakeError, SqlError, StateError, TimeLimitError, redact
from icewake_shared.model.claim import Claim, Step
from icewake_shared.model.run import Outcome, Run, RunState
from icewake_shared.model.stream import Stream
from icewake_shared.names import Name, ObjectName
from icewake_shared.state import runs
from icewake_shared.state.leases import keep_alive, process_name
from icewake_shared.state.records import Transaction
from icewake_shared.syntax import statements as st
from icewake_shared.syntax.parser import parse_body
from icewake_workers.consume import recovery
from icewake_workers.context import Context, schema_of
from icewake_workers.delta.halt import Halt
from icewake_workers.engine.sources import names_read
from icewake_workers.runtime import Runtime
from icewake_workers.statements.dispatch import execute

log = logging.getLogger(__name__)

_WATCH_SECONDS = 1
_HALT_SECONDS = 0.05


def failure(error: Exception) -> Outcome:
    if isinstance(error, IcewakeError):
        return Outcome(state=RunState.FAILED, error_code=error.code, error_message=str(error))
    log.error("A fault in Icewake itself failed a run.", exc_info=error)
    message = redact(f"Internal error: {type(error).__name__}: {error}")
    return Outcome(state=RunState.FAILED, error_code=IcewakeError.code, error_message=message)


def execute_run(runtime: Runtime, run_id: str) -> None:
    """Does nothing if the run is not there for the taking, so a duplicate message is harmless."""
    state, lease = runtime.state, runtime.settings.lease_seconds
    run = state.transact(lambda tx: runs.take(tx, run_id, process_name(), lease))
    if run is None:
        return
    executors: set[str] = set()
    with (
        keep_alive(lambda: state.transact(lambda tx: runs.renew(tx, run, lease)), lease),
        _watched(runtime, run) as halt,
    ):
        try:
            _run_body(runtime, run, executors, halt)
            outcome = Outcome(state=RunState.SUCCEEDED)
        except StateError:
            raise  # not the task's fault: its lease will run out, and it will be rescued
        except Exception as error:
            outcome = failure(error)
    state.transact(lambda tx: runs.finish(tx, run, outcome, "ray" if "ray" in executors else "local"))
    log.info("Task %s %s. %s", run.task.name, outcome.state.lower(), outcome.error_message or "")


@contextmanager
def _watched(runtime: Runtime, run: Run) -> Iterator[Halt]:
    """Stop the work once the run is out of time, or is no longer ours."""
    halt, done = Halt(), threading.Event()
    deadline = time.monotonic() + run.task.timeout_ms / 1000

    def reason_to_stop() -> IcewakeError | None:
        if time.monotonic() >= deadline:
            return TimeLimitError(f"The run was stopped after {run.task.timeout_ms:,} ms. Raise USER_TASK_TIMEOUT_MS.")
        with suppress(IcewakeError):
            if not runs.held(Transaction(runtime.state), run.id, run.attempt):
                return ConflictError("The run has been cancelled, or taken over after its lease ran out.")
        return None

    def watch() -> None:
        reason = None
        while not done.wait(_HALT_SECONDS if reason else min(_WATCH_SECONDS, deadline - time.monotonic())):
            if reason := reason or reason_to_stop():
                halt.trip(reason)

    thread = threading.Thread(target=watch, name="icewake-watch", daemon=True)
    thread.start()
    try:
        yield halt
    finally:
        done.set()
        thread.join()


def _run_body(runtime: Runtime, run: Run, executors: set[str], halt: Halt) -> None:
    task, schema = run.task, schema_of(run.task.name)
    body = parse_body(task.body)
    _refuse_double_consumption(Context(runtime, schema), task.name, body)
    for ordinal in range(_statements_done(runtime, run), len(body)):
        step = Step(task=task.name, task_id=task.id, run_id=run.id, attempt=run.attempt, ordinal=ordinal)
        # A worker that was given up for lost must stop here: not every statement is claimed.
        runtime.state.transact(partial(runs.require_held, step=step))
        context = Context(runtime, schema, step)
        context.executor.halt, context.inherited = halt, run.inherited
        halt.check()
        execute(context, body[ordinal], task.body)
        executors.add(context.executor.stats.executor)
        if _statements_done(runtime, run) <= ordinal:
            runtime.state.transact(partial(runs.mark_done, step=step))


def _statements_done(runtime: Runtime, taken: Run) -> int:
    """A claim that an earlier attempt left, or that we could not settle, may hide one more."""
    run = runtime.state.get(Run, taken.id) or taken
    if run.attempt == taken.attempt and run.claim_id and (claim := runtime.state.get(Claim, run.claim_id)):
        recovery.recover(runtime, claim)
        run = runtime.state.get(Run, taken.id) or taken
    return run.statements_done


def _refuse_double_consumption(context: Context, task: ObjectName, body: Sequence[st.Located]) -> None:
    """By name, since a stream that the body itself creates does not exist yet."""
    created: set[str] = set()
    consumed: set[str] = set()
    for located in body if len(body) > 1 else ():
        statement = located.statement
        if isinstance(statement, st.CreateStream):
            stream = str(context.name_for(Stream, statement.name))
            created.add(stream)
            consumed -= {stream} if statement.if_exists != "keep" else set()
        names = {
            str(found.name if (found := context.find(Stream, name)) else context.qualify(name)): found
            for name in _read_by(statement)
        }
        streams = {name for name, found in names.items() if found or name in created}
        if twice := streams & consumed:
            raise SqlError(
                f"Task {task} consumes stream {min(twice)} twice, and the second statement would see no rows. "
                "Use one MERGE, copy the batch to a staging table first, or create a second stream."
            )
        consumed |= streams


def _read_by(statement: st.Statement) -> list[Name]:
    """The names that a statement would consume, were they streams."""
    if isinstance(statement, st.ConsumeStream):
        return [statement.name]
    if isinstance(statement, st.CreateTable) and statement.query:
        return names_read(statement.query)
    return names_read(statement.tree) if isinstance(statement, st.Dml) else []
