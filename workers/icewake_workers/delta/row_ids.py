"""METADATA$ROW_ID: the MD5 of a row's encoded key, of its lineage, or else of its whole content."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from icewake_workers.delta import hashing
from icewake_workers.delta.columns import ROW_ID, content_of
from icewake_workers.delta.net import codes_of, copy_numbers
from icewake_workers.delta.regroup import regroup
from icewake_workers.lake import values
from icewake_workers.lake.spool import Spool

# Keeps the id of lineage 7 apart from that of a row whose only value is 7.
_LINEAGE_MARK = pa.scalar(b"lineage", pa.large_binary())


def of_key(key: Sequence[pa.Array]) -> pa.Array:
    return hashing.digests(values.encode(key))


def of_lineage(lineage: pa.Array) -> pa.Array:
    marked = pc.binary_join_element_wise(_LINEAGE_MARK, values.encode([lineage]), pa.scalar(b"", pa.large_binary()))
    return hashing.digests(marked)


def with_content_ids(batches: Iterable[pa.RecordBatch], memory: int) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
    """The second copy of a row gets the suffix -1, and so on."""
    for group in regroup(batches, content_of, memory):
        earlier = 0
        for batch in group if isinstance(group, Spool) else [group]:
            yield batch, _of_content(batch, earlier)
            earlier += batch.num_rows


def _of_content(batch: pa.RecordBatch, earlier_copies: int) -> pa.Array:
    ids = of_key(content_of(batch))
    copies = copy_numbers(codes_of([ids])) + earlier_copies
    if copies.any():
        suffixes = pa.array(copies, mask=copies == 0).cast(pa.large_string())
        ids = pc.binary_join_element_wise(ids, suffixes, pa.scalar("-", pa.large_string()), null_handling="skip")
    if ROW_ID in batch.schema.names:
        ids = pc.if_else(batch[ROW_ID].is_valid(), of_lineage(batch[ROW_ID]), ids)
    return ids
