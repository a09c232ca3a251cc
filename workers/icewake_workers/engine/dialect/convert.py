"""Snowflake's conversions from one type to another, whether a cast asks for them or an operator."""

import re
from functools import partial

from sqlglot import exp

from icewake_shared.errors import SqlError
from icewake_shared.syntax.trees import offset_of
from icewake_workers.engine.dialect import moments
from icewake_workers.engine.dialect.kinds import LOOSE, MOMENTS, NESTED, NUMBERS, Kind, named
from icewake_workers.engine.dialect.macros import FAIL, Macro, once
from icewake_workers.engine.dialect.nodes import bare, call, cast, text_of, typed
from icewake_workers.engine.dialect.scope import Scope

_PLAIN_NUMBER = re.compile(r"-?\d{1,19}(\.\d{1,18})?")

UNQUOTED = Macro("unquoted(x)", "json_extract_string(x, '$')", "VARCHAR")
_FLOAT_TEXT = Macro("float_text(x)", r"regexp_replace(regexp_replace(x::VARCHAR, '\.0$', ''), '^-?nan', 'NaN')")
# DuckDB may compute the second half of a COALESCE ahead of time, and so that asks again.
_CHECKED = Macro(
    "checked(attempt, x, what)",
    f"""coalesce(attempt, cast_to_type(CASE WHEN attempt IS NULL
          THEN {FAIL}('''' || left(x, 80) || ''' is not recognized as ' || what) END, attempt))""",
)
# DuckDB would read 1_000, 0x10 and 0b1 as numbers.
_DIGITS = Macro("digits(x)", "regexp_replace(x, '[_xXbB]', '?')")
_TRUTH_AS_DIGIT = Macro("truth_as_digit(x)", "replace(replace(x, 'true', '1'), 'false', '0')", "VARCHAR")
_BOOLEAN = Macro(
    "boolean(x)",
    """CASE WHEN lower(trim(x)) IN ('true', 't', 'yes', 'y', 'on', '1') THEN true
            WHEN lower(trim(x)) IN ('false', 'f', 'no', 'n', 'off', '0') THEN false END""",
    "BOOLEAN",
)
OBJECT = Macro(
    "object(entries, keep_nulls)",
    """to_json(map_from_entries(list_sort(list_filter(
         entries, lambda _e: _e.key IS NOT NULL AND (keep_nulls OR _e.value IS NOT NULL)))))""",
    "JSON",
)
ENTRY = Macro("entry(k, v)", "{'key': k::VARCHAR, 'value': v::JSON}")
_NAMES = {Kind.BOOLEAN: "a boolean", Kind.DATE: "a date", Kind.TIME: "a time", **dict.fromkeys(NUMBERS, "a number")}


def to_text(scope: Scope, node: exp.Expr) -> exp.Expr:
    kind = scope.kind(node)
    if kind is Kind.TEXT:
        return node
    if kind is Kind.VARIANT:
        return UNQUOTED(node)
    if kind in NESTED:
        node = to_variant(scope, node)
    elif kind in (Kind.TIMESTAMP, Kind.INSTANT):
        node = moments.default_text(node, kind)
    elif kind in (Kind.FLOAT, Kind.BINARY):
        node = _FLOAT_TEXT(node) if kind is Kind.FLOAT else call("hex", node)
    return cast(node, "VARCHAR")


def to_variant(scope: Scope, node: exp.Expr) -> exp.Expr:
    """The items of a literal need not have one type, as those of a list must."""
    node = bare(node)
    if isinstance(node, exp.Array) and not any(isinstance(item, exp.Select) for item in node.expressions):
        return typed(call("json_array", *(to_variant(scope, item) for item in node.expressions)), "JSON")
    if isinstance(node, exp.Struct) and all(isinstance(item, exp.PropertyEQ) for item in node.expressions):
        return to_object(scope, [(_key(item.this), item.expression) for item in node.expressions])
    kind = scope.kind(node)
    if kind is Kind.VARIANT:
        return node
    as_text = kind in (Kind.TIMESTAMP, Kind.INSTANT, Kind.BINARY)
    return typed(call("to_json", to_text(scope, node) if as_text else node), "JSON")


def _key(node: exp.Expr) -> exp.Expr:
    return exp.Literal.string(node.name) if isinstance(node, exp.Identifier) else node


def to_object(scope: Scope, pairs: list[tuple[exp.Expr, exp.Expr]], keep_nulls: bool = False) -> exp.Expr:
    entries = [ENTRY(to_text(scope, key), to_variant(scope, value)) for key, value in pairs]
    return OBJECT(call("list_value", *entries or [ENTRY(None, None)]), keep_nulls)


def to_number(scope: Scope, node: exp.Expr, loose_type: str = "DOUBLE") -> exp.Expr:
    """For an operator that needs some number. Text that is written out keeps its digits."""
    if _PLAIN_NUMBER.fullmatch(text := text_of(node) or ""):
        return exp.paren(exp.Literal.number(text), copy=False)
    return convert(scope, node, loose_type) if scope.kind(node) in LOOSE else node


def to_moment(scope: Scope, node: exp.Expr) -> exp.Expr:
    """For a function that needs some date or time."""
    return convert(scope, node, "TIMESTAMP") if scope.kind(node) in (*LOOSE, Kind.NULL) else node


def convert(scope: Scope, node: exp.Expr, type_sql: str, safe: bool = False) -> exp.Expr:
    source, target = scope.kind(node), named(type_sql).kind
    if target in (Kind.TEXT, Kind.VARIANT):
        return (to_text if target is Kind.TEXT else to_variant)(scope, node)
    if source in LOOSE:
        read = partial(_from_text, type_sql, safe, source is Kind.VARIANT)
        return typed(once(read, to_text(scope, node)), type_sql)
    if source is Kind.FLOAT and target is Kind.INTEGER:
        node = call("round", node)  # a bare cast rounds halves to even
    elif source in NUMBERS and target in MOMENTS:
        if target in (Kind.DATE, Kind.TIME):
            raise SqlError(
                "A number is not a date or a time. Use TO_TIMESTAMP, or text and a format.", offset=offset_of(node)
            )
        node = moments.FROM_EPOCH(node, 0)
    elif target is Kind.INSTANT:
        node = moments.instant_of(node)
    elif source is Kind.INSTANT and target is Kind.TIME:
        node = cast(node, "TIMESTAMP")
    return cast(node, type_sql, safe)


def _from_text(type_sql: str, safe: bool, was_variant: bool, text: exp.Expr) -> exp.Expr:
    target, written = named(type_sql).kind, text_of(text) or ""
    if target is Kind.BINARY:
        return typed(exp.Try(this=call("unhex", text)) if safe else call("unhex", text), "BLOB")
    if moments.is_plain(written, target) or (target in NUMBERS and _PLAIN_NUMBER.fullmatch(written)):
        return cast(text, type_sql, safe)
    if target in MOMENTS:
        attempt = moments.parse(text.copy(), target)
    elif target is Kind.BOOLEAN:
        attempt = _BOOLEAN(text.copy())
    else:
        attempt = _DIGITS(_TRUTH_AS_DIGIT(text.copy()) if was_variant else text.copy())
    what = _NAMES.get(target, "a timestamp")
    if target is Kind.DECIMAL:
        what += f" that fits {type_sql.replace('DECIMAL', 'NUMBER')}"
    return checked(cast(attempt, type_sql, safe=True), text, what, type_sql, safe)


def checked(attempt: exp.Expr, text: exp.Expr, what: str, type_sql: str, safe: bool) -> exp.Expr:
    """An attempt gives NULL for text that it cannot read. Unless it is a TRY_, that is an error."""
    return attempt if safe else typed(_CHECKED(attempt, text, what), type_sql)
