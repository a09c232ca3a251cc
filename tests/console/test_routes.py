import json

from icewake.console import pages, run_log
from icewake_shared.model.run import Run


def tasks_of(team):
    return {task["name"]: task for task in team.get("overview")["tasks"]}


def test_the_overview_follows_runs_and_retries(team):
    team.sql("""
        CREATE TASK a SCHEDULE = '9 HOURS' AS SELECT 1; CREATE TASK b AFTER a AS SELECT * FROM late;
        CREATE TASK c AFTER b AS SELECT 1; SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('a')
    """)
    assert [(it["status"], it["root"]) for it in tasks_of(team).values()] == [("waiting", "public.a")] * 3
    team.fail("EXECUTE TASK a")
    assert [it["status"] for it in tasks_of(team).values()] == ["succeeded", "failed", "waiting"]
    assert team.get("timeline/c")["task"]["can_be_retried"]

    team.sql("CREATE TABLE late (id INT); EXECUTE TASK a RETRY LAST")
    assert tasks_of(team)["public.b"]["recent"] == ["SUCCEEDED", "FAILED"]
    overview = team.get("overview")
    assert (sum(overview["activity"]["succeeded"]), sum(overview["activity"]["failed"])) == (3, 1)
    assert "No scheduler" in overview["warnings"][0]
    timeline = team.get("timeline/b")
    assert [(run["attempt"], run["state"]) for run in timeline["runs"]] == [(2, "SUCCEEDED"), (1, "FAILED")]
    assert {run["task"] for run in timeline["graph_runs"]} == {"public.a", "public.b", "public.c"}

    team.sql("CREATE OR REPLACE TASK c AS SELECT 2")
    assert tasks_of(team)["public.c"]["recent"] == []


def test_a_poll_reads_only_new_runs_and_a_busy_task_hides_no_other(team, monkeypatch):
    monkeypatch.setattr(run_log, "KEPT_RUNS", 3)
    team.sql("CREATE TASK rare AS SELECT * FROM nowhere; CREATE TASK busy AS SELECT 1")
    tasks_of(team)
    team.fail("EXECUTE TASK rare")
    team.sql("EXECUTE TASK busy;" * 4)
    assert tasks_of(team)["public.rare"]["status"] == "failed"

    decoded, decode = [], Run.decode
    monkeypatch.setattr(Run, "decode", lambda *arguments: decoded.append(arguments) or decode(*arguments))
    assert tasks_of(team)["public.busy"]["recent"] == ["SUCCEEDED"] * 4
    assert decoded == []


def test_a_timeline_takes_any_name(team):
    team.sql('CREATE TASK "a/b\nc" AS SELECT 1')
    assert team.get("timeline/%22a%2Fb%0Ac%22")["task"]["name"] == 'public."a/b\nc"'


def test_lag(team):
    team.sql("""
        CREATE TABLE t (id INT); CREATE TABLE gone (id INT); INSERT INTO t VALUES (1);
        CREATE STREAM behind ON TABLE t; INSERT INTO t VALUES (2);
        CREATE STREAM "Idle" ON TABLE t; CREATE STREAM stale ON TABLE gone; DROP TABLE gone
    """)
    streams = team.get("lag")["streams"]
    assert [(it["name"], it["status"], it["pending_snapshots"]) for it in streams] == [
        ('public."Idle"', "idle", 0),
        ("public.behind", "behind", 1),
        ("public.stale", "stale", None),
    ]
    assert streams[1]["watermark"] == str(team.sql("DESCRIBE STREAM behind")["rows"][0][5])


def test_a_role_sees_nothing_of_other_schemas(team):
    team.sql("""
        CREATE TABLE open.t (id INT); CREATE TABLE secret.t (id INT);
        CREATE STREAM open.s ON TABLE open.t; CREATE STREAM secret.s ON TABLE secret.t;
        CREATE TASK secret.root AS INSERT INTO secret.t SELECT id FROM open.s;
        CREATE TASK open.child AFTER secret.root AS SELECT 1;
        EXECUTE TASK secret.root;
        CREATE ROLE guest; GRANT SELECT, USAGE ON SCHEMA open TO ROLE guest
    """)
    answers = {path: team.get(path, "guest") for path in ("overview", "lag", "lineage", "timeline/open.child")}
    timeline = answers["timeline/open.child"]
    assert "secret" not in json.dumps(answers)
    assert {node["id"] for node in answers["lineage"]["nodes"]} == {"table:open.t", "stream:open.s", "task:open.child"}
    assert sum(answers["overview"]["activity"]["succeeded"]) == 1
    assert [run["task"] for run in timeline["graph_runs"]] == ["open.child"]
    assert "lacks OPERATE" in timeline["task"]["denied"]
    assert team.request("timeline/secret.root", "guest").status_code in (403, 404)


def test_bad_names_are_refused(team):
    assert [team.request(f"timeline/{it}").status_code for it in ("nowhere", "a b;", "x" * 5000)] == [404, 400, 400]


def test_files_need_no_token_and_come_with_a_policy(server):
    page = server.request("GET", "/", None)
    assert page.headers["Content-Type"] == "text/html; charset=utf-8"
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none';")
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    assert server.request("GET", "/", None, {"If-None-Match": page.headers["ETag"]}).status_code == 304
    assert (pages.STATIC / "../pages.py").exists()
    assert server.request("GET", "/console/..%2Fpages.py", None).status_code == 404
