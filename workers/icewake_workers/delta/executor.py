"""Choosing where work units run."""

import itertools
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from icewake_shared.settings import Settings
from icewake_workers.delta.halt import Halt
from icewake_workers.delta.on_ray import RayUnavailableError
from icewake_workers.delta.threads import run_on_threads
from icewake_workers.delta.units import Unit
from icewake_workers.lake.files import ReadStats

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
        address = self._settings.ray_address
        if not units or not address or not self.would_use_ray(size):
            yield from self.run_locally(units)
            return
        from icewake_workers.delta.on_ray.driver import run_on_ray

        self.stats.units += len(units)
        finished = delivered = 0
        try:
            for item in run_on_ray(units, address, self._settings.ray_token, self.halt):
                if isinstance(item, ReadStats):
                    self.stats.finish_unit(item)
                    self.stats.ray_units += 1
                    finished, delivered = finished + 1, 0
                else:
                    delivered += 1
                    yield item
        except RayUnavailableError as error:
            log.warning("Ray at %s cannot be used (%s), so the delta is computed locally.", address, error)
            self.stats.units -= len(units) - finished  # they are counted anew
            yield from itertools.islice(self.run_locally(units[finished:]), delivered, None)

    def _run_alone(self, unit: Unit) -> Iterator[pa.RecordBatch]:
        yield from unit.run(self.stats.reads)
        self.stats.units_done += 1
