"""Work units. Each is a pure function of file paths and field ids, so threads and Ray run the same code."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa
from pyiceberg.types import NestedField

from icewake_workers.delta import chunks
from icewake_workers.delta.align import cancel_aligned
from icewake_workers.delta.columns import signed
from icewake_workers.lake.files import FileSource, ReadStats
from icewake_workers.lake.filters import Condition
from icewake_workers.lake.scan import Slice, read_slice

UNIT_BYTES = 32 * 2**20
UNIT_FILES = 32


class Unit(Protocol):
    def run(self, stats: ReadStats) -> Iterator[pa.RecordBatch]:
        """Always the same batches in the same order, so that an interrupted unit can be resumed elsewhere."""


@dataclass(frozen=True)
class ReadUnit:
    """Rows that have nothing to be compared with. `inserted` is None for a plain scan, whose rows have no sign."""

    source: FileSource
    slices: tuple[Slice, ...]
    fields: tuple[NestedField, ...]
    inserted: bool | None
    conditions: tuple[Condition, ...] = ()
    share: tuple[int, int] = (0, 1)

    def run(self, stats: ReadStats) -> Iterator[pa.RecordBatch]:
        for piece in self.slices:
            for rows in read_slice(self.source, piece, self.fields, stats, self.conditions, self.share):
                yield rows.batch if self.inserted is None else signed(rows.batch, self.inserted)


@dataclass(frozen=True)
class CancelUnit:
    """Removed files and their likely successors. It gives the rows that it could not prove to be carried over."""

    source: FileSource
    removed: tuple[Slice, ...]
    added: tuple[Slice, ...]
    fields: tuple[NestedField, ...]
    key: tuple[int, ...]

    def run(self, stats: ReadStats) -> Iterator[pa.RecordBatch]:
        old, new = self.removed[0], self.added[0]
        if len(self.removed) == len(self.added) == 1 and chunks.may_share_chunks(old, new, self.fields):
            return chunks.cancel_in_place(self.source, old, new, self.fields, self.key, stats)
        old_rows, new_rows = (
            ReadUnit(self.source, side, self.fields, None).run(stats) for side in (self.removed, self.added)
        )
        return cancel_aligned(old_rows, new_rows, (_rows(self.removed), _rows(self.added)), self.key)


def _rows(slices: Sequence[Slice]) -> int:
    return sum(piece.file.facts.record_count for piece in slices)


def cut(slices: Sequence[Slice]) -> Iterator[tuple[tuple[Slice, ...], tuple[int, int]]]:
    """Bundle small files and share out large ones, so that each read unit is of about one size."""
    bundle: list[Slice] = []
    for piece in slices:
        parts = min(math.ceil(piece.size / UNIT_BYTES), len(piece.file.facts.split_offsets or [0]))
        if bundle and (parts > 1 or len(bundle) == UNIT_FILES or sum(s.size for s in (*bundle, piece)) > UNIT_BYTES):
            yield tuple(bundle), (0, 1)
            bundle = []
        if parts > 1:
            yield from (((piece,), (part, parts)) for part in range(parts))
        else:
            bundle.append(piece)
    if bundle:
        yield tuple(bundle), (0, 1)
