"""A seeded random history that Spark writes to the table `t`."""

import itertools
import random
from dataclasses import dataclass, field

from pyiceberg import types as it

from tests.interop.spark.oracle import Oracle

COLUMNS = """
    id BIGINT, region STRING, tier INT, at TIMESTAMP, price DECIMAL(9, 2), ratio FLOAT, note STRING, label STRING,
    info STRUCT<a: INT, b: STRING, c: FLOAT>,
    items ARRAY<STRUCT<k: INT, v: STRING>>,
    attrs MAP<STRING, STRUCT<x: INT, y: STRING>>
"""
SCHEMA_CHANGES = (
    ["ADD COLUMN extra DOUBLE", "DROP COLUMN note", "ADD COLUMN note STRING AFTER id", "ALTER COLUMN extra FIRST"],
    ["RENAME COLUMN label TO `my label`", "ADD COLUMN label DATE", "ADD COLUMN late STRUCT<p: INT, q: ARRAY<INT>>"],
    ["ALTER COLUMN tier TYPE BIGINT", "ALTER COLUMN ratio TYPE DOUBLE", "ALTER COLUMN price TYPE DECIMAL(20, 2)"],
    ["DROP COLUMN info.b", "ALTER COLUMN info.c FIRST", "ADD COLUMN info.b STRING", "ALTER COLUMN info.a TYPE BIGINT"],
    [
        "RENAME COLUMN items.element.v TO w",
        "ADD COLUMN items.element.v INT",
        "ALTER COLUMN items.element.k TYPE BIGINT",
    ],
    ["ADD COLUMN attrs.value.z BOOLEAN", "DROP COLUMN attrs.value.y", "RENAME COLUMN attrs.value.x TO y"],
)
SPEC_CHANGES = [
    "ADD PARTITION FIELD bucket(2, id)",
    "REPLACE PARTITION FIELD region WITH tier",
    "REPLACE PARTITION FIELD bucket(2, id) WITH days(at)",
]
MERGE_ON_READ = {f"write.{kind}.mode": "merge-on-read" for kind in ("delete", "update", "merge")}

# Few values, so that rows often change back, and partitions hold more than one row.
_FLOATS = ["'NaN'", "'Infinity'", "0.1", "-2.5"]
_VALUES = {
    it.BooleanType: ["true", "false"],
    it.IntegerType: ["1", "-2"],
    it.LongType: ["1", "5000000000"],
    it.FloatType: _FLOATS,
    it.DoubleType: _FLOATS,
    it.DecimalType: ["0.01", "-9999999.99"],
    it.StringType: ["'north'", "'å/b=c'"],
    it.DateType: ["'1969-12-31'", "'2024-02-29'"],
    it.TimestamptzType: ["'1969-12-31 12:00:00.5'", "'2024-02-29 00:00:00.000001'"],
}


def properties_sql(properties):
    return f"TBLPROPERTIES ({', '.join(f'{name!r} = {value!r}' for name, value in properties.items())})"


def spark_type(kind):
    if isinstance(kind, it.StructType):
        return f"STRUCT<{', '.join(f'{member.name}: {spark_type(member.field_type)}' for member in kind.fields)}>"
    if isinstance(kind, it.ListType):
        return f"ARRAY<{spark_type(kind.element_type)}>"
    if isinstance(kind, it.MapType):
        return f"MAP<STRING, {spark_type(kind.value_type)}>"
    return str(kind).replace("timestamptz", "timestamp")


def literal(kind, rng):
    if rng.random() < 0.15:
        value = "NULL"
    elif isinstance(kind, it.StructType):
        value = f"struct({', '.join(literal(member.field_type, rng) for member in kind.fields)})"
    elif isinstance(kind, it.ListType):
        value = f"array({', '.join(literal(kind.element_type, rng) for _ in range(rng.randrange(3)))})"
    elif isinstance(kind, it.MapType):
        entries = [f"'{key}', {literal(kind.value_type, rng)}" for key in rng.sample("abc", rng.randrange(3))]
        value = f"map({', '.join(entries)})"
    else:
        value = rng.choice(_VALUES[type(kind)])
    return f"CAST({value} AS {spark_type(kind)})"


@dataclass(frozen=True)
class Recipe:
    name: str
    properties: dict
    # What the history must turn out to hold, besides what every history holds.
    features: set
    equal_rows: bool = False
    # Properties that are set in mid-history, in this order.
    later: list = field(default_factory=list)


class History:
    def __init__(self, spark, catalog, recipe, seed):
        self.recipe = recipe
        self.oracle = Oracle(spark, "t")
        self.protected = set()  # snapshots that expiry leaves alone
        self._spark = spark
        self._catalog = catalog
        self._rng = random.Random(f"{recipe.name} {seed}")
        self._new_ids = itertools.count()
        self._run(f"CREATE TABLE t ({COLUMNS}) PARTITIONED BY (region) {properties_sql(recipe.properties)}")

    @property
    def head(self):
        return self.table.metadata.current_snapshot_id

    def steps(self):
        """Every kind of step at least once, in a random order. Each is a function to call."""
        writes = [self.insert, self.update, self.update, self.delete, self.merge, self.merge, self.delete_partition]
        writes += [self.overwrite, self.compact, self.compact_deletes, self.rewrite_manifests, self.cherry_pick]
        self._rng.shuffle(writes)
        # These two need some history behind them.
        for step in (self.roll_back, self.expire):
            writes.insert(self._rng.randrange(5, len(writes)), step)
        changes = [*SCHEMA_CHANGES, SPEC_CHANGES]
        timed = [(place / len(writes), step) for place, step in enumerate(writes)]
        for lane in changes:
            times = sorted(self._rng.random() for _ in lane)
            timed += zip(times, map(self._altering, lane), strict=True)
        for place, properties in enumerate(self.recipe.later, 1):
            timed.append((place / (len(self.recipe.later) + 1), self._altering(f"SET {properties_sql(properties)}")))
        # An update at each end leaves rows of the first and of the last format and version.
        return [self.insert, self.update, *(step for _, step in sorted(timed, key=lambda pair: pair[0])), self.update]

    def insert(self, target="t"):
        self._run(f"INSERT INTO {target} {self._values(self._fresh(24), self.recipe.equal_rows)}")

    def overwrite(self):
        self._run(f"INSERT OVERWRITE t {self._values(self._fresh(2))}")

    def update(self):
        columns = self._rng.sample([column for column in self.table.schema().fields if column.name != "id"], 3)
        changes = ", ".join(f"`{column.name}` = {literal(column.field_type, self._rng)}" for column in columns)
        self._run(f"UPDATE t SET {changes} WHERE id IN {self._some(5)}")

    def delete(self):
        self._run(f"DELETE FROM t WHERE id IN {self._some(4)}")

    def delete_partition(self):
        self._run("DELETE FROM t WHERE region IS NULL")

    def merge(self):
        matched = self._some(6)
        names = ", ".join(f"`{column.name}`" for column in self.table.schema().fields)
        self._run(
            f"""MERGE INTO t USING (SELECT * FROM {self._values([*matched, *self._fresh(4)])} AS v({names})) s
            ON t.id = s.id
            WHEN MATCHED AND s.id IN {matched[:2]} THEN DELETE
            WHEN MATCHED THEN UPDATE SET *
            WHEN NOT MATCHED THEN INSERT *"""
        )

    def compact(self):
        self._call("rewrite_data_files", "options => map('rewrite-all', 'true')")

    def compact_deletes(self):
        self.delete()
        if self.table.properties.get("write.delete.mode") == "merge-on-read":
            self._call("rewrite_position_delete_files", "options => map('rewrite-all', 'true')")

    def rewrite_manifests(self):
        self.insert()
        self._call("rewrite_manifests", "use_caching => false")

    def cherry_pick(self):
        self._run("ALTER TABLE t CREATE BRANCH side")
        self.insert("icewake.public.t.branch_side")
        self.delete()  # or the pick would be a fast-forward
        self._call("cherrypick_snapshot", f"snapshot_id => {self.table.refs()['side'].snapshot_id}")

    def roll_back(self):
        # Spark's rollback_to_snapshot sees no ancestor beyond an expired one.
        earlier = [own for own in self.oracle.ancestry(self.head)[2:] if self.table.snapshot_by_id(own)]
        procedure = "set_current_snapshot" if self._has_expired() else "rollback_to_snapshot"
        self._call(procedure, f"snapshot_id => {self._rng.choice(earlier[:2])}")

    def expire(self):
        kept = self.protected | {ref.snapshot_id for ref in self.table.refs().values()}
        chosen = self._rng.sample([own for own in self.oracle.snapshots if own not in kept], 2)
        self._call("expire_snapshots", f"snapshot_ids => array{tuple(chosen)}, older_than => TIMESTAMP '2000-01-01'")

    def _has_expired(self):
        return len(self.table.snapshots()) < len(self.oracle.snapshots)

    def _altering(self, change):
        return lambda: self._run(f"ALTER TABLE t {change}")

    def _call(self, procedure, arguments):
        self._run(f"CALL system.{procedure}(table => 'public.t', {arguments})")

    def _run(self, statement):
        self._spark.run(statement)
        self.table = self._catalog.load_table("public.t")
        self.oracle.catch_up(self.table)

    def _fresh(self, count):
        return list(itertools.islice(self._new_ids, count))

    def _some(self, count):
        if len(self.oracle.ids(self.head)) < 2 * count:
            self.insert()
        return tuple(self._rng.sample(self.oracle.ids(self.head), count))

    def _values(self, ids, with_copies=False):
        columns = self.table.schema().fields
        rows = [
            ", ".join(f"{own}L" if column.name == "id" else literal(column.field_type, self._rng) for column in columns)
            for own in ids
        ]
        rows += self._rng.choices(rows, k=8) if with_copies else []
        return f"VALUES {', '.join(f'({row})' for row in rows)}"
