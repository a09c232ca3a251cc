"""Random histories written by Icewake and by pyiceberg. Every stream must equal the difference of two plain scans."""

import random
from collections import Counter

import pyarrow as pa
import pytest

import icewake
from tests.support.rows import ACTION, IS_UPDATE, ROW_ID, bag, difference, sides

COLUMNS = "x FLOAT, s VARCHAR, tags ARRAY(INT), o OBJECT(a INT, b ARRAY(FLOAT)), m MAP(VARCHAR, FLOAT)"
NAN = float("nan")
CHOICES = {
    "x": [None, NAN, 0.0, -0.0, 1.5],
    "s": [None, "", "a", "ü"],
    "tags": [None, [], [None], [0, 1], [1]],
    "o": [None, {"a": None, "b": None}, {"a": 1, "b": [NAN]}, {"a": 1, "b": []}],
    "m": [None, [], [("a", NAN), ("b", None)], [("b", None), ("a", NAN)], [("a", 1.0)]],
}


class History:
    def __init__(self, session, seed, keyed):
        self.session, self.random, self.keyed = session, random.Random(seed), keyed
        partitioning = self.random.choice(["", "PARTITION BY (s)", "PARTITION BY (bucket(3, id))"])
        session.sql(f"CREATE TABLE t (id INT {'PRIMARY KEY' * keyed}, {COLUMNS}) {partitioning}")
        session.sql(f"CREATE TABLE staged (id INT, {COLUMNS})")

    @property
    def table(self):
        return self.session.catalog.load_table("public.t")

    def rows(self, table):
        rows = [
            {"id": self.random.randrange(8)} | {name: self.random.choice(values) for name, values in CHOICES.items()}
            for _ in range(self.random.randint(1, 6))
        ]
        return pa.Table.from_pylist(rows + rows[: self.random.randrange(3)], table.schema().as_arrow())

    def step(self):
        self.random.choice([self.append] * 3 + [self.update] * 3 + [self.delete, self.merge, self.merge, self.other])()

    def append(self):
        self.table.append(self.rows(self.table))

    def update(self):
        change = self.random.choice(
            ["x = -x", "x = 'NaN'", "s = NULL", "s = 'a'", "tags = [1]", "o = NULL", "id = id + 1"]
        )
        self.session.sql(f"UPDATE t SET {change} WHERE id % 3 = ?", [self.random.randrange(3)])

    def delete(self):
        test = f"id = {self.random.randrange(8)}"
        self.table.delete(test) if self.random.random() < 0.5 else self.session.sql(f"DELETE FROM t WHERE {test}")

    def merge(self):
        staged = self.session.catalog.load_table("public.staged")
        staged.overwrite(self.rows(staged))
        self.session.sql("""
            MERGE INTO t USING (SELECT * FROM staged QUALIFY row_number() OVER (PARTITION BY id) = 1) n ON t.id = n.id
            WHEN MATCHED AND n.s IS NULL THEN DELETE WHEN MATCHED THEN UPDATE SET m = n.m, o = n.o
            WHEN NOT MATCHED THEN INSERT ALL BY NAME""")

    def other(self):
        shuffle = "INSERT OVERWRITE INTO t SELECT * FROM t ORDER BY hash(s, id)"
        self.session.sql(self.random.choice(["TRUNCATE t", "OPTIMIZE t", shuffle, shuffle]))


def check_metadata(changes, keyed):
    rows = changes.to_pylist()
    if not keyed:
        assert not any(row[IS_UPDATE] for row in rows)
        assert len({row[ROW_ID] for row in rows}) == len(rows)
        return
    counts = Counter((row["id"], row[ACTION]) for row in rows)
    for row in rows:
        assert row[IS_UPDATE] == (counts[row["id"], "DELETE"] == counts[row["id"], "INSERT"] == 1)
    assert (
        len({(row["id"], row[ROW_ID]) for row in rows})
        == len({row["id"] for row in rows})
        == len({r[ROW_ID] for r in rows})
    )


def inserted_by(table, snapshots, keyed):
    """What an append-only stream must hold: each snapshot's own inserts, without the halves of its updates."""
    total = Counter()
    for snapshot in snapshots:
        parent = snapshot.parent_snapshot_id
        before = bag(table.scan(snapshot_id=parent)) if parent else Counter()
        deleted, inserted = difference(before, bag(table.scan(snapshot_id=snapshot.snapshot_id)))
        counts = [Counter(row[0] for row in side.elements()) for side in (deleted, inserted)]
        total += Counter({r: n for r, n in inserted.items() if not (keyed and counts[0][r[0]] == counts[1][r[0]] == 1)})
    return total


@pytest.mark.filterwarnings("ignore:Delete operation did not match")
@pytest.mark.parametrize("keyed", [True, False], ids=["keyed", "keyless"])
@pytest.mark.parametrize("seed", range(6))
def test_streams_equal_the_difference_of_two_scans(session, seed, keyed):
    history = History(session, seed, keyed)
    session.sql("CREATE STREAM often ON TABLE t; CREATE STREAM seldom ON TABLE t")
    session.sql("CREATE STREAM appended ON TABLE t APPEND_ONLY = TRUE")
    seen, states = {"often": Counter(), "seldom": Counter()}, {}
    for number in range(15):
        history.step()
        now = states[history.table.metadata.current_snapshot_id] = bag(history.table.scan())
        for name in ["often", "seldom"][: 1 + (number % 5 == 4)]:
            ((has_data,),) = session.sql("SELECT SYSTEM$STREAM_HAS_DATA(?)", [name])
            changes = session.sql(f"CONSUME STREAM {name}").to_arrow()
            assert sides(changes) == difference(seen[name], now)
            assert has_data or changes.num_rows == 0
            check_metadata(changes, keyed)
            seen[name] = now
    table = history.table
    assert bag(session.sql("SELECT * FROM t")) == now
    assert sides(session.sql("SELECT * FROM appended")) == (Counter(), inserted_by(table, table.snapshots(), keyed))
    for _ in range(10):
        start, end = history.random.choices([key for key in states if key], k=2)
        assert sides(icewake.diff(table, start, end)) == difference(states[start], states[end])
