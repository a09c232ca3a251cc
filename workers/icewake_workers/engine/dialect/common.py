"""The common type of values that meet: in a comparison, in the branches of a choice, or in one column."""

from functools import partial

from sqlglot import exp

from icewake_workers.engine.dialect import moments
from icewake_workers.engine.dialect.convert import UNQUOTED, convert, to_number, to_variant
from icewake_workers.engine.dialect.kinds import EXACT, LOOSE, MOMENTS, NESTED, NUMBERS, Kind, Type
from icewake_workers.engine.dialect.nodes import bare, cast, rewrite
from icewake_workers.engine.dialect.ordering import SORT_KEY
from icewake_workers.engine.dialect.scope import Scope

_COMPARED_SCALE = 18  # leaves room for every 64-bit integer, which a double would round
_TEXT_SCALE = 5  # what Snowflake gives to text that must become a number
_FIRM = (*NUMBERS, *MOMENTS, Kind.BOOLEAN)


def _firmest(types: list[Type]) -> Type | None:
    """The type that text and variants are converted to."""
    firm = sorted((it for it in types if it.kind in _FIRM), key=lambda it: it.kind in (*EXACT, Kind.DATE))
    return next(iter(firm), None)


def _as_firm(scope: Scope, firm: Type, scale: int, value: exp.Expr) -> exp.Expr:
    if firm.kind in NUMBERS:
        return to_number(scope, value, f"DECIMAL(38,{scale})" if firm.kind in EXACT else "DOUBLE")
    return convert(scope, value, firm.sql)


def make_comparable(scope: Scope, values: list[exp.Expr]) -> None:
    values = [rewrite(value, moments.instant_of) for value in values] if _are_instants(scope, values) else values
    types = [scope.type(value) for value in values]
    kinds, firm = {it.kind for it in types}, _firmest(types)
    for value, given in zip(values, types, strict=True):
        if firm and given.kind in LOOSE:
            rewrite(value, partial(_as_firm, scope, firm, _COMPARED_SCALE))
        elif Kind.TEXT in kinds and given.kind is Kind.VARIANT:
            rewrite(value, UNQUOTED)
        elif Kind.VARIANT in kinds and given.kind in (Kind.VARIANT, *NESTED):
            rewrite(value, lambda it: SORT_KEY(to_variant(scope, it)))


def _are_instants(scope: Scope, values: list[exp.Expr]) -> bool:
    converted = sum(moments.WALL_CLOCK.made(bare(value)) for value in values)
    return converted > 1 or bool(converted and any(scope.kind(value) is Kind.INSTANT for value in values))


def make_alike(scope: Scope, values: list[exp.Expr]) -> list[exp.Expr]:
    """For values of which any may be the result. Returns what now stands in their places."""
    types = [scope.type(value) for value in values]
    kinds, firm = {it.kind for it in types}, _firmest(types)

    def changed(value: exp.Expr) -> exp.Expr:
        if Kind.VARIANT in kinds and not kinds & {Kind.TEXT, *MOMENTS}:
            return to_variant(scope, value)
        if firm and scope.kind(value) in LOOSE:
            return _as_firm(scope, firm, max(firm.scale, _TEXT_SCALE), value)
        return UNQUOTED(value) if scope.kind(value) is Kind.VARIANT else value

    return keep_scale(scope, [rewrite(value, changed) for value in values])


def keep_scale(scope: Scope, values: list[exp.Expr]) -> list[exp.Expr]:
    """Given NUMBER(38, 0) and a fraction, DuckDB would keep the 38 digits and round the fraction away."""
    types = [scope.type(value) for value in values]
    scale = max((it.scale for it in types), default=0)
    return [
        rewrite(value, lambda it: cast(it, f"DECIMAL(38,{scale})")) if _crowds_out(given, scale) else value
        for value, given in zip(values, types, strict=True)
    ]


def _crowds_out(given: Type, scale: int) -> bool:
    return given.kind is Kind.DECIMAL and given.precision - given.scale + scale > 38


def differ(types: list[Type]) -> bool:
    """Whether DuckDB would find another common type than Snowflake."""
    kinds, scale = {it.kind for it in types} - {Kind.NULL}, max(it.scale for it in types)
    return (len(kinds) > 1 and not kinds.isdisjoint(LOOSE)) or any(_crowds_out(it, scale) for it in types)
