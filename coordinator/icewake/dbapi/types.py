"""Type objects, constructors, and the description of a column."""

import datetime as dt
from typing import NamedTuple

import pyarrow as pa

Date = dt.date
Time = dt.time
Timestamp = dt.datetime
Binary = bytes


def TimestampFromTicks(ticks: float) -> dt.datetime:
    """In UTC, like every time without a zone in Icewake."""
    return dt.datetime.fromtimestamp(ticks, dt.UTC).replace(tzinfo=None)


def DateFromTicks(ticks: float) -> dt.date:
    return TimestampFromTicks(ticks).date()


def TimeFromTicks(ticks: float) -> dt.time:
    return TimestampFromTicks(ticks).time()


class TypeObject:
    """Equal to each type code of its family."""

    def __init__(self, *codes: str) -> None:
        self._codes = codes

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, str) and other in self._codes)

    def __hash__(self) -> int:
        return hash(self._codes)

    def __repr__(self) -> str:
        return f"<TypeObject: {', '.join(self._codes)}>"


STRING = TypeObject("VARCHAR", "UUID")
BINARY = TypeObject("BINARY")
NUMBER = TypeObject("BIGINT", "NUMBER", "DOUBLE")
DATETIME = TypeObject("DATE", "TIME", "TIMESTAMP_NTZ", "TIMESTAMP_TZ")
ROWID = TypeObject()  # METADATA$ROW_ID is text

_CODES = {
    "NUMBER": (pa.types.is_decimal, pa.types.is_uint64),
    "BIGINT": (pa.types.is_integer,),
    "DOUBLE": (pa.types.is_floating,),
    "BOOLEAN": (pa.types.is_boolean,),
    "BINARY": (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view, pa.types.is_fixed_size_binary),
    "DATE": (pa.types.is_date,),
    "TIME": (pa.types.is_time,),
    "TIMESTAMP_TZ": (lambda kind: pa.types.is_timestamp(kind) and kind.tz,),
    "TIMESTAMP_NTZ": (pa.types.is_timestamp,),
    "INTERVAL": (pa.types.is_interval,),
    "UUID": (lambda kind: kind == pa.uuid(),),
    "OBJECT": (pa.types.is_struct,),
    "MAP": (pa.types.is_map,),
    "ARRAY": (pa.types.is_nested,),
}


class Column(NamedTuple):
    name: str
    type_code: str
    display_size: None
    internal_size: None
    precision: int | None
    scale: int | None
    null_ok: bool


def describe(field: pa.Field) -> Column:
    kind = field.type
    code = next((code for code, tests in _CODES.items() if any(test(kind) for test in tests)), "VARCHAR")
    precision, scale = (kind.precision, kind.scale) if pa.types.is_decimal(kind) else (None, None)
    return Column(field.name, code, None, None, precision, scale, field.nullable)
