"""Spark prunes by the partition values and bounds that Icewake wrote, so a wrong one loses rows."""

import pytest

from tests.interop.spark import samples
from tests.support.rows import bag

_DECIMALS = ["cents", "micros", "huge"]
_TIMES = ["born", "wall", "instant"]
TRANSFORMS = {
    # Iceberg Java 1.11 puts a length before a fixed partition value, which Avro forbids and no other reader expects.
    "{}": [column for column in samples.PRIMITIVES if column != "code"],
    "bucket(7, {})": ["small", "big", *_DECIMALS, *_TIMES, "words", "guid", "code", "bytes"],
    "truncate(3, {})": ["small", "big", *_DECIMALS, "words", "bytes"],
    "year({})": _TIMES,
    "month({})": _TIMES,
    "day({})": _TIMES,
    "hour({})": ["wall", "instant"],
}


def equal_to(row, columns):
    """One wrong partition value or bound is enough to hide the row from this filter."""
    return " AND ".join(f"{column} <=> {samples.value_sql(column, row)}" for column in columns)


def assert_filters_agree(spark, table, filters):
    """A filter that is selected as a column cannot be pushed down, which makes it the reference."""
    verdicts = spark.query(f"SELECT id, array({', '.join(filters)}) AS holds FROM {table}").to_pylist()
    wanted = [(text, row["id"]) for row in verdicts for text, holds in zip(filters, row["holds"], strict=True) if holds]
    scans = (f"SELECT {number} AS number, id FROM {table} WHERE {text}" for number, text in enumerate(filters))
    found = [(filters[row["number"]], row["id"]) for row in spark.query(" UNION ALL ".join(scans)).to_pylist()]
    assert {row for _, row in wanted} == set(range(samples.ROWS))
    assert sorted(found) == sorted(wanted)


@pytest.mark.parametrize("transform", TRANSFORMS, ids=lambda text: text.partition("(")[0].format("identity"))
def test_icewake_partitions_as_spark_does(session, spark, transform):
    columns = TRANSFORMS[transform]
    terms = ", ".join(map(transform.format, columns))
    samples.create(session.catalog, "source", columns)
    spark.run(f"INSERT INTO source {samples.rows_sql(columns)}")
    session.sql(f"CREATE TABLE ours PARTITION BY ({terms}) AS SELECT * FROM source")
    ours = session.catalog.load_table("public.ours")
    assert len(ours.spec().fields) == len(columns)
    session.catalog.create_table("public.theirs", ours.schema(), partition_spec=ours.spec())
    spark.run(f"INSERT INTO theirs {samples.rows_sql(columns)}")

    rows = "SELECT *, _partition FROM {}"
    assert bag(spark.query(rows.format("ours"))) == bag(spark.query(rows.format("theirs")))
    filters = [equal_to(row, columns) for row in range(samples.ROWS)]
    filters += [f"{columns[0]} {sign} {samples.value_sql(columns[0], 2)}" for sign in ("<", ">=")]
    assert_filters_agree(spark, "ours", filters)

    # The other way: Icewake prunes by what Spark wrote.
    for row, *values in session.sql("SELECT * FROM source WHERE id < 5"):
        everything = " AND ".join(f"{column} = ?" for column in columns)
        assert session.sql(f"SELECT id FROM theirs WHERE {everything}", values).fetchall() == [(row,)]


def test_bounds_hide_no_row(session, spark):
    columns = list(samples.PRIMITIVES)
    for name in ("source", "t"):
        samples.create(session.catalog, name, columns)
    spark.run(f"INSERT INTO source {samples.rows_sql(columns)}")
    for ids in ("0, 1", "2, 3, 4", "5"):
        session.sql(f"INSERT INTO t SELECT * FROM source WHERE id IN ({ids})")
    # Java compares UUIDs as signed, and so misses rows in a file with both signs, even in one of its own.
    filters = [equal_to(row, [name for name in columns if row < 2 or name != "guid"]) for row in range(samples.ROWS)]
    assert_filters_agree(spark, "t", filters)
    # Files without bounds would pass too.
    [(bounded,)] = bag(spark.query("SELECT max(size(lower_bounds)) FROM icewake.public.t.files"))
    assert bounded >= len(columns)
