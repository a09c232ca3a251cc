"""The exact part: cancelling equal rows copy for copy, and pairing updates.

Each function takes a batch that holds every row it could concern, as `regroup` provides.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from icewake_workers.delta.columns import ACTION, IS_UPDATE, ROW_ID, content_of
from icewake_workers.lake import values
from icewake_workers.lake.arrow import Indices, Mask, to_mask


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


def cancel(batch: pa.RecordBatch) -> pa.RecordBatch:
    if ROW_ID in batch.schema.names:
        # Among equal rows, those that also kept their lineage cancel first, so that the right copy is left to pair.
        batch = _cancel_by(batch, [*content_of(batch), batch[ROW_ID]])
    return _cancel_by(batch, content_of(batch))


def pair(batch: pa.RecordBatch, key: Sequence[pa.Array], eligible: Mask | None = None) -> pa.RecordBatch:
    """Mark each key that has one row on each side, and put a key's rows together, the deleted ones first."""
    if batch.num_rows == 0:
        return batch
    codes, inserted = codes_of(key), to_mask(batch[ACTION])
    own, opposite = _opposite_counts(codes, inserted)
    paired = (own == 1) & (opposite == 1)
    flags = pa.array(paired if eligible is None else paired & eligible)
    marked = batch.set_column(batch.schema.get_field_index(IS_UPDATE), IS_UPDATE, flags)
    return marked.take(np.argsort(codes * 2 + inserted, kind="stable"))
