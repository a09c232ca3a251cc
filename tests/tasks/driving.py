"""Driving a scheduler by hand."""

from icewake_shared.model.run import Run
from icewake_shared.model.task import Task
from icewake_shared.state import runs


def resume(lake, name):
    """Returns the moment from which the interval counts."""
    lake.sql(f"ALTER TASK {name} RESUME")
    task = lake._runtime.state.get(Task, f"public/{name}")
    return task.due_at - task.schedule.seconds


def tick(lake, now):
    return [(run["name"], run["state"]) for run in lake.tasks.tick(now)]


def taken_by_a_worker(lake, state, name="k"):
    lake.sql(f"EXECUTE TASK {name} ASYNC")
    (run_id,) = state.keys(Run, Run.WAITING)
    return state.transact(lambda tx: runs.take(tx, run_id, "elsewhere", 600))
