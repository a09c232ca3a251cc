"""A result's columns as JSON, spelled as the change feed spells them."""

import itertools

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg import types as it

from icewake_workers.engine.types import sql_name_of
from icewake_workers.feed.as_json import as_json, joined, quoted
from icewake_workers.lake.declared import VARIANT

_EXACT_IN_A_DOUBLE = 2**53
_SIMPLE: dict[str, it.IcebergType] = {
    "boolean": it.BooleanType(),
    "integer": it.LongType(),
    "floating": it.DoubleType(),
    "date": it.DateType(),
    "time": it.TimeType(),
    **dict.fromkeys(("binary", "large_binary", "binary_view", "fixed_size_binary"), it.BinaryType()),
}
_TEXTS = (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def type_names(schema: pa.Schema) -> list[str]:
    return ["INTERVAL" if pa.types.is_interval(field.type) else sql_name_of(_field(field)) for field in schema]


def rows_of(batch: pa.RecordBatch, safe_numbers: bool) -> bytes:
    """An array for each row, with commas between them."""
    own = _for_doubles if safe_numbers else _unusual
    columns = [
        as_json(column, _field(field), own).fill_null("null")
        for column, field in zip(batch.columns, batch.schema, strict=True)
    ]
    parts = itertools.chain.from_iterable((",", column) for column in columns)
    return ",".join(joined("[", *list(parts)[1:], "]").to_pylist()).encode()


def _field(field: pa.Field) -> it.NestedField:
    doc = f"[{VARIANT}]" if isinstance(field.type, pa.JsonType) else None
    return it.NestedField(0, field.name, _iceberg_type(field.type), doc=doc)


def _iceberg_type(kind: pa.DataType) -> it.IcebergType:
    if pa.types.is_dictionary(kind):
        return _iceberg_type(kind.value_type)
    if pa.types.is_struct(kind):
        return it.StructType(*map(_field, kind))
    if pa.types.is_map(kind):
        return it.MapType(0, _iceberg_type(kind.key_type), 0, _iceberg_type(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return it.ListType(0, _iceberg_type(kind.value_type))
    if pa.types.is_decimal(kind):
        return it.DecimalType(kind.precision, kind.scale)
    if pa.types.is_timestamp(kind):
        return it.TimestamptzType() if kind.tz else it.TimestampType()
    if isinstance(kind, pa.UuidType):
        return it.UUIDType()
    return next((found for name, found in _SIMPLE.items() if getattr(pa.types, f"is_{name}")(kind)), it.StringType())


def _unusual(array: pa.Array, field: it.NestedField) -> pa.Array | None:
    if not isinstance(field.field_type, it.StringType) or array.type == pa.large_string():
        return None
    if array.type not in _TEXTS:
        array = pa.array([None if value is None else str(value) for value in array.to_pylist()])
    return as_json(array.cast(pa.large_string()), field)


def _for_doubles(array: pa.Array, field: it.NestedField) -> pa.Array | None:
    if pa.types.is_decimal(array.type):
        return quoted(array.cast(pa.large_string()))
    if pa.types.is_integer(array.type):
        text = array.cast(pa.large_string())
        return pc.if_else(
            pc.less(pc.abs(array.cast(pa.float64(), safe=False)), float(_EXACT_IN_A_DOUBLE)), text, quoted(text)
        )
    return _unusual(array, field)
