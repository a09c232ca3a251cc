"""Bringing rows that belong together into one batch that fits in memory, by way of the disk if need be."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import IO

import numpy as np
import pyarrow as pa

from icewake_workers.delta import hashing
from icewake_workers.lake import values
from icewake_workers.lake.spool import temp_space

Grouping = Callable[[pa.RecordBatch], list[pa.Array]]

_FAN_OUT_BITS = 6
_MAX_DEPTH = 3


def regroup(batches: Iterable[pa.RecordBatch], by: Grouping, memory: int, depth: int = 0) -> Iterator[pa.RecordBatch]:
    """The same rows, with all that agree in the columns `by` in one batch.

    A batch is larger than `memory` only if that many rows agree.
    """
    with ExitStack() as files:
        buckets: dict[int, tuple[IO[bytes], pa.ipc.RecordBatchStreamWriter]] = {}

        def spill(rows: pa.RecordBatch) -> None:
            routes = hashing.routes(values.encode(by(rows))) >> np.uint64(depth * _FAN_OUT_BITS)
            homes = (routes % np.uint64(2**_FAN_OUT_BITS)).astype(np.uint8)
            ordered, start = rows.take(np.argsort(homes, kind="stable")), 0
            with temp_space():
                for home, count in enumerate(np.bincount(homes)):
                    if count:
                        if home not in buckets:
                            file = files.enter_context(tempfile.TemporaryFile(prefix="icewake-"))
                            buckets[home] = file, pa.ipc.new_stream(file, rows.schema)
                        buckets[home][1].write_batch(ordered.slice(start, count))
                        start += count

        held: list[pa.RecordBatch] = []
        size = 0
        for batch in batches:
            held.append(batch)
            size += batch.nbytes
            if size > (memory // 4 if buckets else memory) and depth < _MAX_DEPTH:
                rows, held, size = pa.concat_batches(held), [], 0
                spill(rows)
        if held and buckets:
            spill(pa.concat_batches(held))
        elif held:
            rows, held = pa.concat_batches(held), []
            yield rows
        for _, (file, writer) in sorted(buckets.items()):
            with temp_space():
                writer.close()
                file.seek(0)
            yield from regroup(pa.ipc.open_stream(file), by, memory, depth + 1)
            file.close()
