"""VARIANT values are JSON in DuckDB, which would treat them as their text, quotes and all."""

from collections.abc import Container, Sequence

from pyiceberg.types import NestedField
from sqlglot import exp

from icewake_workers.engine import macros, types

_TAKE_TEXT = (
    *(exp.Like, exp.ILike, exp.RegexpLike, exp.RegexpReplace, exp.RegexpExtract, exp.DPipe, exp.Concat, exp.ConcatWs),
    *(exp.Upper, exp.Lower, exp.Length, exp.Trim, exp.Substring, exp.Left, exp.Right, exp.Replace, exp.Pad, exp.MD5),
    *(exp.Split, exp.SplitPart, exp.StartsWith, exp.EndsWith, exp.Contains, exp.StrPosition, exp.ToChar),
    *(exp.GroupConcat, exp.ParseJSON, exp.Reverse, exp.Initcap),
)
_TAKE_NUMBERS = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Sum, exp.Avg, exp.Abs, exp.Round)
_TAKE_ORDER = (exp.Min, exp.Max, exp.Greatest, exp.Least)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.In, exp.Between)


def as_json(node: exp.Expr) -> exp.Expr:
    """A value on its way into a VARIANT. A literal's items need not have one type, as those of a list must."""
    if isinstance(node, exp.Array) and not any(isinstance(item, exp.Query) for item in node.expressions):
        return exp.Anonymous(this="json_array", expressions=[as_json(item) for item in node.expressions])
    if isinstance(node, exp.Struct) and all(isinstance(item, exp.PropertyEQ) for item in node.expressions):
        pairs = [(_key(item.this), as_json(item.expression)) for item in node.expressions]
        return exp.Anonymous(this="json_object", expressions=[part for pair in pairs for part in pair])
    return node


def _key(node: exp.Expr) -> exp.Expr:
    return exp.Literal.string(node.name) if isinstance(node, exp.Identifier) else node


def casts_to_variant(tree: exp.Expr) -> None:
    for node in reversed(list(tree.find_all(exp.Cast, exp.ToVariant))):
        if not isinstance(node, exp.Cast) or node.to.is_type("json"):
            node.replace(exp.Anonymous(this="to_json", expressions=[as_json(node.this)]))


def _is_json(node: exp.Expr | None, names: Container[str]) -> bool:
    node = node.unnest() if node else None
    if isinstance(node, exp.Column):
        return node.name.lower() in names
    if isinstance(node, exp.Cast):
        return types.is_untyped(node.to)
    if isinstance(node, exp.Bracket | exp.GetExtract | exp.AnyValue):
        return _is_json(node.this, names)
    if isinstance(node, exp.Coalesce | exp.Case):
        return any(_is_json(child, names) for child in node.iter_expressions())
    if isinstance(node, exp.If):
        return _is_json(node.args.get("true"), names) or _is_json(node.args.get("false"), names)
    return isinstance(node, exp.JSONExtract | exp.ParseJSON | exp.ToVariant)


def _variant_names(tree: exp.Expr, stored: Sequence[NestedField]) -> set[str]:
    """The names that mean a VARIANT wherever the statement uses them."""
    names = {field.name.lower() for field in stored if types.is_variant(field)}
    aliases = list(tree.find_all(exp.Alias))[::-1]  # inner queries first
    for alias in aliases:
        names |= {alias.alias.lower()} if _is_json(alias.this, names) else set()
    others = {field.name.lower() for field in stored if not types.is_variant(field)}
    return names - others - {alias.alias.lower() for alias in aliases if not _is_json(alias.this, names)}


def convert_operands(tree: exp.Expr, stored: Sequence[NestedField]) -> None:
    """Give each operator the text or the number that a VARIANT holds, as Snowflake does."""
    names = _variant_names(tree, stored)
    if not names and not tree.find(exp.JSONExtract, exp.ParseJSON, exp.ToVariant):
        return
    for node in list(tree.find_all(*_TAKE_TEXT, *_TAKE_NUMBERS, *_TAKE_ORDER, *_COMPARISONS, exp.Ordered)):
        operands = [
            inner
            for child in node.iter_expressions()
            for inner in (child.expressions if isinstance(child, exp.Distinct) else [child.unnest()])
        ]
        if macro := _conversion_for(node, operands):
            for operand in operands:
                if _is_json(operand, names):
                    macros.wrap(operand, macro)


def _conversion_for(node: exp.Expr, operands: list[exp.Expr]) -> str | None:
    if isinstance(node, _TAKE_TEXT):
        return "as_text"
    if isinstance(node, _TAKE_NUMBERS):
        return "as_number"
    if isinstance(node, _COMPARISONS) and any(operand.is_string or operand.is_number for operand in operands):
        return "as_text" if any(operand.is_string for operand in operands) else "as_number"
    return None if isinstance(node, exp.EQ | exp.NEQ | exp.In) else "unless_json"
