"""Every type and file format, in both directions."""

import datetime

import pytest

import icewake
from tests.interop.spark import samples
from tests.interop.spark.features import files_of
from tests.interop.spark.history import MERGE_ON_READ
from tests.support.rows import bag, difference, sides


@pytest.mark.parametrize("file_format", ["parquet", "orc"])
def test_icewake_reads_every_type_from_spark(session, spark, file_format):
    samples.create(session.catalog, "t", **MERGE_ON_READ, **{"write.format.default": file_format})
    session.sql("CREATE STREAM s ON TABLE t")
    rows = samples.rows_sql()
    if file_format == "orc":
        rows = rows.replace("'0001-01-03 ", "'1700-01-03 ").replace("'9999-12-30 ", "'2200-12-30 ")
    before = bag(spark.query("SELECT * FROM t"))
    for statement in (
        f"INSERT INTO t {rows}",
        "UPDATE t SET id = id + 10 WHERE id % 2 = 0",
        "DELETE FROM t WHERE id IN (1, 3, 14)",
        # Every value is written anew, and must cancel against its old self.
        "INSERT OVERWRITE t SELECT * FROM t WHERE id != 12",
    ):
        spark.run(statement)
        after = bag(spark.query("SELECT * FROM t"))
        assert after != before
        assert sides(samples.as_spark_shows(session.sql("CONSUME STREAM s").to_arrow())) == difference(before, after)
        before = after
    table = session.catalog.load_table("public.t")
    assert files_of(table, table.snapshots()[2]) == {f"{file_format} data", f"{file_format} position deletes"}


def test_an_orc_timestamp_beyond_nanoseconds_is_an_error(session, spark):
    """Arrow reads ORC timestamps as nanoseconds, which span the years 1677 to 2262. They must not wrap around."""
    spark.run("CREATE TABLE t TBLPROPERTIES ('write.format.default' = 'orc') AS SELECT TIMESTAMP '9999-12-31' AS due")
    with pytest.raises(icewake.IcewakeError, match="out of range"):
        session.sql("SELECT * FROM t")


def test_spark_reads_every_type_from_icewake(session, spark):
    for name in ("source", "inserted"):
        samples.create(session.catalog, name)
    spark.run(f"INSERT INTO source {samples.rows_sql()}")
    wanted = bag(spark.query(samples.rows_sql()))
    session.sql("INSERT INTO inserted SELECT * FROM source; CREATE TABLE created AS SELECT * FROM source")
    assert bag(spark.query("SELECT * FROM inserted")) == wanted
    assert bag(spark.query("SELECT * FROM created")) == wanted
    session.sql("UPDATE inserted SET id = 9 WHERE id = 0; UPDATE inserted SET id = 0 WHERE id = 9")
    assert bag(spark.query("SELECT * FROM inserted")) == wanted


def test_spark_reads_declared_columns_and_literals(session, spark):
    session.sql(
        """CREATE TABLE t (
            id INT PRIMARY KEY, "Odd name!" VARCHAR(5) NOT NULL, n NUMBER(10, 2), f FLOAT, d DATE, wall TIMESTAMP,
            instant TIMESTAMP_LTZ, u UUID, v VARIANT, xs ARRAY(INT), m MAP(VARCHAR, INT), o OBJECT(a INT)
        );
        INSERT INTO t SELECT 1, 'a', 1.5, 0.25, '2024-02-29', '2024-02-29 01:02:03.000004', '2024-02-29 01:00:00+01:00',
            'f79c3e09-677c-4bbd-a479-3f349cb785e7', PARSE_JSON('{"a":1}'), [1, NULL], NULL, NULL;
        INSERT INTO t (id, "Odd name!") VALUES (2, '')"""
    )
    wanted = f"""VALUES
        (1, 'a', 1.5, 0.25D, DATE '2024-02-29', TIMESTAMP_NTZ '2024-02-29 01:02:03.000004', TIMESTAMP '2024-02-29',
            'f79c3e09-677c-4bbd-a479-3f349cb785e7', '{{"a":1}}', array(1, NULL), NULL, NULL),
        (2, ''{", NULL" * 10})"""
    assert bag(spark.query("SELECT * FROM t")) == bag(spark.query(wanted))


@pytest.mark.parametrize("file_format", ["parquet", "orc"])
def test_times_pass_between_icewake_and_java(session, spark, file_format):
    """Spark has no type for Iceberg's time, so this goes through the runtime's own reader and writer."""
    texts = ["00:00", "12:34:56.000001", "23:59:59.999999"]
    session.sql("CREATE TABLE t (name VARCHAR, clock TIME)")
    session.catalog.load_table("public.t").transaction().set_properties(
        {"write.format.default": file_format}
    ).commit_transaction()
    rows = [*([text, text] for text in texts), ["none", None]]
    spark.write_records("t", rows)
    table = session.catalog.load_table("public.t")
    assert files_of(table, table.current_snapshot()) == {f"{file_format} data"}
    assert session.sql("SELECT * FROM t").fetchall() == [
        (name, text and datetime.time.fromisoformat(text)) for name, text in rows
    ]
    session.sql("CREATE TABLE copied PARTITION BY (clock, bucket(4, clock)) AS SELECT * FROM t")
    assert sorted(spark.read_records("copied")) == rows


def test_avro_data_files_are_refused_by_name(session, spark):
    spark.run("CREATE TABLE t (id BIGINT) TBLPROPERTIES ('write.format.default' = 'avro')")
    session.sql("CREATE STREAM s ON TABLE t")
    spark.run("INSERT INTO t VALUES (1), (2)")
    table = session.catalog.load_table("public.t")
    assert files_of(table, table.current_snapshot()) == {"avro data"}
    for statement in ("SELECT * FROM t", "CONSUME STREAM s", "DELETE FROM t WHERE id = 1"):
        with pytest.raises(icewake.UnsupportedError, match=r"(?i)\bavro\b"):
            session.sql(statement)
    with pytest.raises(icewake.UnsupportedError, match=r"(?i)\bavro\b"):
        icewake.diff(table).read_all()

    spark.run(
        "ALTER TABLE t SET TBLPROPERTIES ('write.format.default' = 'parquet')", "INSERT OVERWRITE t SELECT * FROM t"
    )
    assert sides(session.sql("CONSUME STREAM s")) == ({}, {(1,): 1, (2,): 1})
