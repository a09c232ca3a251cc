"""DuckDB's types, sorted into the kinds that Snowflake's rules tell apart."""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple


class Kind(Enum):
    INTEGER = auto()
    DECIMAL = auto()
    FLOAT = auto()
    TEXT = auto()
    BINARY = auto()
    BOOLEAN = auto()
    DATE = auto()
    TIME = auto()
    TIMESTAMP = auto()
    INSTANT = auto()  # TIMESTAMP_LTZ and TIMESTAMP_TZ
    VARIANT = auto()
    LIST = auto()
    STRUCT = auto()
    MAP = auto()
    NULL = auto()
    OTHER = auto()
    UNKNOWN = auto()  # the expression does not bind, and running the query will say why


EXACT = (Kind.INTEGER, Kind.DECIMAL)
NUMBERS = (*EXACT, Kind.FLOAT)
MOMENTS = (Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.INSTANT)
NESTED = (Kind.LIST, Kind.STRUCT, Kind.MAP)
LOOSE = (Kind.TEXT, Kind.VARIANT)  # these convert to whatever an operator needs

_SPELLINGS = {
    Kind.LIST: r".*\]",
    Kind.INTEGER: r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)",
    Kind.DECIMAL: r"DECIMAL\(.*",
    Kind.FLOAT: r"FLOAT|DOUBLE",
    Kind.TEXT: r"VARCHAR",
    Kind.BINARY: r"BLOB",
    Kind.BOOLEAN: r"BOOLEAN",
    Kind.DATE: r"DATE",
    Kind.TIME: r"TIME",
    Kind.INSTANT: r"TIMESTAMP WITH TIME ZONE|TIMESTAMPTZ\w*",
    Kind.TIMESTAMP: r"TIMESTAMP\w*",
    Kind.VARIANT: r"JSON",
    Kind.STRUCT: r"STRUCT\(.*",
    Kind.MAP: r"MAP\(.*",
    Kind.NULL: r'"NULL"',
    Kind.UNKNOWN: r"",
}


class Type(NamedTuple):
    sql: str
    kind: Kind
    precision: int = 0
    scale: int = 0

    @property
    def element(self) -> "Type":
        return named(self.sql.rpartition("[")[0])


@lru_cache(maxsize=1024)
def named(sql: str) -> Type:
    kind = next((kind for kind, pattern in _SPELLINGS.items() if re.fullmatch(pattern, sql, re.DOTALL)), Kind.OTHER)
    return Type(sql, kind, *map(int, re.findall(r"\d+", sql) if kind is Kind.DECIMAL else ()))
