"""Where sqlglot's translation to DuckDB would give another answer than Snowflake: tree to tree, in order."""

from collections.abc import Callable

from sqlglot import exp

from icewake_shared.errors import UnsupportedError
from icewake_shared.syntax.tokens import DIALECT
from icewake_shared.syntax.trees import offset_of
from icewake_workers.delta.columns import METADATA_FIELDS
from icewake_workers.engine import types

_T = exp.DType
_WIDER = {
    **dict.fromkeys((_T.TINYINT, _T.SMALLINT, _T.INT), _T.BIGINT),
    _T.FLOAT: _T.DOUBLE,
    _T.OBJECT: _T.STRUCT,
}
_METADATA_NAMES = {field.name for field in METADATA_FIELDS}
# These tell of the machine, or act on it.
_DENIED_FUNCTIONS = {"current_setting", "getenv", "getvariable", "sleep_ms", "write_log", "current_query"}


def refuse_outside_reach(tree: exp.Expr) -> None:
    for node in tree.find_all(exp.Anonymous, exp.Lock, exp.Placeholder, exp.Parameter):
        name = node.name.lower() if isinstance(node, exp.Anonymous) else None
        if name is None or name in _DENIED_FUNCTIONS or name.startswith("system$"):
            what = name.upper() if name else node.sql(DIALECT).strip() or node.key.upper()
            raise UnsupportedError(f"{what} is not supported.", offset=offset_of(node))


def fold_names(tree: exp.Expr) -> None:
    for identifier in tree.find_all(exp.Identifier):
        if not identifier.quoted:
            upper = identifier.name.upper()
            identifier.set("this", upper if upper in _METADATA_NAMES else identifier.name.lower())


def name_values_columns(tree: exp.Expr) -> None:
    for number, values in enumerate(list(tree.find_all(exp.Values))):
        alias = values.args.get("alias")
        if values.expressions and not (alias and alias.columns):
            names = [exp.to_identifier(f"column{n + 1}") for n in range(len(values.expressions[0].expressions) or 1)]
            values.set(
                "alias",
                exp.TableAlias(this=alias.this if alias else exp.to_identifier(f"values{number}"), columns=names),
            )


def widen_types(tree: exp.Expr) -> None:
    for data_type in list(tree.find_all(exp.DataType)):
        if types.is_untyped(data_type):
            data_type.set("this", _T.JSON)
            data_type.set("nested", False)
        elif data_type.this in _WIDER:
            data_type.set("this", _WIDER[data_type.this])
        elif data_type.is_type("timestamp", "timestampntz", "timestamptz", "timestampltz", "time"):
            data_type.set("expressions", None)  # Iceberg keeps microseconds, whatever the precision


def widen_literal_arithmetic(tree: exp.Expr) -> None:
    """DuckDB computes with small literals in 32 bits."""
    for node in reversed(list(tree.find_all(exp.Add, exp.Sub, exp.Mul))):
        left, right = node.left.unnest(), node.right.unnest()
        if left.is_int and right.is_int:
            a, b = left.to_py(), right.to_py()
            value = a * b if isinstance(node, exp.Mul) else a + b if isinstance(node, exp.Add) else a - b
            if len(str(value)) <= 38:
                node.replace(exp.paren(exp.Literal.number(value), copy=False))


def unquote_json_scalars(tree: exp.Expr) -> None:
    """`v:a::string` is the text itself, without JSON's quotes."""
    for cast in list(tree.find_all(exp.Cast)):
        inner = cast.this.unnest()
        if cast.to.is_type(*exp.DataType.TEXT_TYPES) and isinstance(inner, exp.JSONExtract | exp.ParseJSON):
            cast.set("this", exp.Anonymous(this="json_extract_string", expressions=[inner, exp.Literal.string("$")]))


def variants_are_json(tree: exp.Expr) -> None:
    for node in reversed(list(tree.find_all(exp.Cast, exp.ToVariant))):
        if not isinstance(node, exp.Cast) or node.to.is_type("json"):
            node.replace(exp.Anonymous(this="to_json", expressions=[node.this]))


REWRITES: tuple[Callable[[exp.Expr], None], ...] = (
    refuse_outside_reach,
    fold_names,
    name_values_columns,
    widen_types,
    widen_literal_arithmetic,
    variants_are_json,
    unquote_json_scalars,
)
