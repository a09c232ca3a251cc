"""Text functions that sqlglot would give another meaning, or none."""

from sqlglot import exp

from icewake_shared.errors import SqlError
from icewake_shared.syntax.trees import offset_of
from icewake_workers.engine.dialect.convert import convert, to_text
from icewake_workers.engine.dialect.kinds import Kind
from icewake_workers.engine.dialect.macros import Macro
from icewake_workers.engine.dialect.nodes import call, constant, whole_number
from icewake_workers.engine.dialect.rules import Rules
from icewake_workers.engine.dialect.scope import Scope

RULES = Rules()

_FROM_POSITION = Macro("from_position(x, position, tail)", "left(x, position - 1) || tail", "VARCHAR")
# The text is cut at its matches, and put together again with one of them replaced.
_REPLACE_NTH = Macro(
    "replace_nth(x, pattern, replacement, n)",
    """list_transform([regexp_extract_all(x, pattern)], lambda _m: array_to_string(list_transform(
         regexp_split_to_array(x, pattern), lambda _p, _i: _p || coalesce(
           CASE WHEN _i = n THEN regexp_replace(_m[_i], pattern, replacement) ELSE _m[_i] END, '')), ''))[1]""",
)
_TRIMMED = Macro("trimmed(x)", r"regexp_replace(x::VARCHAR, '\.0+$|(\.\d*?)0+$', '\1')")
_HASH = Macro("hash(x)", "(md5_number_lower(x::VARCHAR)::HUGEINT - 9223372036854775808)::BIGINT", "BIGINT")
_DECODED = Macro("decoded(x)", "list_transform([x], lambda _t: TRY(decode(from_base64(_t))))[1]")
_UNHEXED = Macro("unhexed(x)", "list_transform([x], lambda _t: TRY(decode(unhex(_t))))[1]")


@RULES.function("REGEXP_REPLACE")
def _regexp_replace(
    scope: Scope,
    subject: exp.Expr,
    pattern: exp.Expr,
    replacement: exp.Expr | None = None,
    position: exp.Expr | None = None,
    occurrence: exp.Expr | None = None,
    parameters: exp.Expr | None = None,
) -> exp.Expr:
    subject, pattern = to_text(scope, subject), _with_flags(to_text(scope, pattern), parameters)
    new = to_text(scope, replacement) if replacement else ""
    start = convert(scope, position, "BIGINT") if position else None
    tail = call("substr", subject.copy(), start.copy()) if start else subject
    nth = whole_number(occurrence, "The occurrence") if occurrence else 0
    if nth > 1:
        replaced = _REPLACE_NTH(tail, pattern, new, nth)
    else:
        replaced = call("regexp_replace", tail, pattern, new, "" if nth else "g")
    return _FROM_POSITION(subject, start, replaced) if start else replaced


def _with_flags(pattern: exp.Expr, parameters: exp.Expr | None) -> exp.Expr:
    letters = constant(parameters, "The parameters of a regular expression") if parameters else ""
    if parameters and set(letters) - set("cimes"):
        raise SqlError("The parameters of a regular expression are c, i, m, e and s.", offset=offset_of(parameters))
    flags = "i" * (letters.rfind("i") > letters.rfind("c")) + "m" * ("m" in letters) + "s" * ("s" in letters)
    return exp.DPipe(this=exp.Literal.string(f"(?{flags})"), expression=exp.paren(pattern)) if flags else pattern


@RULES.function("TRY_BASE64_DECODE_STRING")
def _try_base64(scope: Scope, text: exp.Expr) -> exp.Expr:
    return _DECODED(to_text(scope, text))


@RULES.function("TRY_HEX_DECODE_STRING")
def _try_hex(scope: Scope, text: exp.Expr) -> exp.Expr:
    return _UNHEXED(to_text(scope, text))


@RULES.on(exp.ByteLength)
def _octet_length(scope: Scope, node: exp.ByteLength) -> exp.Expr:
    return call("octet_length" if scope.kind(node.this) is Kind.BINARY else "strlen", node.this)


@RULES.function("HASH")
def _hash(scope: Scope, first: exp.Expr, *more: exp.Expr) -> exp.Expr:
    """DuckDB's own has no sign, so it overflows an INT, and may change from one release to the next."""
    values = [it for given in (first, *more) for it in (scope.star(given) if given.is_star else [given])]
    texts = [_TRIMMED(it) if scope.kind(it) is Kind.DECIMAL else to_text(scope, it) for it in values]
    return _HASH(call("json_array", *texts))
