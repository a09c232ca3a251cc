"""A delta from its plan to its rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.types import NestedField

from icewake_shared import metrics
from icewake_shared.errors import SqlError, StaleStreamError, UnsupportedError
from icewake_shared.model.stream import Position
from icewake_shared.names import Ident
from icewake_workers.delta import net, row_ids
from icewake_workers.delta.columns import ACTION, IS_UPDATE, METADATA_FIELDS, ROW_ID
from icewake_workers.delta.executor import Executor
from icewake_workers.delta.match import match
from icewake_workers.delta.on_ray.stages import Stages
from icewake_workers.delta.parts import Batches, Part
from icewake_workers.delta.plan import HistoryGoneError, Segment, plan_inserts, plan_net
from icewake_workers.delta.threads import map_on_threads
from icewake_workers.delta.units import CancelUnit, MappedUnit, ReadUnit, cut
from icewake_workers.lake.arrow import arrow_schema, batch_of, path_to
from icewake_workers.lake.files import FileSource, lineage_field
from icewake_workers.lake.filters import Condition, Pruner
from icewake_workers.lake.formats import BATCH_ROWS
from icewake_workers.lake.scan import Slice
from icewake_workers.lake.table import LakeTable

_ID_ROWS = 32_768
_ACTIONS = (pa.scalar("INSERT", pa.large_string()), pa.scalar("DELETE", pa.large_string()))


def check_source(table: LakeTable) -> None:
    for field in table.schema.fields:
        if field.name.upper() in (ACTION, IS_UPDATE, ROW_ID):
            raise UnsupportedError(
                f"Table {table.name} has a column {field.name}, which its changes would have twice. Leave it out "
                f"where the table is filled: SELECT * EXCLUDE ({ACTION}, {IS_UPDATE}, {ROW_ID})."
            )


def key_fields(table: LakeTable, names: Sequence[Ident]) -> list[NestedField]:
    by_name = {field.name: field for field in table.schema.fields}
    fields = []
    for name in names:
        found = name.pick(by_name, "column")
        if found is None:
            raise SqlError(
                f"Table {table.name} has no column {name} to use as a key. Its columns are {', '.join(by_name)}.",
                offset=name.offset,
            )
        if not by_name[found].field_type.is_primitive:
            raise SqlError(f"Column {name} is nested, and cannot be part of a key. Choose another.", offset=name.offset)
        if by_name[found] in fields:
            raise SqlError(f"The key names column {name} twice. Keep one.", offset=name.offset)
        fields.append(by_name[found])
    return fields


@dataclass(frozen=True)
class Changes:
    """The changes to a table after `start`, up to and including the snapshot `end`."""

    table: LakeTable
    start: Position
    end: int | None
    key_ids: tuple[int, ...] = ()  # by default the table's identifier fields
    append_only: bool = False

    @classmethod
    def checked(
        cls,
        table: LakeTable,
        start: Position,
        end: int | None,
        key_ids: tuple[int, ...] = (),
        append_only: bool = False,
    ) -> "Changes":
        """Planned at once, for a range that belongs to no stream."""
        changes = cls(table, start, end, key_ids, append_only)
        try:
            _ = changes.schema, changes.segments
        except HistoryGoneError as error:
            reason = error.message.replace("its watermark", "the start")
            raise StaleStreamError(f"The changes cannot be told: {reason}. Start from a later snapshot.") from None
        return changes

    @cached_property
    def key(self) -> tuple[int, ...]:
        return self.key_ids or tuple(sorted(self.table.schema.identifier_field_ids))

    @cached_property
    def schema(self) -> pa.Schema:
        check_source(self.table)
        return pa.schema([*arrow_schema(self.table.schema.fields), *METADATA_FIELDS])

    @cached_property
    def segments(self) -> list[Segment]:
        if self.append_only:
            return plan_inserts(self.table, self.start, self.end)
        return [plan_net(self.table, self.start, self.end)]

    @property
    def size(self) -> int:
        """The bytes of the files that differ."""
        return sum(segment.size for segment in self.segments)

    @property
    def has_lineage(self) -> bool:
        return not self.key and self.table.metadata.format_version >= 3

    def read(self, executor: Executor, columns: Sequence[str], conditions: Sequence[Condition] = ()) -> Batches:
        """Some columns of the changes. Rows that fail a condition may be left out, or be wrong: filter them."""
        return _Pipeline(self, executor, columns, conditions).run()

    def parts(
        self, stages: Stages, executor: Executor, columns: Sequence[str], conditions: Sequence[Condition]
    ) -> list[Part]:
        """The rows that `read` gives, left spread over Ray."""
        return _Pipeline(self, executor, columns, conditions).spread(stages)


class _Pipeline:
    def __init__(
        self, changes: Changes, executor: Executor, columns: Sequence[str], conditions: Sequence[Condition]
    ) -> None:
        metrics.DELTA_BYTES.labels(executor.tenant).inc(changes.size)
        self._changes = changes
        self._executor = executor
        self._conditions = tuple(conditions)
        self._output = pa.schema([changes.schema.field(name) for name in columns])
        self._source = FileSource.of(changes.table)
        self._group_bytes = executor.memory // 12
        self._wants_ids = ROW_ID in columns
        self._pairs = bool(changes.key or changes.has_lineage) and (IS_UPDATE in columns or changes.append_only)
        self._lineage = changes.has_lineage and (self._pairs or self._wants_ids)
        schema = changes.table.schema
        self._key_paths = [path_to(schema.fields, field_id) for field_id in changes.key]
        self._netting = net.Netting(tuple(self._key_paths), self._group_bytes)
        # Projecting before rows are compared would cancel updates to the other columns.
        whole = any(segment.two_sided for segment in changes.segments) or (self._wants_ids and not changes.key)
        needed = {*columns, *(path[0] for path in self._key_paths if self._wants_ids)}
        self._fields = tuple(field for field in schema.fields if whole or field.name in needed)
        self._fields += (lineage_field(ROW_ID),) if self._lineage else ()

    def run(self) -> Batches:
        batches: Batches = (
            batch for segment in self._merged_segments() for batch in self._rows(segment) if batch.num_rows
        )
        if self._identify is row_ids.with_content_ids:
            batches = row_ids.numbered(batches, self._group_bytes)
        counter = metrics.DELTA_ROWS.labels(self._executor.tenant)
        for batch in _projected(self._output, batches):
            counter.inc(batch.num_rows)
            yield batch

    def spread(self, stages: Stages) -> list[Part]:
        """The steps of `run`. Each that has to see some rows together comes after an exchange."""
        parts = [part for segment in self._merged_segments() for part in self._parts(stages, segment)]
        if self._identify:
            parts = [part.each(self._identify) for part in parts]
        if self._identify is row_ids.with_content_ids:
            number = partial(row_ids.numbered, memory=self._group_bytes)
            parts = [part.then(number) for part in stages.regrouped(parts, row_ids.digest_of)]
        return [part.then(partial(_projected, self._output)).counted() for part in parts]

    def _merged_segments(self) -> list[Segment]:
        merged: list[Segment] = []
        for segment in self._changes.segments:
            if merged and not merged[-1].removed and not segment.removed:
                segment = Segment(added=merged.pop().added + segment.added)
            merged.append(segment)
        return merged

    def _rows(self, segment: Segment) -> Batches:
        executor, units, identify = self._executor, self._units(segment), self._identify
        if not segment.two_sided:
            return executor.run([MappedUnit(unit, identify) for unit in units] if identify else units, segment.size)
        batches = executor.reduce(units, segment.size, self._netting)
        if self._pairs and not self._changes.key:
            batches = net.paired_by_lineage(batches, self._group_bytes)
        if self._changes.append_only:
            batches = _new_rows(batches)
        if identify is None:
            return batches
        pieces = (batch.slice(n, _ID_ROWS) for batch in batches for n in range(0, batch.num_rows, _ID_ROWS))
        return map_on_threads(identify, pieces, executor.threads)

    def _parts(self, stages: Stages, segment: Segment) -> list[Part]:
        parts = [Part(unit.run, unit.size) for unit in self._units(segment)]
        if not segment.two_sided:
            return parts
        reduce = partial(self._netting.reduce, threads=1)
        parts = [part.then(reduce) for part in stages.regrouped(parts, self._netting.grouping)]
        if self._pairs and not self._changes.key:
            pair = partial(net.paired_by_lineage, memory=self._group_bytes)
            parts = [part.then(pair) for part in stages.regrouped(parts, net.lineage_of)]
        return [part.then(_new_rows) for part in parts] if self._changes.append_only else parts

    def _units(self, segment: Segment) -> list[ReadUnit | CancelUnit]:
        conditions = self._conditions
        if segment.two_sided and self._pairs:
            # Only a test of the key treats both halves of an update alike.
            conditions = tuple(condition for condition in conditions if condition.field.field_id in self._changes.key)
        pruner = Pruner(self._changes.table, conditions)

        def wanted(slices: Sequence[Slice]) -> list[Slice]:
            return [piece for piece in slices if not conditions or pruner.keeps_file(piece.file)]

        key = tuple(place for place, field in enumerate(self._fields) if field.field_id in self._changes.key)
        key_first = sorted(self._fields, key=lambda field: field.field_id not in self._changes.key)
        units: list[ReadUnit | CancelUnit] = []
        for group in match(segment, key_first) if segment.two_sided else [segment]:
            removed, added = wanted(group.removed), wanted(group.added)
            if removed and added:
                units.append(CancelUnit(self._source, tuple(group.removed), tuple(group.added), self._fields, key))
                continue
            for slices, share in cut(removed or added):
                units.append(ReadUnit(self._source, slices, self._fields, bool(added), conditions, share))
        return units

    @cached_property
    def _identify(self) -> Callable[[pa.RecordBatch], pa.RecordBatch] | None:
        if not self._wants_ids:
            return None
        if self._changes.key:
            return partial(row_ids.with_key_ids, self._key_paths)
        slices = (piece for segment in self._changes.segments for piece in (*segment.removed, *segment.added))
        all_have_lineage = self._lineage and all(piece.file.first_row_id is not None for piece in slices)
        return row_ids.with_lineage_ids if all_have_lineage else row_ids.with_content_ids


def _new_rows(batches: Batches) -> Batches:
    kept = (batch.filter(pc.and_not(batch[ACTION], batch[IS_UPDATE])) for batch in batches)
    return (batch for batch in kept if batch.num_rows)


def _projected(output: pa.Schema, batches: Batches) -> Batches:
    def column(batch: pa.RecordBatch, name: str) -> pa.Array:
        return _spelled(batch[ACTION]) if name == ACTION else batch[row_ids.DIGEST if name == ROW_ID else name]

    for whole in batches:
        for start in range(0, whole.num_rows, BATCH_ROWS):
            batch = whole.slice(start, BATCH_ROWS)
            yield batch_of([column(batch, name) for name in output.names], output, batch.num_rows)


def _spelled(inserted: pa.Array) -> pa.Array:
    if inserted.true_count in (0, len(inserted)):
        return _all_alike(inserted.true_count == 0).slice(0, len(inserted))
    return pc.if_else(inserted, *_ACTIONS)


@cache
def _all_alike(deleted: bool) -> pa.Array:
    return pa.repeat(_ACTIONS[deleted], BATCH_ROWS)
