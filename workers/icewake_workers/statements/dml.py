"""INSERT, UPDATE, DELETE, MERGE and TRUNCATE."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing

import pyarrow as pa
from pyiceberg.manifest import DataFile
from sqlglot import exp

from icewake_shared.errors import DataError
from icewake_shared.names import Name
from icewake_shared.syntax import statements as st
from icewake_shared.syntax.trees import name_of
from icewake_workers.consume import protocol, receipts
from icewake_workers.consume.commit import Staged
from icewake_workers.context import Context
from icewake_workers.engine import dml, inserts
from icewake_workers.engine.edits import MULTI_JOINED, Edits
from icewake_workers.engine.fit import Fitter
from icewake_workers.engine.query import Query
from icewake_workers.engine.relations import TargetScan
from icewake_workers.engine.sandbox import Sandbox
from icewake_workers.engine.sources import streams_in
from icewake_workers.engine.views import expand_views
from icewake_workers.lake.files import FileSource, ReadStats
from icewake_workers.lake.scan import Slice, read_slice
from icewake_workers.lake.snapshots import TableChange
from icewake_workers.lake.spool import Spool
from icewake_workers.lake.table import LakeTable
from icewake_workers.lake.writer import DataWriter, Layout
from icewake_workers.statements import output
from icewake_workers.streams.pending import Batch

OnCreate = Callable[[str], None]
_SHOWN_COLUMNS = 4


def write_rows(
    context: Context, layout: Layout, batches: Iterable[pa.RecordBatch], on_create: OnCreate
) -> list[DataFile]:
    with closing(DataWriter(layout, context.executor.memory // 6, on_create)) as writer:
        for batch in batches:
            writer.write(batch)
        return writer.finish()


def row_count(files: Iterable[DataFile]) -> int:
    return sum(file.record_count for file in files)


class TableWrite(protocol.Write):
    """A write to a table that exists."""

    def __init__(self, context: Context, name: Name, tree: exp.Expr | None = None) -> None:
        self.context = context
        self.name = name
        self.streams = [stream.name for stream in streams_in(context, tree)] if tree else []
        self.counts: dict[str, int] = {}

    def load_target(self) -> LakeTable:
        return self.context.table(self.name)


class _Insert(TableWrite):
    def __init__(self, context: Context, tree: exp.Insert) -> None:
        super().__init__(context, name_of(dml.target_of(tree)), tree)
        self._tree = tree

    def run(self, target: LakeTable, batches: Sequence[Batch], on_create: OnCreate) -> Staged:
        reads_target = False
        with Sandbox(self.context.executor, for_writing=True) as sandbox:
            fitter = Fitter(sandbox, target.name, target.schema.fields)
            rows: Iterable[pa.RecordBatch]
            if literals := inserts.literal_columns(self._tree, target):
                rows = [fitter.rows(*literals, [None] * len(literals[0]))]
            else:
                tree, places = inserts.insert_query(self._tree, target)
                query = Query(self.context, tree, batches)
                answer, reads_target = query.run(sandbox), query.reads(target)
                dml.check_count(target, len(places), len(answer.schema))
                rows = (fitter.rows(places, batch.columns, answer.types) for batch in answer.batches)
            files = write_rows(self.context, Layout.of(target), rows, on_create)
        self.counts = {"rows inserted": row_count(files)}
        change = TableChange(files, remove_all=bool(self._tree.args.get("overwrite")))
        return Staged(change, row_count(files), reads_target)


class _Edit(TableWrite):
    def __init__(self, context: Context, tree: exp.Update | exp.Delete | exp.Merge) -> None:
        super().__init__(context, name_of(dml.target_of(tree)), tree)
        self._tree = tree

    def run(self, target: LakeTable, batches: Sequence[Batch], on_create: OnCreate) -> Staged:
        tree, clauses = dml.edit_query(self._tree, target)
        scan = TargetScan(target)
        query = Query(self.context, tree, batches, scan)

        def on_clash(piece: Slice, position: int) -> None:
            if isinstance(self._tree, exp.Merge):
                raise _ambiguous_merge(target, piece, position, batches)

        with Sandbox(self.context.executor, for_writing=True) as sandbox:
            fitter = Fitter(sandbox, target.name, target.schema.fields)
            edits = Edits(scan, clauses, fitter, self.context.executor, on_create, on_clash)
            change = edits.apply(query.run(sandbox))
        actions = [a for a in ("inserted", "updated", "deleted") if any(clause.action == a for clause in clauses)]
        self.counts = {f"rows {action}": edits.counts[action] for action in actions}
        rows = sum(self.counts.values())
        if isinstance(self._tree, exp.Update):
            self.counts[MULTI_JOINED] = edits.counts[MULTI_JOINED]
        return Staged(change, rows, reads_target=True)


def _ambiguous_merge(target: LakeTable, piece: Slice, position: int, batches: Sequence[Batch]) -> DataError:
    fields = sorted(target.schema.fields, key=lambda field: field.field_id not in target.schema.identifier_field_ids)
    shown = ""
    for rows in read_slice(FileSource.of(target), piece, fields[:_SHOWN_COLUMNS], ReadStats()):
        for row in rows.batch.filter(rows.positions() == position).to_pylist():
            shown = ", ".join(f"{name} = {str(value)[:40]}" for name, value in row.items())
    advice = "Make the source's rows unique for the ON condition, as with QUALIFY ROW_NUMBER()."
    for batch in batches:
        if not batch.changes.key:
            stream = batch.stream.name
            advice = (
                f"Stream {stream} has no key, so an update is an unpaired DELETE and INSERT. Give it one: "
                f"CREATE OR REPLACE STREAM {stream} ON TABLE {batch.stream.table} "
                f"AT (STREAM => '{stream}') KEY = (...)."
            )
    return DataError(
        f"MERGE changed nothing: several source rows would change the row ({shown}) of {target.name}. {advice}"
    )


def run_dml(context: Context, statement: st.Dml) -> Spool:
    tree = expand_views(context, statement.tree)
    write = _Insert(context, tree) if isinstance(tree, exp.Insert) else _Edit(context, tree)
    protocol.write(context, write)
    return output.counts(write.counts)


class _Truncate(TableWrite):
    def run(self, target: LakeTable, batches: Sequence[Batch], on_create: OnCreate) -> Staged:
        change = TableChange(remove_all=True, summary={"icewake.truncate": "true"})
        return Staged(change, 0, reads_target=False, ledgers={receipts.COPY_LEDGER: ()})


def truncate(context: Context, statement: st.Truncate) -> Spool:
    if statement.if_exists and not context.find_table(statement.name):
        return output.status(f"Table {context.qualify(statement.name)} does not exist, so nothing was truncated.")
    protocol.write(context, _Truncate(context, statement.name))
    return output.status(f"Table {context.resolve_table(statement.name)[0]} truncated.")
