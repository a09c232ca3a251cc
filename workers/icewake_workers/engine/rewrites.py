"""Where sqlglot's translation to DuckDB would give another answer than Snowflake: tree to tree, in order."""

from collections.abc import Callable, Sequence

from pyiceberg.types import IntegerType, NestedField
from sqlglot import exp

from icewake_shared.errors import UnsupportedError
from icewake_shared.syntax.tokens import DIALECT
from icewake_shared.syntax.trees import offset_of
from icewake_workers.delta.columns import METADATA_FIELDS
from icewake_workers.engine import macros, types, variants

_T = exp.DType
_WIDER = {
    **dict.fromkeys((_T.TINYINT, _T.SMALLINT, _T.INT), _T.BIGINT),
    _T.FLOAT: _T.DOUBLE,
    _T.OBJECT: _T.STRUCT,
}
_METADATA_NAMES = {field.name for field in METADATA_FIELDS}
# These tell of the machine, or act on it.
_DENIED_FUNCTIONS = {"current_setting", "getenv", "getvariable", "sleep_ms", "write_log", "current_query"}
_REFUSED = (
    *(exp.Lock, exp.Placeholder, exp.Parameter, exp.Sort, exp.Distribute, exp.Cluster, exp.WithTableHint),
    *(exp.CurrentUser, exp.CurrentRole, exp.Explode),
)


def refuse_what_would_be_ignored(tree: exp.Expr) -> None:
    """And what would tell of the machine, or of DuckDB."""
    for node in tree.find_all(exp.Anonymous, exp.LimitOptions, *_REFUSED):
        name = node.name.lower() if isinstance(node, exp.Anonymous) else ""
        if name in _DENIED_FUNCTIONS or name.startswith(("system$", "to_timestamp_")):
            raise UnsupportedError(f"{name.upper()} is not supported.", offset=offset_of(node))
        if isinstance(node, _REFUSED) or node.args.get("percent") or node.args.get("with_ties"):
            what = "FLATTEN" if isinstance(node, exp.Explode) else node.sql(DIALECT).strip() or node.key.upper()
            raise UnsupportedError(f"{what[:80]} is not supported.", offset=offset_of(node))


def fold_names(tree: exp.Expr) -> None:
    for identifier in tree.find_all(exp.Identifier):
        is_key = isinstance(identifier.parent, exp.PropertyEQ) and identifier.arg_key == "this"
        if not identifier.quoted and not is_key:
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


def follow_snowflakes_casts(tree: exp.Expr) -> None:
    """Text comes out of a VARIANT unquoted and must fit its length, halves round outwards, and binary text is hex."""
    for node in reversed(list(tree.find_all(exp.Cast, exp.ToBinary))):
        if not isinstance(node, exp.Cast):
            node.type = exp.DataType.build("binary")  # without it, sqlglot gives a string of binary digits
        elif node.to.is_type(*exp.DataType.TEXT_TYPES):
            text, sizes = macros.call("as_text", node.this), node.to.expressions
            limit = "at_most_or_null" if isinstance(node, exp.TryCast) else "at_most"
            node.replace(
                macros.call(limit, text, exp.Literal.number(sizes[0].name))
                if sizes and sizes[0].name.isdecimal()
                else text
            )
        elif type(node) is exp.Cast and node.to.is_type("binary", "varbinary"):
            node.replace(macros.call("as_binary", node.this))
        elif type(node) is exp.Cast and node.to.is_type("bigint") and not isinstance(node.this, exp.Literal):
            node.replace(macros.call("as_integer", node.this))


def count_elements_from_zero(tree: exp.Expr) -> None:
    for node in reversed(list(tree.find_all(exp.Bracket, exp.GetExtract, exp.ArraySize))):
        if isinstance(node, exp.ArraySize):
            node.replace(macros.call("size", node.this))
            continue
        (index, *more) = node.expressions or [node.expression]
        if not more and not index.is_string and not isinstance(index, exp.Slice):
            position = macros.call("subscript", node.this.copy(), index)
            node.replace(exp.Bracket(this=exp.paren(node.this, copy=False), expressions=[position], offset=1))


def widen_narrow_columns(tree: exp.Expr, stored: Sequence[NestedField]) -> None:
    """Arithmetic on another engine's 32-bit columns would overflow at 32 bits. Dates take only 32, so those stay."""
    narrow = {field.name.lower() for field in stored if isinstance(field.field_type, IntegerType)}
    narrow -= {field.name.lower() for field in stored if not isinstance(field.field_type, IntegerType)}
    narrow -= (
        {alias.alias.lower() for alias in tree.find_all(exp.Alias) if alias.parent_select is not tree}
        if narrow
        else set()
    )
    for node in list(tree.find_all(exp.Add, exp.Sub, exp.Mul)) if narrow else ():
        sides = [side.unnest() for side in (node.left, node.right)]
        columns = [side for side in sides if isinstance(side, exp.Column) and side.name.lower() in narrow]
        if columns and all(side.is_number or side in columns for side in sides):
            columns[0].replace(exp.cast(columns[0].copy(), "bigint"))


REWRITES: tuple[Callable[[exp.Expr], None], ...] = (
    refuse_what_would_be_ignored,
    fold_names,
    name_values_columns,
    widen_types,
    widen_literal_arithmetic,
    variants.casts_to_variant,
    follow_snowflakes_casts,
    count_elements_from_zero,
)
