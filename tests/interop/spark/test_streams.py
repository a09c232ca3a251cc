"""Streams on what random histories do not reach: a lost watermark, equality deletes, and a mirror."""

import pytest

import icewake
from tests.interop.spark.features import files_of
from tests.interop.spark.history import MERGE_ON_READ, properties_sql
from tests.support.rows import bag, difference, sides, signed

EXPIRE = "CALL system.expire_snapshots('public.t', older_than => TIMESTAMP '2999-01-01', retain_last => 1)"


def test_a_pin_holds_against_sparks_expiry(session, spark):
    spark.run("CREATE TABLE t AS SELECT id FROM range(3)")
    session.sql("CREATE STREAM pinned ON TABLE t PIN = TRUE")
    spark.run("DELETE FROM t WHERE id = 0")
    session.sql("CREATE STREAM loose ON TABLE t")
    spark.run("UPDATE t SET id = 9 WHERE id = 1", EXPIRE)
    assert len(session.catalog.load_table("public.t").snapshots()) == 2
    assert signed(session.sql("CONSUME STREAM pinned")) == [("-", 0), ("-", 1), ("+", 9)]
    with pytest.raises(icewake.StaleStreamError, match="expired"):
        session.sql("CONSUME STREAM loose")


def test_a_stream_outlives_its_watermark_when_only_an_append_followed(session, spark):
    spark.run("CREATE TABLE t AS SELECT id FROM range(3)")
    session.sql("CREATE STREAM s ON TABLE t")
    spark.run("INSERT INTO t VALUES (7)", EXPIRE)
    assert len(session.catalog.load_table("public.t").snapshots()) == 1
    assert signed(session.sql("CONSUME STREAM s")) == [("+", 7)]


@pytest.mark.parametrize("file_format", ["parquet", "orc"])
def test_equality_deletes_from_the_java_writer(session, spark, file_format):
    """Upserts as Flink commits them: a delete by key, which spares the rows of its own commit."""
    spark.run(f"CREATE TABLE t (id INT, name STRING) {properties_sql({'write.format.default': file_format})}")
    session.sql("CREATE STREAM s ON TABLE t KEY = (id)")
    before = bag(spark.query("SELECT * FROM t"))
    for rows, keys in (
        ([[1, "a"], [2, "b"], [2, "b"], [3, "c"], [None, "d"]], []),
        ([[1, "A"], [3, "c"], [4, "e"]], [1, 3, 4]),
        ([], [2, None, 8]),
        ([[2, "back"]], [4]),
    ):
        spark.write_records("t", rows, keys)
        after = bag(spark.query("SELECT * FROM t"))
        assert sides(session.sql("CONSUME STREAM s")) == difference(before, after)
        before = after
    table = session.catalog.load_table("public.t")
    assert f"{file_format} equality deletes" in files_of(table, table.current_snapshot())
    session.sql("UPDATE t SET id = 4 WHERE id = 3")
    wanted = {(1, "A"): 1, (2, "back"): 1, (4, "c"): 1}
    assert bag(spark.query("SELECT * FROM t")) == wanted
    session.sql("OPTIMIZE t")
    assert bag(spark.query("SELECT * FROM t")) == wanted


def test_row_lineage_is_enough_to_keep_a_mirror(session, spark):
    properties = properties_sql(MERGE_ON_READ | {"format-version": "3"})
    spark.run(f"CREATE TABLE t (name STRING, n BIGINT) {properties}")
    session.sql("CREATE STREAM s ON TABLE t; CREATE TABLE mirror (row_id VARCHAR, name VARCHAR, n INT)")
    for statements, updates in (
        (["INSERT INTO t SELECT concat('n', id), id FROM range(10)"], 0),
        (["UPDATE t SET n = -n WHERE n BETWEEN 1 AND 3", "DELETE FROM t WHERE n = 9"], 3),
        (["CALL system.rewrite_data_files('public.t', options => map('rewrite-all', 'true'))"], 0),
        (["UPDATE t SET name = 'x' WHERE n < 0 OR n = 5", "UPDATE t SET name = 'n5' WHERE n = 5"], 3),
    ):
        spark.run(*statements)
        assert session.sql("SELECT COUNT(*) FROM s WHERE METADATA$ISUPDATE").fetchall() == [(2 * updates,)]
        session.sql(
            """MERGE INTO mirror m USING s ON m.row_id = s.METADATA$ROW_ID
            WHEN MATCHED AND s.METADATA$ACTION = 'DELETE' AND NOT s.METADATA$ISUPDATE THEN DELETE
            WHEN MATCHED AND s.METADATA$ACTION = 'INSERT' THEN UPDATE SET name = s.name, n = s.n
            WHEN NOT MATCHED THEN INSERT VALUES (s.METADATA$ROW_ID, s.name, s.n)"""
        )
        assert bag(spark.query("SELECT name, n FROM mirror")) == bag(spark.query("SELECT * FROM t"))
