"""Binding `?` parameters. A value becomes tokens, never text, so it cannot change a statement's structure."""

import datetime as dt
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from numbers import Integral, Real

from sqlglot.tokenizer_core import Token, TokenType

from icewake_shared.errors import LimitError, SqlError
from icewake_shared.syntax.tokens import MAX_NESTING, tokenize, word

_Piece = tuple[TokenType, str]
_MAX_DIGITS = 38


def bind(tokens: list[Token], values: Sequence[object]) -> list[Token]:
    if isinstance(values, str | bytes) or not isinstance(values, Sequence):
        raise SqlError("Parameters must be a list with one value for each ? in the SQL.")
    marks = [token for token in tokens if _is_mark(token)]
    if len(marks) != len(values):
        raise SqlError(
            f"The SQL has {len(marks)} ? parameter(s), and {len(values)} value(s) were given.",
            offset=marks[len(values)].start if len(marks) > len(values) else None,
        )
    remaining = iter(values)
    bound: list[Token] = []
    for token in tokens:
        if _is_mark(token):
            pieces = [*_spell(next(remaining), 0), *_syntax(token.text[1:])]
            bound += [Token(kind, text, token.line, token.col, token.start, token.end) for kind, text in pieces]
        else:
            bound.append(token)
    return bound


def bind_arguments(tokens: list[Token], arguments: Mapping[str, tuple[str | None, str]]) -> list[Token]:
    """Replace each `:name` by its value. A colon that touches a value starts a path, as in v:a."""
    by_name = {name.lower(): value for name, value in arguments.items()}
    bound: list[Token] = []
    for token in tokens:
        colon, before = (bound[-1], bound[-2]) if len(bound) > 1 else (token, token)
        touches = before.end + 1 == colon.start and (word(before) in ("", ")", "]") or word(before)[-1:].isalnum())
        if word(colon) != ":" or touches or colon.end + 1 != token.start or word(token).lower() not in by_name:
            bound.append(token)
            continue
        pieces = _spell_argument(*by_name[word(token).lower()], as_literal=word(before) == "SNAPSHOT")
        bound[-1:] = [Token(kind, text, token.line, token.col, colon.start, token.end) for kind, text in pieces]
    return bound


def travels_as_json(type_name: str) -> bool:
    return type_name.startswith(("VARIANT", "OBJECT", "ARRAY", "MAP"))


def _spell_argument(text: str | None, type_name: str, as_literal: bool) -> list[_Piece]:
    """Our own statements take only literals, for text and for snapshot ids."""
    if text is None:
        return _syntax(f"CAST(NULL AS {type_name})")
    if type_name.startswith(("VARCHAR", "CHAR", "TEXT")):
        return [(TokenType.STRING, text)]
    if as_literal and text.isdecimal():
        return [(TokenType.NUMBER, text)]
    if travels_as_json(type_name):
        return [*_syntax("CAST(PARSE_JSON("), (TokenType.STRING, text), *_syntax(f") AS {type_name})")]
    return _cast(text, type_name)


def _is_mark(token: Token) -> bool:
    # The tokenizer reads `?::` as one token.
    return token.token_type in (TokenType.PLACEHOLDER, TokenType.QDCOLON)


def _syntax(text: str) -> list[_Piece]:
    return list(_pieces_of(text))


@lru_cache(256)
def _pieces_of(text: str) -> tuple[_Piece, ...]:
    return tuple((token.token_type, token.text) for token in tokenize(text))


def _cast(text: str, type_name: str) -> list[_Piece]:
    return [*_syntax("CAST("), (TokenType.STRING, text), *_syntax(f"AS {type_name})")]


def _spell(value: object, depth: int) -> list[_Piece]:
    if depth > MAX_NESTING // 4:
        raise LimitError(f"A parameter may nest {MAX_NESTING // 4} deep at most.")
    match value:
        case None:
            return _syntax("NULL")
        case bool():
            return _syntax(str(value))
        case str():
            if not value.isascii() and value.encode(errors="ignore").decode() != value:
                raise SqlError("A parameter holds a character that is not valid Unicode.")
            return [(TokenType.STRING, value)]
        case Integral():
            return _number(Decimal(int(value)))
        case Decimal() if value.is_finite():
            return _number(value)
        case Decimal():
            return _cast("NaN" if value.is_nan() else str(value), "DOUBLE")
        case Real():
            return _cast(repr(float(value)), "DOUBLE")
        case bytes() | bytearray():
            return [(TokenType.HEX_STRING, value.hex())]
        case dt.datetime():
            return _cast(value.isoformat(" "), "TIMESTAMP_TZ" if value.tzinfo else "TIMESTAMP_NTZ")
        case dt.date():
            return _cast(value.isoformat(), "DATE")
        case dt.time():
            return _cast(value.isoformat(), "TIME")
        case uuid.UUID():
            return _cast(str(value), "UUID")
        case Mapping():
            pairs = ([*_spell(str(key), 0), *_syntax(":"), *_spell(item, depth + 1)] for key, item in value.items())
            return [*_syntax("{"), *_joined(pairs), *_syntax("}")]
        case list() | tuple():
            return [*_syntax("["), *_joined(_spell(item, depth + 1) for item in value), *_syntax("]")]
    raise SqlError(f"A parameter of type {type(value).__name__} cannot be bound. Pass text, a number or a date.")


def _number(value: Decimal) -> list[_Piece]:
    if abs(value.adjusted()) >= _MAX_DIGITS:
        raise LimitError(f"An exact number may have {_MAX_DIGITS} digits at most. Pass a float.")
    digits = [(TokenType.NUMBER, format(value.copy_abs(), "f"))]
    return digits if value >= 0 else [*_syntax("(-"), *digits, *_syntax(")")]


def _joined(items: Iterable[list[_Piece]]) -> Iterator[_Piece]:
    for index, item in enumerate(items):
        if index:
            yield TokenType.COMMA, ","
        yield from item
