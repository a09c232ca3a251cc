"""Copy-on-write for one data file. Rows keep their order, which is what makes the next delta cheap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyiceberg.manifest import DataFile
from pyiceberg.types import NestedField

from icewake_workers.lake import values
from icewake_workers.lake.arrow import Indices
from icewake_workers.lake.files import FileSource, ReadStats
from icewake_workers.lake.scan import Slice, read_slice
from icewake_workers.lake.writer import DataWriter


@dataclass
class Update:
    positions: Indices  # rising
    columns: dict[int, pa.Array]  # by the column's place, with a value for each position


@dataclass
class FileEdits:
    deleted: Indices  # rising
    updates: list[Update]


def rewrite_file(
    source: FileSource,
    piece: Slice,
    fields: Sequence[NestedField],
    edits: FileEdits,
    writer: DataWriter,
    stats: ReadStats,
) -> list[DataFile] | None:
    """The files that replace this one, or None if the edits change no value."""
    if len(edits.deleted) == piece.file.facts.record_count:
        return []
    if len(edits.deleted) == 0 and not _changes_a_value(source, piece, fields, edits.updates, stats):
        return None
    for rows in read_slice(source, piece, fields, stats):
        positions, columns = rows.positions(), rows.batch.columns
        for update in edits.updates:
            for at, place, new in _landing(update, positions):
                order = np.arange(len(positions))
                order[at] = len(positions) + np.arange(len(at))
                columns[place] = pa.concat_arrays([columns[place], new]).take(order)
        batch = pa.RecordBatch.from_arrays(columns, schema=rows.batch.schema)
        gone, _ = _within(edits.deleted, positions)
        if len(gone):
            kept = np.ones(len(positions), np.bool_)
            kept[gone] = False
            batch = batch.filter(kept)
        writer.write(batch)
    return writer.finish()


def _within(edited: Indices, positions: Indices) -> tuple[Indices, int]:
    """Which rows of a batch are edited, and how many edits come before them."""
    first, last = np.searchsorted(edited, (positions[0], positions[-1] + 1))
    return np.searchsorted(positions, edited[first:last]), int(first)


def _landing(update: Update, positions: Indices) -> Iterator[tuple[Indices, int, pa.Array]]:
    at, first = _within(update.positions, positions)
    if len(at):
        for place, new in update.columns.items():
            yield at, place, new.slice(first, len(at))


def _changes_a_value(
    source: FileSource, piece: Slice, fields: Sequence[NestedField], updates: Sequence[Update], stats: ReadStats
) -> bool:
    places = sorted({place for update in updates for place in update.columns})
    for rows in read_slice(source, piece, [fields[place] for place in places], stats):
        positions = rows.positions()
        for update in updates:
            for at, place, new in _landing(update, positions):
                if not values.same(rows.batch.column(places.index(place)).take(at), new).all():
                    return True
    return False
