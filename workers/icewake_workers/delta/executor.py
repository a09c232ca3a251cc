"""Choosing where work units run."""

import itertools
import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from icewake_shared.settings import Settings
from icewake_workers.delta.exchange import Reduction, buckets_of
from icewake_workers.delta.halt import Halt
from icewake_workers.delta.on_ray import RayUnavailableError
from icewake_workers.delta.threads import map_on_threads, run_on_threads
from icewake_workers.delta.units import Job, Unit
from icewake_workers.lake.files import ReadStats
from icewake_workers.lake.spool import Spool

if TYPE_CHECKING:
    from icewake_workers.delta.on_ray.driver import Cluster

T = TypeVar("T")
log = logging.getLogger(__name__)

_MEMORY_PER_THREAD = 200 * 10**6


@dataclass
class WorkStats:
    reads: ReadStats = field(default_factory=ReadStats)
    ray_units: int = 0
    units: int = 0  # planned so far. A progress bar reads this and the next from its own thread
    units_done: int = 0

    def finish_unit(self, reads: ReadStats) -> None:
        self.reads.add(reads)
        self.units_done += 1

    @property
    def executor(self) -> str:
        return "ray" if self.ray_units else "local"

    def as_dict(self) -> dict[str, Any]:
        return {
            "files_read": len(self.reads.paths),
            "bytes_read": self.reads.bytes,
            "executor": self.executor,
            "ray_units": self.ray_units,
        }


class Executor:
    """Runs the units of one statement, and counts what they read."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.stats = WorkStats()
        self.halt = Halt()
        self.memory = int(settings.memory_limit)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.threads = max(1, min(cores, self.memory // _MEMORY_PER_THREAD))

    def run_locally(self, units: Sequence[Unit]) -> Iterator[pa.RecordBatch]:
        self.stats.units += len(units)
        if len(units) == 1:
            return self.halt.checked(self._run_alone(units[0]))
        return self.halt.checked(run_on_threads(units, self.stats.finish_unit, self.threads + 1, self.memory // 8))

    def would_use_ray(self, size: int) -> bool:
        return bool(self._settings.ray_address) and size >= self._settings.ray_min_bytes

    def run(self, units: Sequence[Unit], size: int) -> Iterator[pa.RecordBatch]:
        """Use Ray if it is configured and the files have `size` enough. Without it, the work goes on here."""
        finished = delivered = 0
        if units and self.would_use_ray(size):
            self.stats.units += len(units)
            with self._unless_ray_fails(), self._ray() as cluster:
                for item in map(cluster.get, cluster.references(units)):
                    if isinstance(item, ReadStats):
                        self._finish_on_ray(item)
                        finished, delivered = finished + 1, 0
                    else:
                        delivered += 1
                        yield item
            self.stats.units -= len(units) - finished  # they are counted anew
        if units[finished:]:
            yield from itertools.islice(self.run_locally(units[finished:]), delivered, None)

    def reduce(self, units: Sequence[Unit], size: int, reduction: Reduction) -> Iterator[pa.RecordBatch]:
        """The units' rows, reduced. On Ray they come here first only if they are few."""
        few, buckets, done = None, 0, 0
        if units and self.would_use_ray(size):
            from icewake_workers.delta.on_ray import shuffle

            self.stats.units += len(units)
            with self._unless_ray_fails(), self._ray() as cluster:
                rows = shuffle.Shuffle(cluster)
                for stats in rows.collect(units):
                    self._finish_on_ray(stats)
                if rows.is_small:
                    few = rows.fetched()
                else:
                    buckets, items = rows.buckets, rows.reduced(reduction)
                    for _ in range(buckets):
                        # A bucket is given out whole or not at all, so that it is clear what is left if Ray fails.
                        yield from _spooled(itertools.takewhile(_is_batch, items), self.memory // 8)
                        done += 1
                    deque(items, maxlen=0)  # so that the last task ends, and is not cancelled
                    return
        batches: Iterable[pa.RecordBatch] = self.run_locally(units) if few is None else few
        if done:
            batches = (batch.filter(buckets_of(reduction, batch, buckets) >= done) for batch in batches)
        yield from self.halt.checked(reduction.reduce(batches, self.threads))

    def results(self, jobs: Iterable[Job[T]], size: int, on_create: Callable[[str], None]) -> Iterator[T]:
        """In order, and a few at a time."""
        jobs = iter(jobs)
        unfinished: deque[Job[T]] = deque()
        if self.would_use_ray(size):
            with self._unless_ray_fails(), self._ray() as cluster:
                for result, stats in cluster.results(jobs, unfinished, on_create):
                    self.stats.units += 1
                    self._finish_on_ray(stats)
                    yield result

        def run(job: Job[T]) -> tuple[T, ReadStats]:
            self.halt.check()
            return job(stats := ReadStats(), on_create), stats

        for result, stats in map_on_threads(run, itertools.chain(unfinished, jobs), self.threads):
            self.stats.reads.add(stats)
            yield result

    def _ray(self) -> AbstractContextManager["Cluster"]:
        from icewake_workers.delta.on_ray.driver import attached

        return attached(self._settings.ray_address or "", self._settings.ray_token, self.halt)

    @contextmanager
    def _unless_ray_fails(self) -> Iterator[None]:
        try:
            yield
        except RayUnavailableError as error:
            log.warning(
                "Ray at %s cannot be used (%s), so the work is done locally.", self._settings.ray_address, error
            )

    def _finish_on_ray(self, stats: ReadStats) -> None:
        self.stats.finish_unit(stats)
        self.stats.ray_units += 1

    def _run_alone(self, unit: Unit) -> Iterator[pa.RecordBatch]:
        yield from unit.run(self.stats.reads)
        self.stats.units_done += 1


def _is_batch(item: object) -> bool:
    return isinstance(item, pa.RecordBatch)


def _spooled(batches: Iterator[pa.RecordBatch], memory: int) -> Iterable[pa.RecordBatch]:
    first = next(batches, None)
    return () if first is None else Spool(first.schema, itertools.chain([first], batches), memory)
