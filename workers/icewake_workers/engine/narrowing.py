"""Reading only the target files that an edit's source has keys for.

The source is computed once and kept, as a second evaluation might give other rows, and so other keys.
"""

from collections.abc import Iterator
from typing import Any

import duckdb
import pyarrow as pa
from pyiceberg import types as it
from sqlglot import exp

from icewake_workers.engine import pushdown, types
from icewake_workers.engine.relations import TargetScan
from icewake_workers.engine.sandbox import INTERNAL, Sandbox
from icewake_workers.lake.arrow import as_integers
from icewake_workers.lake.filters import Condition

_KEPT = f"{INTERNAL}kept"
_MAX_KEYS = 100_000
_SMALL_TARGET_ROWS = 100_000
_WHOLE = ("tinyint", "smallint", "integer", "bigint", "hugeint", "decimal")
# By the target column's type: DuckDB's types that compare with it value for value.
_COMPARABLE: dict[type, tuple[str, ...]] = {
    **dict.fromkeys((it.IntegerType, it.LongType, it.DecimalType), _WHOLE),
    it.StringType: ("varchar",),
    it.DateType: ("date",),
    it.TimestampType: ("timestamp",),
    it.TimestamptzType: ("timestamp with time zone",),
}


class Narrowing:
    """Made from the query as it was written, and applied once it is translated."""

    def __init__(self, select: exp.Expr, target: TargetScan) -> None:
        self._target, self._pairs = target, []
        manifests = target.table.manifests(target.table.head)
        files = sum((each.added_files_count or 0) + (each.existing_files_count or 0) for each in manifests)
        self._rows = sum((each.added_rows_count or 0) + (each.existing_rows_count or 0) for each in manifests)
        joins = select.args.get("joins") or []
        is_worthwhile = files > 1 or self._rows > _SMALL_TARGET_ROWS
        if select.find(exp.Collate):  # texts that differ may then be equal, and no type shows it
            return
        if is_worthwhile and len(joins) == 1 and isinstance(joins[0].this, exp.Table | exp.Subquery):
            self._pairs = list(self._equated(select, joins[0]))

    def _equated(self, select: exp.Expr, join: exp.Join) -> Iterator[tuple[it.NestedField, exp.Expr]]:
        own, source = select.args["from_"].this.alias, join.this.alias.lower()
        fields = [field for field in self._target.table.schema.fields if not types.is_variant(field)]
        where = select.args.get("where")
        for test in pushdown.conjuncts(join.args.get("on") or (where and where.this)):
            sides = (test.left.unnest(), test.right.unnest()) if isinstance(test, exp.EQ) else ()
            for ours, theirs in (sides, sides[::-1]) if sides else ():
                is_sources = isinstance(theirs, exp.Column) and source and theirs.table.lower() == source
                if is_sources and ours.text("table") and (field := pushdown.field_of(ours, own, fields)):
                    yield field, exp.Column(this=theirs.this.copy())

    def apply(self, sandbox: Sandbox, select: exp.Expr) -> None:
        if not self._pairs:
            return
        source = select.args["joins"][0].this
        query = exp.select("*").from_(source.copy())
        query.set("with_", clause.copy() if (clause := select.args.get("with_")) else None)
        try:
            rows = sandbox.keep(_KEPT, query)
        except (duckdb.DataError, duckdb.InvalidInputException):
            return  # it may be in a value that the edit never uses
        if rows is None:
            return
        alias = exp.TableAlias(this=source.args["alias"].this.copy())
        # Not the table itself, whose hidden rowid would clash with a column of the target.
        source.replace(exp.Subquery(this=exp.select("*").from_(_KEPT), alias=alias))
        for field, column in self._pairs:
            self._target.narrowed += _conditions(sandbox, field, column, rows)
        if rows < self._rows:  # DuckDB cannot know how large the target is, and might hash that
            sandbox.join_as_written()


def _conditions(sandbox: Sandbox, field: it.NestedField, column: exp.Expr, rows: int) -> list[Condition]:
    name = column.sql("duckdb", identify=True)
    few = f"SELECT DISTINCT {name} FROM {_KEPT} WHERE {name} IS NOT NULL"
    keys, kind = sandbox.column(few if rows <= _MAX_KEYS else f"SELECT unnest([min({name}), max({name})]) FROM {_KEPT}")
    if types.is_json(kind) or kind.id not in _COMPARABLE.get(type(field.field_type), ()):
        return []
    values: list[Any] = (as_integers(keys) if pa.types.is_temporal(keys.type) else keys).drop_null().to_pylist()
    if rows <= _MAX_KEYS or not values:
        return [Condition(field, "in", tuple(values))]
    return [Condition(field, ">=", (values[0],)), Condition(field, "<=", (values[1],))]
