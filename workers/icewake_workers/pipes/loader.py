"""One load: which files are due, and each one's rows. A file gives all its rows or none."""

import hashlib
import itertools
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from icewake_shared.errors import DataError, SqlError, StorageError, UnsupportedError
from icewake_shared.model.pipe import FileFact, FileFormat, Load
from icewake_shared.names import Ident, display
from icewake_workers.consume import ledger
from icewake_workers.context import Context
from icewake_workers.engine import dml, types
from icewake_workers.engine.fit import Fitter, MisfitError
from icewake_workers.lake.places import Place, absolute
from icewake_workers.lake.spool import Spool
from icewake_workers.lake.table import LakeTable
from icewake_workers.pipes import landing, listing
from icewake_workers.pipes.cells import FileSpelling, cleaned
from icewake_workers.pipes.columnar import read_parquet
from icewake_workers.pipes.delimited import DelimitedFile
from icewake_workers.pipes.documents import read_documents
from icewake_workers.pipes.faults import FileFault
from icewake_workers.pipes.headers import LINE, Columns
from icewake_workers.pipes.listing import Landed
from icewake_workers.pipes.patterns import check_patterns

Entry = dict[str, Any]

_CONCURRENT_FETCHES = 8
_CHANGED = "The file has changed since it was loaded. Give it a new name, or load it again with FILES and FORCE = TRUE."


def check(table: LakeTable, load: Load) -> None:
    """Refuses what no file could make right."""
    _places_for(table, load)
    listing.matching(load.pattern or "", [])
    check_patterns(load.file_format)


def _places_for(table: LakeTable, load: Load) -> tuple[list[int], dict[int, FileFact]]:
    """The columns that come from inside the files, and those that say something about a file."""

    def places(names: Sequence[Ident]) -> list[int]:
        return dml.places_of(table, [exp.to_identifier(name.text, quoted=name.quoted) for name in names])

    facts = dict(
        zip(places([name for name, _ in load.include_metadata]), (f for _, f in load.include_metadata), strict=False)
    )
    if own := [place for place in places(load.columns) if place not in facts]:
        return own, facts
    raise SqlError("INCLUDE_METADATA leaves no column for what the files hold. Add one.")


class Loader:
    """`entries` grows as `rows` is read, by what the ledger is to be told of each file."""

    def __init__(self, context: Context, target: LakeTable, load: Load, pipe: str | None, fitter: Fitter) -> None:
        check(target, load)
        self._executor, self._fitter = context.executor, fitter
        self._target, self._load, self._pipe = target, load, pipe
        self._place = Place(
            load.location, context.catalogs.get(target.name.catalog).properties, context.confinement.fence
        )
        self._fields = target.schema.fields
        self._places, self._facts = _places_for(target, load)
        self._columns = Columns([self._fields[place] for place in self._places], load)
        self._width = _CONCURRENT_FETCHES if self._place.is_remote else context.executor.threads
        self._recipe = hashlib.sha256(f"{load.model_dump_json()} {target.schema}".encode()).hexdigest()[:16]
        self._began = time.time_ns() // 1000
        self.entries: list[Entry] = []

    def rows(self, past: pa.Table) -> Iterator[pa.RecordBatch]:
        due = iter(self._due(past))
        reading: deque[tuple[Landed, Future[Spool | FileFault | None]]] = deque()
        with ThreadPoolExecutor(self._width, thread_name_prefix="icewake-load") as pool:
            while True:
                reading += (
                    (it, pool.submit(self._try, it)) for it in itertools.islice(due, self._width - len(reading))
                )
                if not reading:
                    return
                file, future = reading.popleft()
                outcome = future.result()
                if isinstance(outcome, Spool):
                    self._note(file, ledger.LOADED, outcome.rows)
                    self._executor.stats.reads.paths.add(file.url)
                    self._executor.stats.reads.bytes += file.size
                    yield from outcome
                elif outcome and self._load.on_error == "SKIP_FILE":
                    self._note(file, ledger.FAILED, fault=outcome)
                elif outcome:
                    raise DataError(f"{_where(file, outcome)}: {outcome.message} Nothing was loaded.")

    def _due(self, past: pa.Table) -> list[Landed]:
        own = _folders_of(self._target)  # what a load writes must not be the next one's input
        # A file of no bytes has been created, and not yet written.
        files = [it for it in listing.list_files(self._place, self._load) if it.size and not it.url.startswith(own)]
        if self._load.force:
            return files
        past = past.filter(pc.is_in(past["file"], pa.array([file.url for file in files], pa.string())))
        columns = (past[name].to_pylist() for name in ("file", "status", "recipe", "size", "modified_ns"))
        latest = {url: rest for url, *rest in zip(*columns, strict=True)}
        loaded = set(past["file"].filter(pc.equal(past["status"], ledger.LOADED)).to_pylist())
        due = []
        for file in files:
            _, recipe, *stamp = latest.get(file.url, (None, None))
            is_as_it_was = stamp == [file.size, file.modified_ns]
            if file.url in loaded:
                if not is_as_it_was:
                    self._note(file, ledger.SKIPPED, fault=FileFault(_CHANGED))
            elif not (self._pipe and is_as_it_was and recipe == self._recipe):  # it would only fail again
                due.append(file)
        return due

    def _note(self, file: Landed, status: str, rows: int = 0, fault: FileFault | None = None) -> None:
        entry = {"file": file.url, "name": file.name, "size": file.size, "modified_ns": file.modified_ns}
        entry |= {"status": status, "rows": rows, "loaded_at": self._began, "pipe": self._pipe, "recipe": self._recipe}
        said = {"error": fault.message, "error_line": fault.line, "error_column": fault.column} if fault else {}
        self.entries.append(entry | said)

    def _try(self, file: Landed) -> Spool | FileFault | None:
        """None for a file that is still being written, or has been taken away. It waits for the next load."""
        self._executor.halt.check()
        outcome: Spool | FileFault
        try:
            with self._place.storage.translated("read", file.url):
                outcome = self._read(file)
        except FileFault as fault:
            outcome = fault
        except StorageError:
            if listing.has_changed(self._place, file):
                return None
            raise
        return None if listing.has_changed(self._place, file) else outcome

    def _read(self, file: Landed) -> Spool:
        form, memory, delimiter = self._load.file_format, self._executor.memory // (12 * self._width), None
        with landing.opened(self._place, file) as data:
            match file_type := landing.type_of(data, file.name, form.type):
                case "PARQUET":
                    batches = read_parquet(data, self._columns)
                case "JSON":
                    batches = read_documents(landing.text_blocks(data, form.encoding), self._columns, form)
                case "CSV":
                    delimited = DelimitedFile(landing.text_blocks(data, form.encoding), self._columns, form)
                    batches, delimiter = iter(delimited), delimited.delimiter
            with closing(batches):  # type: ignore[type-var]
                first = list(itertools.islice(batches, 1))
                schema = first[0].schema if first else pa.schema([])
                read = self._executor.halt.checked(itertools.chain(first, batches))
                cells = Spool(schema, read if file_type == "CSV" else map(self._cleaned, read), memory)
        spelling = FileSpelling(cells, schema, self._columns.fields.values(), form, delimiter)
        is_json = file_type == "JSON"
        starts = itertools.accumulate((batch.num_rows for batch in cells), initial=1)
        fitted = (
            self._fitted(file, batch, start, spelling, is_json) for batch, start in zip(cells, starts, strict=False)
        )
        return Spool(self._fitter.schema, self._executor.halt.checked(fitted), memory)

    def _cleaned(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """JSON and Parquet have a NULL of their own, so their text is changed only on request."""
        form = self._load.file_format
        null_if = () if form.null_if == FileFormat().null_if else form.null_if
        for place, name in enumerate(batch.schema.names):
            if batch[name].type == pa.large_string() and not types.is_variant(self._columns.fields[name]):
                batch = batch.set_column(place, name, cleaned(batch[name], bool(form.trim_space), null_if))
        return batch

    def _fitted(
        self, file: Landed, batch: pa.RecordBatch, first_row: int, spelling: FileSpelling, is_json: bool
    ) -> pa.RecordBatch:
        arrays, names = [], set(batch.schema.names)
        for place, field in enumerate(self._fields):
            if place in self._facts:
                given = self._fact(self._facts[place], file, first_row, batch.num_rows)
            elif field.name in names:
                given = spelling.values(batch, field.name)
            else:
                given = self._fitter.default(place, batch.num_rows)
            nested = given.type == pa.large_string() and not field.field_type.is_primitive
            holds_json = field.name in names and (nested or (is_json and types.is_variant(field)))
            arrays.append(self._fit(place, given, batch[LINE], holds_json))
        return pa.RecordBatch.from_arrays(arrays, schema=self._fitter.schema)

    def _fact(self, fact: FileFact, file: Landed, first_row: int, rows: int) -> pa.Array:
        if fact == "FILE_ROW_NUMBER":
            return pa.array(np.arange(first_row, first_row + rows))
        if fact == "FILENAME":
            return pa.repeat(pa.scalar(file.name, pa.large_string()), rows)
        moment = self._began if fact == "START_SCAN_TIME" else file.modified_ns // 1000
        return pa.repeat(pa.scalar(moment, pa.timestamp("us", "UTC")), rows)

    def _fit(self, place: int, values: pa.Array, lines: pa.Array, is_json: bool) -> pa.Array:
        field = self._fields[place]
        try:
            return self._fitter.column(place, values, "JSON" if is_json else None)
        except MisfitError as misfit:
            reason, half = misfit.reason, len(values) // 2
        if half:  # the fitter does not say which row is at fault
            self._fit(place, values[:half], lines[:half], is_json)
            self._fit(place, values[half:], lines[half:], is_json)
        raise FileFault(f"The value does not fit {types.sql_name_of(field)}: {reason}.", lines[0].as_py(), field.name)


def _folders_of(table: LakeTable) -> tuple[str, ...]:
    with suppress(UnsupportedError):  # then no load can reach them
        return tuple(f"{absolute(table.metadata.location)}/{folder}/" for folder in ("data", "metadata"))
    return ()


def _where(file: Landed, fault: FileFault) -> str:
    line = f", {'row' if file.name.lower().endswith('.parquet') else 'line'} {fault.line}" if fault.line else ""
    return f"File {file.url}{line}{f', column {display(fault.column)}' if fault.column else ''}"
