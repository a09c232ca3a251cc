"""Values of different types that meet in a comparison or in the branches of a choice."""

from functools import partial

from sqlglot import exp

from icewake_workers.engine.dialect import moments
from icewake_workers.engine.dialect.convert import UNQUOTED, convert, to_number, to_variant
from icewake_workers.engine.dialect.kinds import EXACT, LOOSE, MOMENTS, NESTED, NUMBERS, Kind, Type
from icewake_workers.engine.dialect.nodes import bare, rewrite, typed
from icewake_workers.engine.dialect.ordering import SORT_KEY
from icewake_workers.engine.dialect.rules import Rules
from icewake_workers.engine.dialect.scope import Scope

RULES = Rules()

_COMPARED_SCALE = 18  # leaves room for every 64-bit integer, which a double would round
_TEXT_SCALE = 5  # what Snowflake gives to text that must become a number
_FIRM = (*NUMBERS, *MOMENTS, Kind.BOOLEAN)
_ORDERINGS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ)


def _firmest(types: list[Type]) -> Type | None:
    """The type that text and variants are converted to."""
    firm = sorted((it for it in types if it.kind in _FIRM), key=lambda it: it.kind in (*EXACT, Kind.DATE))
    return next(iter(firm), None)


def _as_firm(scope: Scope, firm: Type, scale: int, value: exp.Expr) -> exp.Expr:
    if firm.kind in NUMBERS:
        return to_number(scope, value, f"DECIMAL(38,{scale})" if firm.kind in EXACT else "DOUBLE")
    return convert(scope, value, firm.sql)


def _make_comparable(scope: Scope, values: list[exp.Expr]) -> None:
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


@RULES.on(*_ORDERINGS, exp.Between, exp.In)
def _comparison(scope: Scope, node: exp.Expr) -> None:
    left, *others = node.this, *(it for it in node.iter_expressions() if it is not node.this)
    if others and isinstance(others[0], exp.Any | exp.All):
        if isinstance(others[0].this, exp.Query):
            _against_rows(scope, left, others[0].this)
    elif query := node.args.get("query"):
        _against_rows(scope, left, query)
    elif not isinstance(left, exp.Tuple):
        _make_comparable(scope, [left, *others])
    elif all(isinstance(it, exp.Tuple) and len(it.expressions) == len(left.expressions) for it in others):
        for values in zip(*(list(it.expressions) for it in (left, *others)), strict=True):
            _make_comparable(scope, list(values))


def _against_rows(scope: Scope, left: exp.Expr, query: exp.Expr) -> None:
    values = list(left.expressions) if isinstance(left, exp.Tuple) else [left]
    rows = exp.Subquery(this=(query.this if isinstance(query, exp.Subquery) else query).copy())
    columns = scope.bind(exp.Select(expressions=[exp.Star()], from_=exp.From(this=rows)))
    items = [typed(exp.column(f"item{place}"), type_sql) for place, (_, type_sql) in enumerate(columns)]
    pairs = list(zip(values, items, strict=False))
    kinds = [{scope.kind(value), scope.kind(item)} for value, item in pairs]
    if len(values) != len(items) or all(it == {Kind.TEXT} or not it & set(LOOSE) for it in kinds):
        return
    rows.set("alias", exp.TableAlias(this=exp.to_identifier("items"), columns=[item.this.copy() for item in items]))
    select = exp.Select(expressions=items, from_=exp.From(this=rows))
    query.replace(exp.Subquery(this=select) if isinstance(query, exp.Subquery) else select)
    for pair in pairs:
        _make_comparable(scope, list(pair))


def _make_alike(scope: Scope, values: list[exp.Expr]) -> None:
    types = [scope.type(value) for value in values]
    kinds, firm = {it.kind for it in types}, _firmest(types)
    for value, given in zip(values, types, strict=True):
        if Kind.VARIANT in kinds and not kinds & {Kind.TEXT, *MOMENTS}:
            rewrite(value, partial(to_variant, scope))
        elif firm and given.kind in LOOSE:
            rewrite(value, partial(_as_firm, scope, firm, max(firm.scale, _TEXT_SCALE)))
        elif given.kind is Kind.VARIANT:
            rewrite(value, UNQUOTED)


@RULES.on(exp.Lag, exp.Lead)
def _neighbour(scope: Scope, node: exp.Lag | exp.Lead) -> None:
    if default := node.args.get("default"):
        _make_alike(scope, [node.this, default])


@RULES.on(exp.Coalesce, exp.Greatest, exp.Least)
def _one_of(scope: Scope, node: exp.Func) -> None:
    _make_alike(scope, [node.this, *node.expressions])


@RULES.on(exp.If, exp.Nvl2)
def _if(scope: Scope, node: exp.Expr) -> None:
    if not (isinstance(node.parent, exp.Case) and node.arg_key == "ifs"):
        _make_alike(scope, [node.args[key] for key in ("true", "false") if node.args.get(key)])


@RULES.on(exp.Case)
def _case(scope: Scope, node: exp.Case) -> None:
    if node.this:
        _make_comparable(scope, [node.this, *(branch.this for branch in node.args["ifs"])])
    results = [*(branch.args["true"] for branch in node.args["ifs"]), *filter(None, [node.args.get("default")])]
    if sum(not isinstance(result, exp.Null) for result in results) > 1:
        _make_alike(scope, results)


@RULES.on(exp.DecodeCase)
def _decode(scope: Scope, node: exp.DecodeCase) -> None:
    subject, *rest = node.expressions
    pairs = len(rest) // 2 * 2
    _make_comparable(scope, [subject, *rest[:pairs:2]])
    _make_alike(scope, [*rest[1:pairs:2], *rest[pairs:]])


@RULES.on(exp.Nullif)
def _nullif(scope: Scope, node: exp.Nullif) -> exp.Expr | None:
    left, right = scope.kind(node.this), scope.kind(node.expression)
    if left is right is Kind.TEXT or not {left, right} & set(LOOSE):
        return None
    same = exp.EQ(this=exp.paren(node.this), expression=exp.paren(node.expression))
    _comparison(scope, same)
    return exp.If(this=same, true=exp.Null(), false=node.this)
