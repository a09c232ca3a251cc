"""From the answer of an edit query to a table change: new rows are written, and each touched file is rewritten."""

import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from icewake_workers.delta.executor import Executor
from icewake_workers.engine.dml import Clause
from icewake_workers.engine.fit import Fitter
from icewake_workers.engine.relations import POSITION_BITS, TargetScan
from icewake_workers.engine.sandbox import Answer
from icewake_workers.lake.arrow import Indices, to_mask
from icewake_workers.lake.files import FileSource
from icewake_workers.lake.rewrite import FileEdits, Rewrite, Update
from icewake_workers.lake.scan import Slice
from icewake_workers.lake.snapshots import TableChange
from icewake_workers.lake.writer import DataWriter, Layout

MULTI_JOINED = "multi-joined rows updated"


class Edits:
    """`on_clash` is called when several source rows would change one target row. If it returns, the first one does."""

    def __init__(
        self,
        target: TargetScan,
        clauses: Sequence[Clause],
        fitter: Fitter,
        executor: Executor,
        on_create: Callable[[str], None],
        on_clash: Callable[[Slice, int], None],
    ) -> None:
        self._target = target
        self._clauses = clauses
        self._fitter = fitter
        self._executor = executor
        self._on_create = on_create
        self._on_clash = on_clash
        self._layout = Layout.of(target.table)
        self._source = FileSource.of(target.table)
        self._types: list[list[Any]] = []
        self.counts: Counter[str] = Counter()

    def apply(self, answer: Answer) -> TableChange:
        self._types = [[child for _, child in struct.children] for struct in answer.types[1:]]
        change = TableChange()
        memory, pieces = self._executor.memory // (8 * self._executor.threads), deque[Slice]()

        def rewrites(inserts: DataWriter) -> Iterator[Rewrite]:
            for number, rows in _by_slice(self._without_inserts(answer.batches, inserts)):
                pieces.append(piece := self._target.slices[number])
                yield Rewrite(self._source, piece, self._edits_of(piece, rows), self._layout, memory)

        with closing(DataWriter(self._layout, memory, self._on_create)) as inserts:
            jobs = rewrites(inserts)
            first = list(itertools.islice(jobs, 1))  # only now is the target sure to have been planned
            size = sum(piece.size for piece in self._target.slices) if first else -1
            for files in self._executor.results(itertools.chain(first, jobs), size, self._on_create):
                piece = pieces.popleft()
                if files is not None:
                    change.removed.append(piece.file)
                    change.added += files
            change.added += inserts.finish()
        return change

    def _without_inserts(self, batches: Iterator[pa.RecordBatch], writer: DataWriter) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            if batch.column(0).null_count:
                unmatched = batch.filter(batch.column(0).is_null())
                chosen = _clause_numbers(unmatched)
                for number in np.unique(chosen[chosen >= 0]).tolist():
                    cells = unmatched.column(1 + number).filter(chosen == number).flatten()
                    writer.write(self._fitter.rows(list(self._clauses[number].values), cells, self._types[number]))
                    self.counts["inserted"] += len(cells[0])
                batch = batch.filter(batch.column(0).is_valid())
            yield batch

    def _edits_of(self, piece: Slice, rows: pa.RecordBatch) -> FileEdits:
        positions = rows.column(0).to_numpy() & (2**POSITION_BITS - 1)
        chosen = _clause_numbers(rows)
        deleting = np.isin(chosen, [n for n, clause in enumerate(self._clauses) if clause.action == "deleted"])
        repeated = np.append(False, positions[1:] == positions[:-1])
        # Deleting a row twice is harmless. Any other pair of actions on one row is a clash.
        clashes = np.unique(positions[repeated & ~(deleting & np.roll(deleting, 1))])
        if len(clashes):
            self._on_clash(piece, int(clashes[0]))
            self.counts[MULTI_JOINED] += len(clashes)
        edits = FileEdits(positions[deleting & ~repeated], [])
        self.counts["deleted"] += len(edits.deleted)
        for number, clause in enumerate(self._clauses):
            mask = (chosen == number) & ~repeated
            if clause.action == "updated" and mask.any():
                cells = zip(
                    clause.values, rows.column(1 + number).filter(mask).flatten(), self._types[number], strict=True
                )
                edits.updates.append(Update(positions[mask], {cell[0]: self._fitter.column(*cell) for cell in cells}))
                self.counts["updated"] += int(mask.sum())
        return edits


def _clause_numbers(rows: pa.RecordBatch) -> Indices:
    applies = np.array([to_mask(column.is_valid()) for column in rows.columns[1:]])
    return np.where(applies.any(axis=0), applies.argmax(axis=0), -1)


def _by_slice(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
    current = -1
    held: list[pa.RecordBatch] = []
    for batch in batches:
        numbers = batch.column(0).to_numpy() >> POSITION_BITS
        for number, start, count in zip(*np.unique(numbers, return_index=True, return_counts=True), strict=True):
            if number != current and held:
                yield current, pa.concat_batches(held)
                held = []
            current = int(number)
            held.append(batch.slice(start, count))
    if held:
        yield current, pa.concat_batches(held)
