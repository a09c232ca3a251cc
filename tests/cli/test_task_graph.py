import re

import pytest

import icewake
from icewake.cli import task_graph
from tests.support.commands import run


def drawn(session, capsys, name=None):
    task_graph.show_graphs(session, name)
    return re.sub(r"\d{4}-\S+ \S+ UTC", "(time)", capsys.readouterr().out).splitlines()


def test_a_graph_with_a_join_a_finalizer_and_a_failure(session, capsys):
    session.sql("""
        CREATE TABLE t (id INT); CREATE STREAM s ON TABLE t;
        CREATE TASK root SCHEDULE = '5 MINUTES' WHEN SYSTEM$STREAM_HAS_DATA('s')
            OR 1 = 1 AS SELECT 1;
        CREATE TASK a AFTER root AS SELECT 1; CREATE TASK b AFTER root AS SELECT * FROM later;
        CREATE TASK c AFTER root, a AS SELECT 1; CREATE TASK after_b AFTER b AS SELECT 1;
        CREATE TASK bye FINALIZE = root AS SELECT 1; CREATE TASK other.alone AS SELECT 1; ALTER TASK a RESUME
    """)
    with pytest.raises(icewake.TaskFailedError):
        session.sql("EXECUTE TASK root")
    lines = drawn(session, capsys)
    assert lines[5].startswith("├─ b · suspended · FAILED (time): Table or stream public.later does not exist.")
    assert lines[:5] + lines[6:] == [
        "other.alone · suspended",
        "",
        "root · suspended · schedule 5 MINUTES · when SYSTEM$STREAM_HAS_DATA('s') OR 1 = 1 · SUCCEEDED (time)",
        "├─ a · started · SUCCEEDED (time)",
        "│  └─ c · suspended · also after root · SUCCEEDED (time)",
        "│  └─ after_b · suspended · SKIPPED (time)",
        "└─ bye · suspended · finalizer · SUCCEEDED (time)",
    ]
    assert drawn(session, capsys, "C") == drawn(session, capsys, "public.bye") == lines[2:]
    session.sql("CREATE TABLE later (id INT); EXECUTE TASK b")
    assert "├─ b · suspended · SUCCEEDED (time)" in drawn(session, capsys)


def test_names_stay_text(session, home, capsys):
    assert drawn(session, capsys) == ["There are no tasks. CREATE TASK makes one."]
    session.sql('CREATE TASK "[red]a:smile:" AS SELECT 1; CREATE TASK "[/b]\x1b[2J" AFTER "[red]a:smile:" AS SELECT 1')
    status, out, _ = run(home, "task", "graph", '"[red]a:smile:"')
    assert (status, out.splitlines()) == (0, ['"[red]a:smile:" · suspended', '└─ "[/b]\\x1b[2J" · suspended'])
    with pytest.raises(icewake.SqlError, match="not a name"):
        drawn(session, capsys, "a; DROP TASK b")
    with pytest.raises(icewake.NotFoundError, match="SHOW TASKS"):
        drawn(session, capsys, "nope")


def test_a_chain_of_a_thousand_stays_on_the_screen(session, capsys):
    (root,) = session.sql("CREATE TASK t0 AS SELECT 1; SHOW TASKS").to_arrow().to_pylist()
    chain = [root | {"name": f"t{n}", "predecessors": f'["public.t{n - 1}"]'} for n in range(1, 1000)]
    task_graph.draw([*chain, root], [], "public.t500")
    out = capsys.readouterr().out
    assert re.findall(r"t(\d+) · suspended", out) == [str(n) for n in range(1000)]
    assert max(map(len, out.splitlines())) < 80
