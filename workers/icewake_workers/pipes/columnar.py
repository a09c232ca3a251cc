"""Parquet files that are no part of a table."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from icewake_workers.lake.formats import ParquetFile
from icewake_workers.pipes.faults import FileFault
from icewake_workers.pipes.headers import LINE, Columns


def read_parquet(data: IO[bytes], columns: Columns) -> Iterator[pa.RecordBatch]:
    try:
        file = ParquetFile(data)
        names = file.schema.names
        matched = columns.match(names)
        whole = columns.takes_whole_records and matched != list(columns.fields)
        if not whole:
            columns.check(names)
        places = [place for place, name in enumerate(matched) if name or whole]
        row = 1
        for batch in (batch for group in file.groups for batch in file.read(group, places)):
            if whole:
                cells = dict.fromkeys(columns.fields, batch.to_struct_array())
            else:
                cells = {
                    matched[place] or "": _plain(array) for place, array in zip(places, batch.columns, strict=True)
                }
            yield pa.record_batch({LINE: np.arange(row, row + batch.num_rows), **cells})
            row += batch.num_rows
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # the disk's fault, and not the file's
            raise
        raise FileFault("It is not Parquet, or it is cut short or damaged. Copy it again, or set TYPE.") from None


def _plain(array: pa.Array) -> pa.Array:
    array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    is_text = pa.types.is_string(array.type) or pa.types.is_string_view(array.type)
    return array.cast(pa.large_string()) if is_text else array
