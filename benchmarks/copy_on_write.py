"""The delta of a copy-on-write commit, against DuckDB's EXCEPT ALL both ways over the same files.

pyiceberg writes the table. Each contender produces all of its rows as Arrow, and the rows are compared.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.table import Table

import icewake
from benchmarks.data import edited, orders

TARGET = 3.0
ACTION, IS_UPDATE = "METADATA$ACTION", "METADATA$ISUPDATE"
_EXCEPT_ALL = """
    SELECT *, 'DELETE' FROM (FROM read_parquet($old) EXCEPT ALL FROM read_parquet($new))
    UNION ALL
    SELECT *, 'INSERT' FROM (FROM read_parquet($new) EXCEPT ALL FROM read_parquet($old))
"""


def build(session: icewake.Session, rows: int, files: int) -> tuple[Table, int]:
    """A table whose every file has been rewritten, and the snapshot from before that."""
    rng = np.random.default_rng(7)
    parts = [orders(number * (rows // files), rows // files, rng) for number in range(files)]
    session.catalog.create_namespace("bench")
    table = session.catalog.create_table("bench.orders", parts[0].schema)
    for part in parts:
        table.append(part)
    start = table.snapshots()[-1].snapshot_id
    with table.transaction() as rewrite:
        rewrite.delete("true")
        for part in parts:
            rewrite.append(edited(part, 0.01, 0.002, rng))
    return table, start


def paths(table: Table, snapshot_id: int | None) -> list[str]:
    return [task.file.file_path for task in table.scan(snapshot_id=snapshot_id).plan_files()]


def in_order(rows: pa.Table, like: pa.Table) -> pa.Table:
    rows = rows.select(range(like.num_columns)).rename_columns(like.column_names).cast(like.schema)
    return rows.sort_by([("id", "ascending"), (like.column_names[-1], "ascending")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--files", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, icewake.connect(home) as session:
        table, start = build(session, options.rows, options.files)
        old, new = paths(table, start), paths(table, None)
        columns = [*table.schema().column_names, ACTION, IS_UPDATE]
        contenders: dict[str, Callable[[], pa.Table]] = {
            "DuckDB EXCEPT ALL": lambda: duckdb.sql(_EXCEPT_ALL, params={"old": old, "new": new}).to_arrow_table(),
            "Icewake, keyed": lambda: icewake.diff(table, start, key=["id"], columns=columns).read_all(),
            "Icewake, keyless": lambda: icewake.diff(table, start, columns=columns).read_all(),
            "Icewake, keyed, with row ids": lambda: icewake.diff(table, start, key=["id"]).read_all(),
            "Icewake, keyless, with row ids": lambda: icewake.diff(table, start).read_all(),
        }
        answers = {name: run() for name, run in contenders.items()}  # also warms every cache alike
        reference = answers["DuckDB EXCEPT ALL"]
        for name, answer in answers.items():
            if not in_order(answer, reference).equals(in_order(reference, reference)):
                sys.exit(f"{name} gives other rows than EXCEPT ALL.")
        contenders["pyarrow, reading both sides"] = lambda: sum(
            pq.ParquetFile(path).read().num_rows for path in old + new
        )
        seconds: dict[str, list[float]] = {name: [] for name in contenders}
        order = random.Random(7)
        for _ in range(options.repeats):  # in changing order: whoever follows DuckDB pays for the memory it frees
            for name, run in order.sample(list(contenders.items()), len(contenders)):
                began = time.perf_counter()
                run()
                seconds[name].append(time.perf_counter() - began)
    medians = {name: statistics.median(samples) for name, samples in seconds.items()}
    print(f"{options.rows:,} rows in {len(old)} files, {reference.num_rows:,} changed rows, {os.cpu_count()} cores\n")
    print("| Work | Median seconds | Faster than EXCEPT ALL | Against reading |\n| --- | --- | --- | --- |")
    baseline, reading = medians["DuckDB EXCEPT ALL"], medians["pyarrow, reading both sides"]
    for name, median in medians.items():
        print(f"| {name} | {median:.2f} | {baseline / median:.1f}x | {median / reading:.2f}x |")
    slowest = max(median for name, median in medians.items() if name.startswith("Icewake"))
    print(
        f"\nThe target of {TARGET:g}x faster than EXCEPT ALL is {'met' if baseline / slowest >= TARGET else 'MISSED'}."
    )


if __name__ == "__main__":
    main()
