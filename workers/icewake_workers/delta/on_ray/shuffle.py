"""Netting on Ray. The rows stay in its object store, and only what is left of them comes to the driver.

units     leave the rows that they could not cancel, and tell the driver only their size
route     cuts a bundle of those into buckets, by the hash of what must be netted together
reduce    nets one bucket
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from icewake_workers.delta.exchange import Reduction, buckets_of, split
from icewake_workers.delta.on_ray.driver import Cluster, as_task, packed
from icewake_workers.delta.units import Unit
from icewake_workers.lake.arrow import coalesced
from icewake_workers.lake.files import ReadStats

BUNDLE_BYTES = 32 * 2**20
_PIECE_BYTES = 4 * 2**20
_MAX_BUCKETS = 1024


@dataclass(frozen=True)
class _Sized:
    unit: Unit

    def run(self, stats: ReadStats) -> Iterator[Any]:
        for batch in coalesced(self.unit.run(stats), _PIECE_BYTES):
            yield batch.nbytes
            yield batch


def _route(reduction: Reduction, buckets: int, *batches: pa.RecordBatch) -> list[pa.Buffer]:
    rows = pa.concat_batches(batches)
    return [packed(part) for part in split(rows, buckets_of(reduction, rows, buckets), buckets)]


@dataclass(frozen=True)
class _Reduce:
    reduction: Reduction

    def run(self, stats: ReadStats, *parts: pa.Buffer) -> Iterator[pa.RecordBatch]:
        return self.reduction.reduce((batch for part in parts for batch in pa.ipc.open_stream(part)), 1)


class Shuffle:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._held: deque[tuple[int, Any]] = deque()
        self.size = 0

    def collect(self, units: Sequence[Unit]) -> Iterator[ReadStats]:
        size = None
        for reference in self._cluster.references([_Sized(unit) for unit in units]):
            if size is not None:
                self._held.append((size, reference))
                self.size, size = self.size + size, None
            elif isinstance(item := self._cluster.get(reference), ReadStats):
                yield item
            else:
                size = item

    @property
    def is_small(self) -> bool:
        return self.size <= BUNDLE_BYTES

    def fetched(self) -> list[pa.RecordBatch]:
        return [self._cluster.get(self._held.popleft()[1]) for _ in range(len(self._held))]

    @property
    def buckets(self) -> int:
        return min(max(math.ceil(self.size / BUNDLE_BYTES), 2), _MAX_BUCKETS)

    def reduced(self, reduction: Reduction) -> Iterator[pa.RecordBatch | ReadStats]:
        """Bucket by bucket, each ended by its statistics."""
        route = as_task(_route).options(num_returns=self.buckets)
        routed = [route.remote(reduction, self.buckets, *bundle) for bundle in self._bundles()]
        references = self._cluster.references([_Reduce(reduction)] * self.buckets, list(zip(*routed, strict=True)))
        return map(self._cluster.get, references)

    def _bundles(self) -> Iterator[list[Any]]:
        while self._held:
            bundle, room = [], BUNDLE_BYTES
            while self._held and room > 0:
                size, reference = self._held.popleft()
                bundle.append(reference)
                room -= size
            yield bundle
