"""Switching a home between stores never hides its streams."""

from contextlib import closing

import pytest

import icewake
from icewake_shared.state.location import move_state, open_redis, open_sqlite


@pytest.fixture
def stores(home, on_redis):
    with icewake.connect(home, tenant=on_redis["tenant"]) as session:
        session.sql("CREATE TABLE t (a INT); CREATE STREAM s ON TABLE t; INSERT INTO t VALUES (1)")
        session.sql("CREATE TASK k SCHEDULE = '1 HOUR' AS SELECT 1; EXECUTE TASK k")
    with closing(open_sqlite(home)) as sqlite, closing(open_redis(on_redis["redis_url"], on_redis["tenant"])) as redis:
        yield sqlite, redis


def contents(home, **settings):
    with icewake.connect(home, **settings) as session:
        return session.sql("SELECT (SELECT a FROM s), (SELECT state FROM task_runs)").fetchall()


def test_redis_is_refused_until_the_state_has_moved_and_sqlite_after(home, on_redis, stores):
    tenant = on_redis["tenant"]
    with pytest.raises(icewake.ConfigError, match="icewake up"):
        icewake.connect(home, **on_redis)
    with icewake.connect(home, tenant=tenant) as opened_before:
        assert move_state(*stores, tenant, "It has moved.") == 2
        with pytest.raises(icewake.ConfigError, match="It has moved"):
            opened_before.sql("CONSUME STREAM s")
    assert contents(home, **on_redis) == [(1, "SUCCEEDED")]
    with pytest.raises(icewake.ConfigError, match="It has moved"):
        icewake.connect(home, tenant=tenant)


class Dying:
    def __init__(self, store, budget):
        self.read, self.range, self._store, self._budget = store.read, store.range, store, budget

    def commit(self, change):
        if not self._budget:
            raise SystemExit
        self._budget.pop()
        return self._store.commit(change)


@pytest.mark.parametrize("commits", range(6))
def test_a_round_trip_that_dies_at_any_point_is_made_good_by_the_next(home, on_redis, stores, commits):
    tenant, budget = on_redis["tenant"], [None] * commits

    def round_trip(sqlite, redis):
        move_state(sqlite, redis, tenant, "Moved.")
        move_state(redis, sqlite, tenant, "Moved back.")

    with pytest.raises(SystemExit):
        round_trip(*(Dying(store, budget) for store in stores))
    round_trip(*stores)
    assert contents(home, tenant=tenant) == [(1, "SUCCEEDED")]


def test_names_that_both_stores_have_stop_the_move(home, tmp_path, on_redis, stores):
    with icewake.connect(tmp_path / "other", **on_redis) as other:
        other.sql("CREATE TASK k AS SELECT 2")
    with pytest.raises(icewake.ConfigError, match=r"public\.k"):
        move_state(*stores, on_redis["tenant"], "Moved.")
    assert contents(home, tenant=on_redis["tenant"]) == [(1, "SUCCEEDED")]
