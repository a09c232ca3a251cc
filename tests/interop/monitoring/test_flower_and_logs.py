"""What a real Flower lists, and what the same cluster's processes log."""

import json
from urllib.parse import quote, urlsplit

import pytest
import requests

from icewake_shared.model.run import Run
from tests.support.waiting import wait_for

FAILING = 'public."two\nlines"'


@pytest.fixture(scope="module")
def flower(cluster):
    url, user, password = cluster.said(r"Flower is at (\S+)\. User: (\S+) +Password: (\S+)")[0]
    return url, (user, password)


@pytest.fixture(scope="module")
def runs(cluster):
    """The tasks' names, by the ids of their runs, once all have ended."""
    state = cluster.session._runtime.state
    wait_for(lambda: len(state.keys(Run, Run.BY_END)) == 3)
    return {run.id: str(run.task.name) for run in state.scan(Run)}


def test_flower_lists_runs_by_name_though_their_messages_hold_only_ids(flower, runs):
    url, account = flower

    def ended():
        listed = requests.get(f"{url}/api/tasks", auth=account).json().values()
        return {(it["name"], it["args"], it["state"]) for it in listed if it["state"] in ("SUCCESS", "FAILURE")}

    states = {"public.load": "SUCCESS", FAILING: "FAILURE"}
    expected = {(f"acme/{task}", repr((run_id,)), states[task]) for run_id, task in runs.items()}
    wait_for(lambda: expected <= ended() and "acme/sink out" in {name for name, *_ in ended()}, f"{expected}")


def test_flower_shows_nothing_without_its_password_and_changes_nothing_with_it(cluster, flower):
    url, account = flower
    for path in ("", "tasks", "api/tasks", "api/workers", "metrics"):
        assert requests.get(f"{url}/{path}", auth=(account[0], "wrong")).status_code in (401, 404)
    (worker,) = wait_for(lambda: requests.get(f"{url}/api/workers?refresh=1", auth=account).json())
    assert requests.post(f"{url}/api/worker/shutdown/{quote(worker)}", auth=account).status_code == 403
    pages = [
        requests.get(f"{url}/{path}", auth=account) for path in (f"worker/{quote(worker)}", "broker", "api/workers")
    ]
    password = urlsplit(cluster.session._runtime.settings.redis_url).password
    assert [(page.status_code, password in page.text) for page in pages] == [(200, False)] * 3


def test_every_line_is_json_and_says_whose_work_it_is_about(cluster, runs):
    def logged():
        *lines, _ = cluster.up.log.read_text().split("\n")
        printed = ("Redis is", "Moved", "Sign in", "The console", "Flower is at", "The cluster")  # on standard output
        return [json.loads(line) for line in lines if not line.startswith(printed)]

    def of_runs():
        return {line["run_id"]: (line["tenant"], line["task"]) for line in logged() if "run_id" in line}

    wait_for(lambda: of_runs() == {run_id: ("acme", task) for run_id, task in runs.items()}, "a line for each run")
    failure = wait_for(lambda: next((line for line in logged() if "sink" in line), None))
    assert (failure["tenant"], failure["sink"], failure["level"]) == ("acme", "refused", "WARNING")
    assert cluster.hook.secret not in cluster.up.log.read_text()
