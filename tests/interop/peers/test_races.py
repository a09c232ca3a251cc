"""Rivals, each with a session and connections of its own."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psycopg2

import icewake
from tests.interop.peers.servers import postgres_uri


def race(connect, *rivals):
    start = threading.Barrier(len(rivals), timeout=60)

    def run(rival):
        with connect() as session:
            start.wait()
            rival(session)

    with ThreadPoolExecutor(len(rivals)) as pool:
        list(pool.map(run, rivals))


def test_racing_writers_and_consumers_deliver_each_row_once(session, connect):
    session.sql("CREATE TABLE t (id INT); CREATE TABLE sink (id INT); CREATE STREAM s ON TABLE t")

    def writer(ids):
        return lambda own: [own.sql("INSERT INTO t VALUES (?)", [key]) for key in ids]

    def consumer(own):
        for _ in range(5):
            with suppress(icewake.ConflictError):
                own.sql("INSERT INTO sink SELECT id FROM s")

    race(connect, writer(range(5)), writer(range(5, 10)), consumer, consumer, consumer)
    session.sql("INSERT INTO sink SELECT id FROM s")
    assert session.sql("SELECT id FROM sink ORDER BY id").fetchall() == [(key,) for key in range(10)]


def test_racing_updates_lose_none(session, connect):
    session.sql("CREATE TABLE counter AS SELECT 0 AS n")
    race(connect, *[lambda own: own.sql("UPDATE counter SET n = n + 1; UPDATE counter SET n = n + 1")] * 3)
    assert session.sql("SELECT n FROM counter").fetchall() == [(6,)]


def test_racing_creators_make_one_table(session, connect):
    script = "CREATE TABLE IF NOT EXISTS a.b.empty (id INT); CREATE TABLE IF NOT EXISTS a.b.t AS SELECT 1 AS id"
    race(connect, *[lambda own: own.sql(script)] * 3)
    assert session.sql("SELECT * FROM a.b.t").fetchall() == [(1,)]


def test_rivals_open_a_new_postgres_catalog_at_once(postgres, configure, home):
    database = f"new_{uuid.uuid4().hex}"
    with closing(psycopg2.connect(postgres_uri(postgres))) as admin:
        admin.autocommit = True
        admin.cursor().execute(f"CREATE DATABASE {database}")
    configure(new={"uri": postgres_uri(postgres, database)})
    race(lambda: icewake.connect(home, catalog="new"), *[lambda own: own.sql("SHOW SCHEMAS")] * 4)
