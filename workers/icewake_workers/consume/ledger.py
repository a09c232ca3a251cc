"""The ledger of the files that have been loaded into a table.

It lives with the table, and a receipt in the table's properties names its parts. The rows and the receipt are one
commit, so no crash can part them, and a loader that finds the receipt changed under it starts again. Pipes and bare
COPY INTO heed each other's entries, and keep them under two receipts, since TRUNCATE forgets only the second kind.
"""

import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from icewake_shared.errors import StorageError
from icewake_workers.consume import receipts
from icewake_workers.context import Context
from icewake_workers.lake.cache import SizedCache
from icewake_workers.lake.table import LakeTable

LOADED, FAILED, SKIPPED = "LOADED", "LOAD_FAILED", "LOAD_SKIPPED"
SCHEMA = pa.schema(
    {
        "file": pa.string(),  # its whole path
        "name": pa.string(),  # its path below the location
        "size": pa.int64(),
        "modified_ns": pa.int64(),
        "status": pa.string(),
        "rows": pa.int64(),
        "loaded_at": pa.timestamp("us", "UTC"),
        "pipe": pa.string(),
        "recipe": pa.string(),  # a digest of the options and the table's columns
        "error": pa.string(),
        "error_line": pa.int64(),
        "error_column": pa.string(),
    }
)
# Spark's removal of orphan files passes over a folder that starts with an underscore.
_FOLDER = "_icewake"
_cache = SizedCache(64 * 2**20)


class Ledger:
    def __init__(self, context: Context, table: LakeTable) -> None:
        while True:
            try:
                self._parts = {
                    key: {path: _read(table, path) for path in parts} for key, parts in receipts.ledgers(table).items()
                }
                break
            except StorageError as error:
                # A rival may have merged the parts. Our commit then conflicts, and the statement runs anew.
                before, table = table, context.catalogs.load(table.name)
                if receipts.ledgers(table) == receipts.ledgers(before):
                    raise StorageError(
                        f"The record of the files loaded into {table.name} is unreadable, so none is loaded. "
                        f"{error.message.partition(': the file is missing')[0].rstrip('.')}. Restore it from a backup."
                    ) from None
        self._table = table

    @property
    def entries(self) -> pa.Table:
        """Oldest first."""
        tables = [part for parts in self._parts.values() for part in parts.values()]
        return pa.concat_tables([SCHEMA.empty_table(), *tables]).sort_by("loaded_at")

    def extended(
        self, key: str, entries: Sequence[Mapping[str, Any]], on_create: Callable[[str], None]
    ) -> tuple[str, ...]:
        """Write a new part, and return the parts that the next receipt names."""
        parts, rows = dict(self._parts[key]), pa.Table.from_pylist(list(entries), SCHEMA)
        # Each part is over twice the size of the next, so they are few and an entry is seldom copied.
        while parts and next(reversed(parts.values())).num_rows <= 2 * rows.num_rows:
            rows = pa.concat_tables([parts.popitem()[1], rows])
        path = f"{self._table.metadata.location.rstrip('/')}/{_FOLDER}/loads-{uuid.uuid4()}.parquet"
        on_create(path)

        def write() -> None:
            with self._table.storage.io.new_output(path).create(overwrite=True) as sink:
                pq.write_table(rows, sink, compression="zstd")

        self._table.storage.retrying(path, write, "write")
        return (*parts, path)


def _read(table: LakeTable, path: str) -> pa.Table:
    def load() -> pa.Table:
        with table.storage.translated("read", path):
            return pq.ParquetFile(pa.BufferReader(table.storage.read(path))).read().cast(SCHEMA)

    return _cache.get(table.storage.locate(path), load, lambda rows: int(rows.nbytes))
