"""Making computed values fit their columns, or saying which column they do not fit."""

from collections.abc import Sequence
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg import types as it
from pyiceberg.types import IcebergType, NestedField

from icewake_shared.errors import DataError
from icewake_shared.names import TableName, display
from icewake_workers.engine import types
from icewake_workers.engine.dialect.units import MICROSECONDS
from icewake_workers.engine.failures import reason_of
from icewake_workers.engine.sandbox import Sandbox
from icewake_workers.lake.arrow import arrow_schema, arrow_type, as_integers, constant, rebuild, to_mask, unnest


class MisfitError(DataError):
    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class _Reason(Exception):
    """The message is a clause that says why."""


class Fitter:
    def __init__(self, sandbox: Sandbox, table: TableName, fields: Sequence[NestedField]) -> None:
        self._sandbox = sandbox
        self._table = table
        self._fields = fields
        self.schema = arrow_schema(fields)

    def rows(self, places: Sequence[int], arrays: Sequence[pa.Array], duck_types: Sequence[Any]) -> pa.RecordBatch:
        """Whole rows, from the values of the columns at some places. The other columns get their defaults."""
        given = {place: self.column(place, *pair) for place, *pair in zip(places, arrays, duck_types, strict=True)}
        columns = [
            given[place] if place in given else self.column(place, self.default(place, len(arrays[0])), None)
            for place in range(len(self._fields))
        ]
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def default(self, place: int, rows: int) -> pa.Array:
        return constant(self._fields[place].write_default, self.schema.field(place).type, rows)

    def column(self, place: int, array: pa.Array, duck_type: Any) -> pa.Array:
        field = self._fields[place]
        try:
            fitted = self._convert(array, field, types.is_json(duck_type))
            _check_required(fitted, field, field.name)
            if (limit := types.max_length(field)) and (longest := pc.max(pc.utf8_length(fitted)).as_py() or 0) > limit:
                raise _Reason(f"it has {longest} characters")
        except (_Reason, duckdb.Error, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            reason = reason_of(error).replace(" when casting from source column value", "")
            raise MisfitError(
                f"A value does not fit column {display(field.name)} ({types.sql_name_of(field)}) of {self._table}: "
                f"{reason}. Nothing was written.",
                reason,
            ) from None
        return fitted

    def _convert(self, array: pa.Array, field: NestedField, is_json: bool) -> pa.Array:
        kind, target = field.field_type, arrow_type(field.field_type)
        if array.null_count == len(array):
            return pa.nulls(len(array), target)
        if types.is_variant(field):
            return array if is_json else self._as_json(array)
        if array.type == target and not is_json:
            return array
        if pa.types.is_integer(array.type) and pa.types.is_integer(target):
            return array.cast(target)
        _check_struct_fields(array.type, kind)
        rounded = pa.types.is_floating(array.type) and pa.types.is_integer(target)

        def cast(value: Any, connection: duckdb.DuckDBPyConnection) -> Any:
            if is_json:
                value = duckdb.FunctionExpression("json_extract_string", value, duckdb.ConstantExpression("$"))
                value = value if kind.is_primitive else value.cast(connection.sqltype("JSON"))
            if pa.types.is_large_string(array.type) and isinstance(kind, it.BinaryType | it.FixedType):
                value = duckdb.FunctionExpression("unhex", value)
            # A bare cast rounds halves to even, and Snowflake away from zero.
            value = duckdb.FunctionExpression("round", value) if rounded else value
            return value.cast(types.to_duckdb(kind, connection))

        return _canonical(self._sandbox.apply(array, cast), target)

    def _as_json(self, array: pa.Array) -> pa.Array:
        is_text = pa.types.is_large_string(array.type)
        return self._sandbox.apply(
            array, lambda value, _: duckdb.FunctionExpression("json" if is_text else "to_json", value)
        )


def _check_struct_fields(given: pa.DataType, kind: IcebergType) -> None:
    """DuckDB's cast would drop, in silence, a field that the column lacks."""
    if pa.types.is_struct(given) and isinstance(kind, it.StructType):
        known = {field.name.lower(): field.field_type for field in kind.fields}
        for child in given:
            if child.name.lower() not in known:
                raise _Reason(f"the column has no field {child.name}")
            _check_struct_fields(child.type, known[child.name.lower()])
    elif pa.types.is_map(given) and isinstance(kind, it.MapType):
        _check_struct_fields(given.item_type, kind.value_type)
    elif pa.types.is_large_list(given) and isinstance(kind, it.ListType):
        _check_struct_fields(given.value_type, kind.element_type)


def _canonical(array: pa.Array, target: pa.DataType) -> pa.Array:
    """DuckDB's Arrow form of a type, turned into ours."""
    if pa.types.is_nested(target):
        return rebuild(array, target, lambda child, field: _canonical(child, field.type))
    if target == pa.uuid():
        raw = [None if text is None else bytes.fromhex(text.replace("-", "")) for text in array.to_pylist()]
        return pa.ExtensionArray.from_storage(target, pa.array(raw, target.storage_type))
    if pa.types.is_temporal(target):
        _check_on_the_calendar(array)
    return array.cast(target)


def _check_on_the_calendar(moments: pa.Array) -> None:
    """DuckDB reads '24:00:00' and 'infinity' as values that Iceberg's types do not have."""
    furthest = pc.max(pc.abs(as_integers(moments))).as_py() or 0
    if pa.types.is_time(moments.type) and furthest >= MICROSECONDS["day"]:
        raise _Reason("a time must be before 24:00:00")
    if furthest == 2 ** (moments.type.bit_width - 1) - 1:
        raise _Reason("it is infinite")


def _check_required(array: pa.Array, field: NestedField, path: str) -> None:
    if field.required and array.null_count:
        raise _Reason(f"it is NULL, and {path} is NOT NULL")
    kind = field.field_type
    if isinstance(kind, it.StructType):
        present = array.filter(to_mask(array.is_valid())) if array.null_count else array
        children = zip(present.flatten(), kind.fields, strict=True)
    elif isinstance(kind, it.ListType):
        children = zip([unnest(array)[1]], [kind.element_field], strict=True)
    elif isinstance(kind, it.MapType):
        children = zip(unnest(array)[1].flatten(), [kind.key_field, kind.value_field], strict=True)
    else:
        return
    for child, child_field in children:
        _check_required(child, child_field, f"{path}.{child_field.name}")
