"""Hashes of encoded rows. Arrow has no such kernels, so DuckDB computes them."""

import threading
from functools import cache

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_lock = threading.Lock()


@cache
def _database() -> duckdb.DuckDBPyConnection:
    # One thread: callers are already parallel, and may themselves be running inside a query.
    return duckdb.connect(config={"threads": 1, "enable_external_access": False, "arrow_large_buffer_size": True})


def _apply(function: str, encoded: pa.Array) -> pa.Array:
    with _lock:
        cursor = _database().cursor()
    with cursor:
        rows = cursor.from_arrow(pa.table({"row": encoded}))
        result = rows.select(duckdb.FunctionExpression(function, duckdb.ColumnExpression("row")))
        return result.to_arrow_table().column(0).combine_chunks()


def routes(encoded: pa.Array) -> NDArray[np.uint64]:
    """Fast and unstable: good for spreading rows within one process, and for nothing else."""
    return np.asarray(_apply("hash", encoded))


def digests(encoded: pa.Array) -> pa.Array:
    """32 hexadecimal digits that never change."""
    return _apply("md5", encoded).cast(pa.large_string())
