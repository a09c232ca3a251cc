"""A column of each Iceberg type that Spark has, with awkward values as Spark SQL."""

import pyarrow as pa
from pyiceberg import types as it
from pyiceberg.schema import Schema


def _point(first_id):
    return it.StructType(
        it.NestedField(first_id, "x", it.IntegerType()), it.NestedField(first_id + 1, "y", it.StringType())
    )


_NULL_POINT = "named_struct('x', NULL, 'y', NULL)"
_A_POINT = "named_struct('x', 1, 'y', 'one')"
_FLOATS = ["'NaN'", "'-Infinity'", "'-0.0'", "'0.1'", "'3.0e38'"]
_DAYS = ["0001-01-03", "1969-12-31", "1970-01-01", "2024-02-29", "9999-12-30"]
_CLOCK = ["00:00:00", "22:59:59.999999", "00:00:00", "12:34:56.000001", "23:59:59.999999"]
_MOMENTS = [f"'{day} {time}'" for day, time in zip(_DAYS, _CLOCK, strict=True)]
_UUIDS = [f"'{digit * 8}-{digit * 4}-4{digit * 3}-8{digit * 3}-{digit * 12}'" for digit in "0178f"]

# By column: its Iceberg type, its Spark type, and five values.
PRIMITIVES = {
    "flag": (it.BooleanType(), "BOOLEAN", ["true", "false", "true", "false", "true"]),
    "small": (it.IntegerType(), "INT", ["-2147483000", "-1", "0", "17", "2147483647"]),
    "big": (it.LongType(), "BIGINT", ["-9223372036854775000", "-1", "0", "17", "9223372036854775807"]),
    "single": (it.FloatType(), "FLOAT", _FLOATS),
    "twice": (it.DoubleType(), "DOUBLE", _FLOATS),
    # Parquet stores these three in 32 bits, in 64 bits and as bytes.
    "cents": (it.DecimalType(9, 2), "DECIMAL(9, 2)", ["-999999.99", "-0.01", "0", "1.28", "9999999.99"]),
    "micros": (it.DecimalType(18, 6), "DECIMAL(18, 6)", ["-1.5", "-0.000128", "0", "0.000255", "999999999999.999999"]),
    "huge": (it.DecimalType(38, 10), "DECIMAL(38, 10)", [f"-{'9' * 27}", "-1", "0", "0.0000000001", "9" * 28]),
    "born": (it.DateType(), "DATE", [f"'{day}'" for day in _DAYS]),
    "wall": (it.TimestampType(), "TIMESTAMP_NTZ", _MOMENTS),
    "instant": (it.TimestamptzType(), "TIMESTAMP", _MOMENTS),
    "words": (it.StringType(), "STRING", ["''", "'a b/c=d%2F'", "'null'", f"'{'å' * 20}'", f"'{'🧊' * 20}'"]),
    "guid": (it.UUIDType(), "STRING", _UUIDS),
    "code": (it.FixedType(2), "BINARY", ["X'0000'", "X'0001'", "X'7f00'", "X'8000'", "X'ffff'"]),
    "bytes": (it.BinaryType(), "BINARY", ["X''", "X'00'", "X'7f8081'", f"X'{'80' * 20}'", f"X'{'ff' * 20}'"]),
}
NESTED = {
    "point": (_point(110), "STRUCT<x: INT, y: STRING>", [_A_POINT, _NULL_POINT, "NULL", _A_POINT, _NULL_POINT]),
    "numbers": (
        it.ListType(103, it.LongType(), element_required=False),
        "ARRAY<BIGINT>",
        ["array()", "array(NULL)", "NULL", "array(1, NULL, 1)", "array(2)"],
    ),
    "points": (
        it.ListType(104, _point(120), element_required=False),
        "ARRAY<STRUCT<x: INT, y: STRING>>",
        ["array()", "array(NULL)", "NULL", f"array({_NULL_POINT})", f"array({_A_POINT}, NULL)"],
    ),
    "places": (
        it.MapType(105, it.StringType(), 106, _point(130), value_required=False),
        "MAP<STRING, STRUCT<x: INT, y: STRING>>",
        ["map()", "map('a', NULL)", "NULL", f"map('', {_NULL_POINT})", f"map('b', {_A_POINT}, 'a', NULL)"],
    ),
    "grid": (
        it.MapType(107, it.IntegerType(), 108, it.ListType(109, it.DoubleType(), False), value_required=False),
        "MAP<INT, ARRAY<DOUBLE>>",
        ["map()", "map(1, NULL)", "NULL", "map(1, array())", "map(2, array(double('NaN'), NULL))"],
    ),
}
COLUMNS = PRIMITIVES | NESTED
ROWS = 6


def value_sql(column, row):
    """The last row is all NULL."""
    _, spark_type, values = COLUMNS[column]
    return f"CAST({[*values, 'NULL'][row]} AS {spark_type})"


def rows_sql(columns=COLUMNS):
    rows = (", ".join([f"{row}L", *(value_sql(column, row) for column in columns)]) for row in range(ROWS))
    return f"VALUES {', '.join(f'({row})' for row in rows)}"


def create(catalog, name, columns=COLUMNS, **properties):
    """Through pyiceberg, as neither SQL dialect can spell every type."""
    fields = [("id", it.LongType()), *((column, COLUMNS[column][0]) for column in columns)]
    schema = Schema(*(it.NestedField(number, *field) for number, field in enumerate(fields, 1)))
    return catalog.create_table(f"public.{name}", schema, properties=properties)


def as_spark_shows(rows):
    """Spark has no UUID type, and shows one as text."""
    texts = pa.array([value and str(value) for value in rows["guid"].to_pylist()], pa.string())
    return rows.set_column(rows.column_names.index("guid"), "guid", texts)
