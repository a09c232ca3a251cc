import datetime as dt
import threading
import time

import pytest

import icewake
from icewake_shared.model.sink import Sink
from icewake_workers.sinks import batch, files, sender
from tests.support.faults import Crash
from tests.support.foreign import expire, roll_back
from tests.support.sinks import add, alter, lines_in, numbers, send, shown
from tests.support.waiting import wait_for
from tests.support.webhook import new_secret


def insert(session, first, last, value="'v'"):
    session.sql(f"INSERT INTO t SELECT id, {value} FROM {numbers(first, last)}")


def ids(changes):
    return [change["key"]["id"] for change in changes]


def waits(row):
    return (row["retry_at"] - dt.datetime.now(dt.UTC)).total_seconds()


def test_a_retry_has_the_same_id_and_bytes_whatever_came_since(either_session, hook):
    session = either_session
    session.sql("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR)")
    add(session, "webhook", hook.settings)
    insert(session, 1, 3)
    hook.answer = lambda _: 503
    failing = send(session)
    assert (failing["state"], failing["pending_snapshots"], failing["delivered"]) == ("failing", 1, 0)
    assert failing["problem"] == f"http://127.0.0.1:{hook.port} answered 503 Service Unavailable."
    assert failing["lag_seconds"] > 0
    session.sql("ALTER TABLE t ADD COLUMN w INT; INSERT INTO t VALUES (4, 'v', 4); CREATE TABLE u AS SELECT 1 AS n")
    hook.answer = lambda _: 200
    well = send(session)
    assert (well["state"], well["problem"], well["delivered"], well["lag_seconds"]) == ("idle", None, 5, 0)
    refused, again, rest = hook.posts
    assert again.body == refused.body
    keys = [post.headers["Idempotency-Key"] for post in hook.posts]
    assert keys[0] == keys[1] < keys[2] == rest.headers["webhook-id"]
    assert [change["new"] for change in rest.changes] == [{"id": 4, "v": "v", "w": 4}, {"n": 1}]


def test_a_batch_whose_table_is_gone_is_not_sent_under_its_old_id(session, hook):
    add(session, "webhook", hook.settings)
    session.sql("CREATE TABLE u AS SELECT 1 AS n; INSERT INTO t VALUES (1, 'a')")
    hook.answer = lambda _: 500
    send(session)
    session.sql("DROP TABLE u")
    hook.answer = lambda _: 200
    send(session)
    refused, taken = hook.posts
    assert taken.changes == refused.changes[1:]
    assert taken.headers["Idempotency-Key"] != refused.headers["Idempotency-Key"]


def test_the_pause_doubles_and_heeds_the_receiver(session, hook, monkeypatch):
    monkeypatch.setattr(sender, "FIRST_PAUSE_SECONDS", 100)
    add(session, "webhook", hook.settings)
    insert(session, 1, 1)
    hook.answer = lambda _: 500
    assert 60 < waits(send(session)) <= 100
    session.tasks.tick()
    assert len(hook.posts) == 1
    for least, most in ((140, 200), (215, 300), (215, 300)):
        state = session._runtime.state
        state.put(state.scan(Sink)[0].replace(retry_at=0))
        session.tasks.tick()
        assert least < waits(shown(session)) <= most
    for asked, pause in (("900", 900), ("Fri, 01 Jan 2100 00:00:00 GMT", 3600)):
        hook.answer = lambda _, asked=asked: (429, {"Retry-After": asked})
        assert pause - 60 < waits(send(session)) <= pause


def test_no_redirect_is_followed_and_a_wrong_secret_can_be_mended(session, hook):
    add(session, "webhook", hook.settings | {"secret": new_secret(), "headers": {"X-Team": "data"}})
    insert(session, 1, 1)
    assert "401 Unauthorized" in send(session)["problem"]
    alter(session, secret=f"{new_secret()} {hook.secret}")
    hook.answer = lambda _: (307, {"Location": "/elsewhere"})
    assert "No redirect is followed" in send(session)["problem"]
    hook.answer = lambda _: 200
    assert send(session)["delivered"] == 1
    assert {(post.path, post.headers["X-Team"]) for post in hook.posts} == {("/hook", "data")}


def test_batches_are_cut_to_what_the_receiver_takes(session, hook):
    add(session, "webhook", hook.settings | {"max_bytes": 5000})
    insert(session, 1, 100)
    send(session)
    assert 4500 < max(len(post.body) for post in hook.posts) <= 5000
    hook.answer = lambda body: 413 if len(body) > 2000 else 200
    insert(session, 101, 140, "repeat('x', IFF(id = 130, 6000, 1))")
    problem = send(session)["problem"]
    assert problem.startswith('A change of public.t with the key {"id":130} has 6,')
    assert ids(hook.changes) == list(range(1, 130))
    session.sql(problem[problem.index("SELECT") : -1])
    assert send(session)["state"] == "idle"
    assert ids(hook.changes) == [*range(1, 130), *range(131, 141)]


def test_ids_do_not_depend_on_batches_and_no_two_changes_share_one(session, hook, monkeypatch):
    add(session, "webhook", hook.settings)
    insert(session, 1, 20)
    first = session.catalog.load_table("public.t").current_snapshot().snapshot_id
    for _ in range(2):
        session.sql("UPDATE t SET v = 'w' WHERE id < 9")
        roll_back(session.catalog.load_table("public.t"), first)
    before = session._runtime.state.scan(Sink)[0]
    send(session)
    (whole,) = hook.posts
    assert len({change["id"] for change in whole.changes}) == 20 + 4 * 8
    session._runtime.state.put(before)
    monkeypatch.setattr(batch, "MAX_BYTES", 200)
    send(session)
    assert len(hook.posts) > 6
    assert hook.changes == whole.changes * 2


def test_a_replay_has_new_ids_even_in_mid_delivery(session, hook):
    add(session, "webhook", hook.settings | {"batch_rows": 2})
    insert(session, 1, 5)

    def replay(_):
        hook.answer = lambda _: 200
        session.sql("SELECT icewake.sink_seek('out', 'beginning')")
        return 200

    hook.answer = replay
    send(session)
    assert send(session)["generation"] == 2
    assert ids(hook.changes) == [1, 2, 1, 2, 3, 4, 5]
    assert len({change["id"] for change in hook.changes}) == 7
    assert len({post.headers["webhook-id"] for post in hook.posts}) == len(hook.posts)


@pytest.mark.parametrize("action", ["pause", "drop"])
def test_it_stops_after_the_batch_that_is_on_its_way(session, hook, action):
    add(session, "webhook", hook.settings | {"batch_rows": 2})
    insert(session, 1, 5)
    hook.answer = lambda _: session.sql(f"SELECT icewake.sink_{action}('out')").message and 200
    session.tasks.tick()
    session.tasks.tick()
    assert ids(hook.changes) == [1, 2]
    hook.answer = lambda _: 200
    if action == "drop":
        assert session.sql("SHOW SINKS").fetchall() == []
    else:
        assert shown(session)["state"] == "paused"
        send(session)
        assert ids(hook.changes) == [1, 2, 3, 4, 5]


def test_one_sender_at_a_time_and_a_late_one_moves_nothing(session, hook):
    add(session, "webhook", hook.settings | {"batch_rows": 2})
    insert(session, 1, 5)
    runtime, held, release = session._runtime, threading.Event(), threading.Event()
    hook.answer = lambda _: 200 if held.is_set() else held.set() or (release.wait() and 200)
    (sink,) = runtime.state.scan(Sink)
    slow = threading.Thread(target=sender.deliver, args=(runtime, sink.id))
    slow.start()
    try:
        wait_for(held.is_set)
        sender.deliver(runtime, sink.id)
        assert (hook.posts, shown(session)["state"]) == ([], "sending")
        runtime.state.put(runtime.state.scan(Sink)[0].replace(lease_until=time.time()))
        sender.deliver(runtime, sink.id)
        done = runtime.state.scan(Sink)
    finally:
        release.set()
        slow.join()
    assert runtime.state.scan(Sink) == done
    assert ids(hook.changes) == [1, 2, 3, 4, 5, 1, 2]
    assert hook.posts[0].body == hook.posts[-1].body


@pytest.mark.parametrize("arrived", [False, True])
def test_a_crash_around_a_file_leaves_one_whole_file(session, out, monkeypatch, arrived):
    add(session, "file", {"path": out})
    insert(session, 1, 3)
    save, (sink,) = files._save, session._runtime.state.scan(Sink)

    def crash(path, content):
        save(path, content) if arrived else save(str(out / f".{path.rpartition('/')[2]}.draft"), content[:9])
        raise Crash

    with monkeypatch.context() as patch:
        patch.setattr(files, "_save", crash)
        with pytest.raises(Crash):
            sender.deliver(session._runtime, sink.id)
    inodes = {path.stat().st_ino for path in out.glob("[!.]*")}
    insert(session, 4, 4)
    send(session)
    assert ids(lines_in(out)) == [1, 2, 3, 4]
    assert len(list(out.iterdir())) == 2
    assert inodes <= {path.stat().st_ino for path in out.iterdir()}


def test_history_is_kept_for_it_and_its_loss_is_an_error(session, out):
    add(session, "file", {"path": out}, tables="t")
    session.sql("INSERT INTO t VALUES (1, 'a'); UPDATE t SET v = 'b'; UPDATE t SET v = 'c'; OPTIMIZE t")
    session.sql("ALTER TABLE t EXPIRE SNAPSHOTS RETAIN LAST 1")
    assert send(session)["delivered"] == 3
    session.sql("UPDATE t SET v = 'd'; UPDATE t SET v = 'e'; UPDATE t SET v = 'f'")
    table = session.catalog.load_table("public.t")
    expire(table, *(snapshot.snapshot_id for snapshot in table.snapshots()[:-1]))
    assert "icewake.sink_seek('out', 'now'" in send(session)["problem"]
    session.sql("SELECT icewake.sink_seek('out', 'beginning', tables => 't')")
    assert send(session)["state"] == "idle"
    assert [change["new"]["v"] for change in lines_in(out)] == list("abcf")


def test_a_tick_sends_what_its_tasks_wrote(session, out):
    add(session, "file", {"path": out})
    session.sql("CREATE TASK k SCHEDULE = '1 MINUTE' AS INSERT INTO t VALUES (1, 'a'); ALTER TASK k RESUME")
    session.tasks.tick(time.time() + 61)
    assert ids(lines_in(out)) == [1]


def test_a_folder_that_cannot_be_written_is_the_sinks_error(session, out):
    add(session, "file", {"path": out / "below"})
    out.write_text("in the way")
    insert(session, 1, 1)
    assert send(session)["problem"].startswith(f"Cannot write {out}/below/out-0001-")
    with pytest.raises(icewake.ConfigError, match="is a file"):
        add(session, "file", {"path": out / "below"}, "other")
    out.unlink()
    assert send(session)["delivered"] == 1
