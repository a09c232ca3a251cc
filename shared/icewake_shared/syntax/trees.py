"""Handing tokens to sqlglot's parser, and reading names and points out of its trees."""

import re
from typing import cast, get_args

from sqlglot import exp
from sqlglot.errors import ParseError
from sqlglot.tokenizer_core import Token, TokenType

from icewake_shared.errors import LimitError, SqlError, UnsupportedError
from icewake_shared.names import Ident, Name
from icewake_shared.syntax.statements import Point, PointKind
from icewake_shared.syntax.tokens import DIALECT, word

# sqlglot knows only Snowflake's kinds of point, so ours travel under the names of two that we lack.
_DISGUISES = {"SNAPSHOT": "VERSION", "TAG": "STATEMENT"}
_REVEALED = {disguise: kind for kind, disguise in _DISGUISES.items()}
POINT_KINDS: tuple[str, ...] = get_args(PointKind)


def parse_tree(tokens: list[Token], text: str, into: type[exp.Expr] | None = None) -> exp.Expr:
    parser = DIALECT.parser()
    tokens = _disguise_points(tokens)
    try:
        trees = parser.parse_into(into, tokens, text) if into else parser.parse(tokens, text)
    except ParseError as error:
        raise _translate(error, tokens) from None
    except (ValueError, TypeError, AttributeError, IndexError, KeyError):
        # Builders of single functions fail in these ways when given the wrong arguments.
        raise SqlError("Syntax error: a function has the wrong arguments.", offset=tokens[0].start) from None
    if len(trees) != 1 or trees[0] is None:
        raise SqlError("Syntax error.", offset=tokens[0].start)
    return trees[0]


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
        f"Syntax error at '{token.text[:40]}': {description[:1].lower()}{description[1:]}.", offset=token.start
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
