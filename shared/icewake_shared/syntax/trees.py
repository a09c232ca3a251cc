"""Handing tokens to sqlglot's parser, and reading names and points out of its trees."""

import re
from typing import cast, get_args

from sqlglot import exp
from sqlglot.errors import ParseError
from sqlglot.parsers.snowflake import SnowflakeParser
from sqlglot.tokenizer_core import Token, TokenType

from icewake_shared.errors import LimitError, SqlError, UnsupportedError
from icewake_shared.names import Ident, Name
from icewake_shared.syntax.statements import Point, PointKind
from icewake_shared.syntax.tokens import DIALECT, word

# sqlglot knows only Snowflake's kinds of point, so ours travel under the names of two that we lack.
_DISGUISES = {"SNAPSHOT": "VERSION", "TAG": "STATEMENT"}
_REVEALED = {disguise: kind for kind, disguise in _DISGUISES.items()}
POINT_KINDS: tuple[str, ...] = get_args(PointKind)
# The engine translates these itself. They stay plain calls, since sqlglot would guess at their arguments' types.
OWN_FUNCTIONS = frozenset(
    """
    ADD_MONTHS CONVERT_TIMEZONE DATE DATEADD DATEDIFF DATE_TRUNC DAY DAYOFMONTH DAYOFWEEK DAYOFWEEKISO DAYOFYEAR HOUR
    LAST_DAY MINUTE MONTH MONTHS_BETWEEN QUARTER SECOND TIMEADD TIMEDIFF TIMESTAMPADD TIMESTAMPDIFF TIME_SLICE WEEK
    WEEKISO WEEKOFYEAR YEAR YEAROFWEEK YEAROFWEEKISO
    DATEFROMPARTS DATE_FROM_PARTS TIMESTAMPFROMPARTS TIMESTAMPLTZFROMPARTS TIMESTAMPNTZFROMPARTS TIMESTAMPTZFROMPARTS
    TIMESTAMP_FROM_PARTS TIMESTAMP_LTZ_FROM_PARTS TIMESTAMP_NTZ_FROM_PARTS TIMESTAMP_TZ_FROM_PARTS
    TO_CHAR TO_DATE TO_DECIMAL TO_DOUBLE TO_NUMBER TO_NUMERIC TO_TIME TO_TIMESTAMP TO_TIMESTAMP_LTZ TO_TIMESTAMP_NTZ
    TO_TIMESTAMP_TZ TO_VARCHAR TRY_TO_DATE TRY_TO_DECIMAL TRY_TO_DOUBLE TRY_TO_NUMBER TRY_TO_NUMERIC TRY_TO_TIME
    TRY_TO_TIMESTAMP TRY_TO_TIMESTAMP_LTZ TRY_TO_TIMESTAMP_NTZ TRY_TO_TIMESTAMP_TZ
    ARRAYS_OVERLAP ARRAY_APPEND ARRAY_CAT ARRAY_COMPACT ARRAY_CONSTRUCT_COMPACT ARRAY_CONTAINS ARRAY_DISTINCT
    ARRAY_EXCEPT ARRAY_INTERSECTION ARRAY_POSITION ARRAY_PREPEND ARRAY_REMOVE ARRAY_REMOVE_AT ARRAY_REVERSE ARRAY_SLICE
    ARRAY_INSERT ARRAY_SORT ARRAY_TO_STRING TO_ARRAY
    FLATTEN IS_ARRAY IS_NULL_VALUE OBJECT_CONSTRUCT OBJECT_CONSTRUCT_KEEP_NULL OBJECT_INSERT OBJECT_KEYS TYPEOF
    DIV0 DIV0NULL STRIP_NULL_VALUE SPLIT_TO_TABLE STRTOK_SPLIT_TO_TABLE TRUNC TRUNCATE WIDTH_BUCKET
    GET_IGNORE_CASE REGEXP_REPLACE TRY_BASE64_DECODE_STRING TRY_HEX_DECODE_STRING
    """.split()  # noqa: SIM905
)
_OWN = "\0"  # ends such a name while it is parsed
_REREADINGS = 20  # of a statement's tokens; most need less than one
_FREE_REREADS = 20_000


class _Parser(SnowflakeParser):
    """sqlglot tries one reading and then another, so that some nestings double its work with each level."""

    def __init__(self, tokens: list[Token]) -> None:
        super().__init__(dialect=DIALECT)
        self._allowance = _REREADINGS * len(tokens) + _FREE_REREADS
        self._start = tokens[0].start if tokens else 0

    def _retreat(self, index: int) -> None:
        self._allowance -= self._index - index
        if self._allowance < 0:
            raise LimitError(
                "The statement is nested too deeply to be read. Use WITH, and CROSS JOIN for a JOIN with no ON.",
                offset=self._start,
            )
        super()._retreat(index)


def parse_tree(tokens: list[Token], text: str, into: type[exp.Expr] | None = None) -> exp.Expr:
    parser = _Parser(tokens)
    tokens = _disguise_points(tokens)
    calls = _disguise_calls(tokens)
    try:
        trees = parser.parse_into(into, tokens, text) if into else parser.parse(tokens, text)
    except ParseError as error:
        raise _translate(error, tokens) from None
    except (ValueError, TypeError, AttributeError, IndexError, KeyError):
        # Builders of single functions fail in these ways when given the wrong arguments.
        raise SqlError("Syntax error: a function has the wrong arguments.", offset=tokens[0].start) from None
    if len(trees) != 1 or trees[0] is None:
        raise SqlError("Syntax error.", offset=tokens[0].start)
    for node in trees[0].find_all(exp.Anonymous, exp.Identifier, exp.Var) if calls else ():
        if isinstance(node.this, str) and node.this.removesuffix(_OWN).upper() in calls:
            node.set("this", node.this.removesuffix(_OWN))
    return trees[0]


def _disguise_calls(tokens: list[Token]) -> set[str]:
    """In place. Returns the names that it found."""
    found = set()
    for index, token in enumerate(tokens[:-1]):
        if tokens[index + 1].token_type is TokenType.L_PAREN and (name := word(token)) in OWN_FUNCTIONS:
            found.add(name)
            tokens[index] = Token(TokenType.VAR, token.text + _OWN, token.line, token.col, token.start, token.end)
    return found


def _disguise_points(tokens: list[Token]) -> list[Token]:
    result = list(tokens)
    for index in range(3, len(tokens)):
        if tokens[index].token_type is not TokenType.FARROW:
            continue
        opener, bracket, kind = tokens[index - 3 : index]
        if word(opener) in ("AT", "BEFORE", "END") and word(bracket) == "(":
            if word(kind) not in POINT_KINDS:
                raise unknown_point(kind)
            text = _DISGUISES.get(word(kind), kind.text)
            result[index - 1] = Token(TokenType.VAR, text, kind.line, kind.col, kind.start, kind.end)
    return result


def unknown_point(kind: Token) -> UnsupportedError:
    return UnsupportedError(
        f"{kind.text} is not supported as a point in time. Use {', '.join(POINT_KINDS)}.", offset=kind.start
    )


def _translate(error: ParseError, tokens: list[Token]) -> SqlError:
    detail = error.errors[0] if error.errors else {}
    description = str(detail.get("description", ""))
    if "recursion" in description:
        return LimitError("The statement is nested too deeply. Use WITH, or split it.", offset=tokens[0].start)
    place = (detail.get("line"), detail.get("col"))
    token = next((token for token in tokens if (token.line, token.col) == place), tokens[-1])
    if description.startswith("Required keyword"):
        description = "something is missing here"
    elif description.startswith("Invalid expression"):
        description = "it was not expected here"
    description = re.sub(r",? (but )?got <.*|\x1b\[\d+m", "", description, flags=re.DOTALL).rstrip(".")
    return SqlError(
        f"Syntax error at '{token.text[:40].removesuffix(_OWN)}': {description[:1].lower()}{description[1:]}.",
        offset=token.start,
    )


def offset_of(node: exp.Expr) -> int | None:
    return min((part.meta["start"] for part in node.walk() if "start" in part.meta), default=None)


def ident_of(node: exp.Expr) -> Ident:
    if not isinstance(node, exp.Identifier):
        raise SqlError(f"Expected a name, and found {node.sql(DIALECT)}.", offset=offset_of(node))
    return Ident(node.name, node.quoted, offset_of(node))


def name_of(table: exp.Table) -> Name:
    return Name(tuple(ident_of(part) for part in table.parts))


def point_of(node: exp.HistoricalData) -> Point:
    kind = _REVEALED.get(node.args["kind"], node.args["kind"])
    return Point(cast(PointKind, kind), node.expression, before=node.this == "BEFORE")
