"""Bringing rows that belong together into one batch that fits in memory, by way of the disk if need be."""

import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from icewake_workers.delta import hashing
from icewake_workers.lake import values
from icewake_workers.lake.arrow import to_mask
from icewake_workers.lake.spool import Spool, temp_space

Grouping = Callable[[pa.RecordBatch], list[pa.Array]]

_FAN_OUT_BITS = 6
_MAX_DEPTH = 64 // _FAN_OUT_BITS


def regroup(
    batches: Iterable[pa.RecordBatch], by: Grouping, memory: int, depth: int = 0
) -> Iterator[pa.RecordBatch | Spool]:
    """The same rows, with all that agree in the columns `by` in one batch of at most `memory` bytes.

    Rows that all agree, and are too many for that, come as a spool of their own: a crowd.
    """
    rest = iter(batches)
    held, ended = _take(rest, memory)
    if held is None:
        return
    if ended:
        yield held
        return
    encoded = values.encode(by(held)).dictionary_encode()
    counts = np.bincount(encoded.indices.to_numpy())
    rest = itertools.chain([held], rest)
    if counts.max() * 2 > held.num_rows or depth >= _MAX_DEPTH:  # no hash would split these
        schema, common = held.schema, encoded.dictionary[int(counts.argmax())]
        del held, encoded
        everything = Spool(schema, rest, memory=0)
        yield Spool(schema, _where(everything, by, common, True), memory=0)
        yield from regroup(_where(everything, by, common, False), by, memory, depth)
    else:
        del held, encoded
        for bucket in _scatter(rest, by, memory, depth):
            yield from regroup(bucket, by, memory, depth + 1)


def _take(batches: Iterator[pa.RecordBatch], size: int) -> tuple[pa.RecordBatch | None, bool]:
    """Just over `size` bytes of rows, or all that are left; and whether it was the latter."""
    held = []
    for batch in batches:
        if batch.num_rows:
            held.append(batch)
            if (size := size - batch.nbytes) < 0:
                break
    return pa.concat_batches(held) if held else None, size >= 0


def _where(rows: Spool, by: Grouping, value: pa.Scalar, wanted: bool) -> Iterator[pa.RecordBatch]:
    for batch in rows:
        chosen = batch.filter(to_mask(pc.equal(values.encode(by(batch)), value)) == wanted)
        if chosen.num_rows:
            yield chosen


def _scatter(
    batches: Iterator[pa.RecordBatch], by: Grouping, memory: int, depth: int
) -> Iterator[pa.RecordBatchReader]:
    """Spread the rows over files by hash, and give a reader for each file."""
    with ExitStack() as files:
        buckets: dict[int, tuple[IO[bytes], pa.ipc.RecordBatchStreamWriter]] = {}
        while (rows := _take(batches, memory // 4)[0]) is not None:
            routes = hashing.routes(values.encode(by(rows))) >> np.uint64(depth * _FAN_OUT_BITS)
            homes = (routes % np.uint64(2**_FAN_OUT_BITS)).astype(np.uint8)
            ordered, start = rows.take(np.argsort(homes, kind="stable")), 0
            with temp_space():
                for home, count in enumerate(np.bincount(homes)):
                    if count:
                        if home not in buckets:
                            file: IO[bytes] = files.enter_context(tempfile.TemporaryFile(prefix="icewake-"))
                            buckets[home] = file, pa.ipc.new_stream(file, rows.schema)
                        buckets[home][1].write_batch(ordered.slice(start, count))
                        start += count
        for _, (file, writer) in sorted(buckets.items()):
            with temp_space():
                writer.close()
                file.seek(0)
            yield pa.ipc.open_stream(file)
            file.close()
