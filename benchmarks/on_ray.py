"""Warm Ray against threads, and two Ray workers against one."""

import os
import secrets
from collections.abc import Iterator

import icewake
from benchmarks import tables, writes
from benchmarks.deltas import edited_base, except_all, shuffled_base
from benchmarks.harness import Bench, Row, at_most, faster, require_same
from icewake_workers.delta.on_ray.local import LocalRay

_TOKEN = secrets.token_hex(32)  # a process keeps the first token that it uses


def on_ray(bench: Bench) -> Iterator[Row]:
    session, base = bench.session, tables.base(bench)
    writes.updates(bench)
    expected = except_all(base, edited_base(bench))()
    for name, after in (("cow", edited_base(bench)), ("mixed", shuffled_base(bench))):
        _, start = tables.rewritten(session.catalog, name, base, after)
        session.sql(f"CREATE OR REPLACE STREAM s_{name} ON TABLE {name} AT (SNAPSHOT => {start}) KEY = (id)")
    statements = {
        "copy-on-write": "SELECT * EXCLUDE METADATA$ROW_ID FROM s_cow",
        "shuffled": "SELECT * EXCLUDE METADATA$ROW_ID FROM s_mixed",
        "`MERGE`": writes.merge_of("target", "updates1", ["id"]),
    }

    def check(name: str, result: icewake.Result) -> None:
        if result.stats["executor"] != name:
            raise SystemExit(f"The work was not done by the {name} executor.")
        if result.rows_affected is None:
            require_same(name, result.to_arrow(), expected)

    def race(cpus: int, with_threads: bool) -> dict[str, dict[str, float]]:
        ray = LocalRay(cpus, _TOKEN)
        try:
            with icewake.connect(
                bench.home, ray_address=ray.address, ray_token=ray.token, ray_min_bytes=10**7
            ) as remote:
                sessions = {"ray": remote} | ({"local": session} if with_threads else {})
                return {
                    work: bench.race(
                        {name: lambda it=it, text=text: it.sql(text) for name, it in sessions.items()},
                        check,
                        lambda name: writes.renew_target(bench, base),
                        repeats=3,
                    )
                    for work, text in statements.items()
                }
        finally:
            ray.stop()

    every = race(os.cpu_count() or 1, with_threads=True)
    two, one = every if os.cpu_count() == 2 else race(2, False), race(1, False)
    for work in statements:
        yield at_most(f"Warm Ray, {work}", every[work]["ray"], every[work]["local"], "threads", 1.3)
        yield faster(f"Two Ray workers, {work}", two[work]["ray"], one[work]["ray"], "one", 1.7)
