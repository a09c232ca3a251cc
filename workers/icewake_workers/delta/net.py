"""The exact part: cancelling equal rows copy for copy, and pairing updates."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from icewake_workers.delta import hashing
from icewake_workers.delta.columns import ACTION, IS_UPDATE, ROW_ID, content_of
from icewake_workers.delta.exchange import Reduction
from icewake_workers.delta.lineup import gather, line_up, proved_equal
from icewake_workers.delta.regroup import regroup
from icewake_workers.delta.threads import map_on_threads
from icewake_workers.lake import values
from icewake_workers.lake.arrow import Indices, Mask, filtered, follow, to_mask
from icewake_workers.lake.spool import Spool

_WORTH_HASHING = 2000


def codes_of(columns: Sequence[pa.Array]) -> Indices:
    """A number for each row, equal exactly where the rows are, in order of first appearance."""
    return np.asarray(values.comparable(columns).dictionary_encode(null_encoding="encode").indices, np.int64)


def copy_numbers(codes: Indices) -> Indices:
    """For each row, how many earlier rows have its code."""
    counts = np.bincount(codes)
    numbers = np.zeros(len(codes), np.int64)
    if len(codes) and counts.max() > 1:
        order = np.argsort(codes, kind="stable")
        numbers[order] = np.arange(len(codes)) - np.repeat(np.cumsum(counts) - counts, counts)
    return numbers


def _opposite_counts(codes: Indices, inserted: Mask) -> tuple[Indices, Indices]:
    """For each row, how many rows of its code are on its own side, and how many on the other."""
    sides = codes * 2 + inserted
    counts = np.bincount(sides, minlength=int(codes.max()) * 2 + 2)
    return counts[sides], counts[sides ^ 1]


def _cancel_by(batch: pa.RecordBatch, columns: Sequence[pa.Array]) -> pa.RecordBatch:
    if batch.num_rows == 0:
        return batch
    codes, inserted = codes_of(columns), to_mask(batch[ACTION])
    _, opposite = _opposite_counts(codes, inserted)
    return batch.filter(copy_numbers(codes * 2 + inserted) >= opposite) if opposite.any() else batch


def _cancel(batch: pa.RecordBatch) -> pa.RecordBatch:
    if ROW_ID in batch.schema.names:
        # Among equal rows, those that also kept their lineage cancel first, so that the right copy is left to pair.
        batch = _cancel_by(batch, [*content_of(batch), batch[ROW_ID]])
        return _cancel_by(batch, content_of(batch))
    if batch.num_rows < _WORTH_HASHING:
        return _cancel_by(batch, content_of(batch))
    # Encoding whole rows is slow, so hashes first find the rows that have no equal, and the likely equal of the others.
    inserted, hashes = to_mask(batch[ACTION]), hashing.routes(content_of(batch)).view(np.int64)
    sides = np.flatnonzero(~inserted), np.flatnonzero(inserted)
    old, new = (side[at] for side, at in zip(sides, line_up(*(pa.array(hashes[it]) for it in sides)), strict=True))
    if len(old) == 0:
        return batch
    equal = proved_equal(gather(content_of(batch), old), gather(content_of(batch), new))
    left = np.ones(batch.num_rows, np.bool_)
    left[old[equal]] = left[new[equal]] = False
    doubtful = left & _among(hashes, hashes[left & inserted], left) & _among(hashes, hashes[left & ~inserted], left)
    exact = _cancel_by(rest := batch.filter(doubtful), content_of(rest))
    return pa.concat_batches([filtered(batch, left & ~doubtful), exact])


def _among(hashes: Indices, others: Indices, wanted: Mask) -> Mask:
    found = np.zeros(len(hashes), np.bool_)
    found[wanted] = to_mask(pc.is_in(hashes[wanted], pa.array(others)))
    return found


def _pair(batch: pa.RecordBatch, key: Sequence[pa.Array], eligible: Mask | None = None) -> pa.RecordBatch:
    """Mark each key that has one row on each side, and put a key's rows together, the deleted ones first."""
    if batch.num_rows == 0:
        return batch
    codes, inserted = codes_of(key), to_mask(batch[ACTION])
    own, opposite = _opposite_counts(codes, inserted)
    paired = (own == 1) & (opposite == 1)
    flags = pa.array(paired if eligible is None else paired & eligible)
    marked = batch.set_column(batch.schema.get_field_index(IS_UPDATE), IS_UPDATE, flags)
    return marked.take(np.argsort(codes * 2 + inserted, kind="stable"))


def _cancelled(group: pa.RecordBatch | Spool, memory: int) -> Iterator[pa.RecordBatch]:
    """A crowd here is of rows that are all equal."""
    if not isinstance(group, Spool):
        yield _cancel(group)
    else:
        if ROW_ID in group.schema.names:
            by_lineage = regroup(group, lineage_of, memory)
            kept = (
                rows
                for part in by_lineage
                for rows in (_surplus(part) if isinstance(part, Spool) else [_cancel_by(part, [part[ROW_ID]])])
            )
            group = Spool(group.schema, kept, memory=0)
        yield from _surplus(group)


def _surplus(copies: Spool) -> Iterator[pa.RecordBatch]:
    """Of many copies of one row, those that the other side has no match for."""
    balance = 2 * sum(batch[ACTION].true_count for batch in copies) - copies.rows
    left = abs(balance)
    for batch in copies:
        if left:
            rows = batch.filter(to_mask(batch[ACTION]) == (balance > 0)).slice(0, left)
            left -= rows.num_rows
            yield rows


@dataclass(frozen=True)
class Netting(Reduction):
    key_paths: tuple[list[str], ...]
    memory: int

    def grouping(self, batch: pa.RecordBatch) -> list[pa.Array]:
        """Equal rows have equal keys, so one grouping serves for both cancelling and pairing."""
        return [follow(batch, path) for path in self.key_paths] or content_of(batch)

    def reduce(self, batches: Iterable[pa.RecordBatch], threads: int) -> Iterator[pa.RecordBatch]:
        groups = regroup(batches, self.grouping, self.memory // threads)
        for netted in map_on_threads(self._net, groups, threads):
            yield from netted

    def _net(self, group: pa.RecordBatch | Spool) -> Iterable[pa.RecordBatch]:
        if isinstance(group, Spool):
            parts = regroup(group, content_of, self.memory) if self.key_paths else [group]
            group = Spool(group.schema, (rows for it in parts for rows in _cancelled(it, self.memory)), self.memory)
        else:
            group = _cancel(group)
        if self.key_paths:
            return _paired(group, lambda batch: _pair(batch, self.grouping(batch)))
        return group if isinstance(group, Spool) else [group]


def lineage_of(batch: pa.RecordBatch) -> list[pa.Array]:
    return [batch[ROW_ID]]


def paired_by_lineage(batches: Iterable[pa.RecordBatch], memory: int) -> Iterator[pa.RecordBatch]:
    for group in regroup(batches, lineage_of, memory):
        yield from _paired(group, lambda batch: _pair(batch, [batch[ROW_ID]], to_mask(batch[ROW_ID].is_valid())))


def _paired(
    group: pa.RecordBatch | Spool, pair: Callable[[pa.RecordBatch], pa.RecordBatch]
) -> Iterable[pa.RecordBatch]:
    """A crowd shares one key, so it is a pair only if it has just two rows."""
    if not isinstance(group, Spool):
        return [pair(group)]
    return [pair(pa.concat_batches(list(group)))] if group.rows == 2 else group
