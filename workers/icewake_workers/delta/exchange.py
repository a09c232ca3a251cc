"""What an executor needs to know in order to net rows in many places at once."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np
import pyarrow as pa

from icewake_workers.delta import hashing
from icewake_workers.lake.arrow import Indices

# `regroup` spills by the low bits of the same hash.
_UNUSED_BITS = np.uint64(40)


class Reduction(Protocol):
    """It can be sent to another process."""

    def grouping(self, batch: pa.RecordBatch) -> list[pa.Array]:
        """Rows that agree in these must be reduced together."""

    def reduce(self, batches: Iterable[pa.RecordBatch], threads: int) -> Iterator[pa.RecordBatch]: ...


def buckets_of(reduction: Reduction, batch: pa.RecordBatch, buckets: int) -> Indices:
    return ((hashing.routes(reduction.grouping(batch)) >> _UNUSED_BITS) % np.uint64(buckets)).view(np.int64)


def split(batch: pa.RecordBatch, homes: Indices, count: int) -> list[pa.RecordBatch]:
    """The rows of each home, in their order."""
    ordered = batch.take(np.argsort(homes.astype(np.uint16), kind="stable"))
    sizes = np.bincount(homes, minlength=count)
    return [ordered.slice(end - size, size) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
