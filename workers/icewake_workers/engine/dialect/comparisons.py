"""Values of different types that meet in a comparison or in the branches of a choice, and the order of variants."""

from sqlglot import exp

from icewake_workers.engine.dialect import moments
from icewake_workers.engine.dialect.convert import UNQUOTED, convert, to_number, to_text, to_variant
from icewake_workers.engine.dialect.kinds import EXACT, LOOSE, MOMENTS, NESTED, NUMBERS, Kind, Type
from icewake_workers.engine.dialect.macros import Macro
from icewake_workers.engine.dialect.nodes import bare, call, rewrite, typed
from icewake_workers.engine.dialect.rules import Rules
from icewake_workers.engine.dialect.scope import Scope

RULES = Rules()

# Holds every 64-bit integer, which a double does not.
_COMPARABLE = "DECIMAL(38,18)"
_FIRM = (*NUMBERS, *MOMENTS, Kind.BOOLEAN)
_ORDERINGS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ)

# Variants sort by their type, and then by their value.
SORT_KEY = Macro(
    "sort_key(x)",
    f"""list_transform([x], lambda _v: CASE json_type(_v)
          WHEN 'BOOLEAN' THEN (0, 0, 0, _v::VARCHAR)
          WHEN 'VARCHAR' THEN (2, 0, 0, {UNQUOTED}(_v))
          WHEN 'OBJECT' THEN (3, 0, 0, json_normalize(_v))
          WHEN 'ARRAY' THEN (4, 0, 0, json_normalize(_v))
          WHEN 'NULL' THEN (5, 0, 0, '')
          ELSE CASE WHEN _v IS NOT NULL THEN (1, _v::VARCHAR::DOUBLE, TRY_CAST(_v::VARCHAR AS HUGEINT), '') END
        END)[1]""",
)


def _firmest(types: list[Type]) -> Type | None:
    """The type that text and variants are converted to."""
    firm = sorted((it for it in types if it.kind in _FIRM), key=lambda it: it.kind in (*EXACT, Kind.DATE))
    return next(iter(firm), None)


def _make_comparable(scope: Scope, values: list[exp.Expr]) -> None:
    values = [rewrite(value, moments.instant_of) for value in values] if _are_instants(scope, values) else values
    types = [scope.type(value) for value in values]
    kinds, firm = {it.kind for it in types}, _firmest(types)
    for value, given in zip(values, types, strict=True):
        if firm and given.kind in LOOSE:
            if firm.kind in NUMBERS:
                rewrite(value, lambda it: to_number(scope, it, _COMPARABLE if firm.kind in EXACT else "DOUBLE"))
            else:
                rewrite(value, lambda it: convert(scope, it, firm.sql))
        elif Kind.TEXT in kinds and given.kind is Kind.VARIANT:
            rewrite(value, UNQUOTED)
        elif Kind.VARIANT in kinds and given.kind in (Kind.VARIANT, *NESTED):
            rewrite(value, lambda it: SORT_KEY(to_variant(scope, it)))


def _are_instants(scope: Scope, values: list[exp.Expr]) -> bool:
    converted = sum(moments.WALL_CLOCK.made(bare(value)) for value in values)
    return converted > 1 or bool(converted and any(scope.kind(value) is Kind.INSTANT for value in values))


@RULES.on(*_ORDERINGS, exp.Between)
def _comparison(scope: Scope, node: exp.Expr) -> None:
    values = list(node.iter_expressions())
    if not any(isinstance(value, exp.Any | exp.All | exp.Tuple) for value in values):
        _make_comparable(scope, values)


@RULES.on(exp.In)
def _in(scope: Scope, node: exp.In) -> None:
    if isinstance(node.this, exp.Tuple):
        return
    if not (query := node.args.get("query")):
        _make_comparable(scope, [node.this, *node.expressions])
        return
    left, right = scope.type(node.this), scope.type(query)
    if left.kind is not right.kind and {left.kind, right.kind} & set(LOOSE):
        item = typed(exp.column("item"), right.sql)
        query.set("alias", exp.TableAlias(this=exp.to_identifier("items"), columns=[exp.to_identifier("item")]))
        select = exp.Select(expressions=[item], from_=exp.From(this=query))
        node.set("query", exp.Subquery(this=select))
        _make_comparable(scope, [node.this, item])


def _make_alike(scope: Scope, values: list[exp.Expr]) -> None:
    types = [scope.type(value) for value in values]
    kinds, firm = {it.kind for it in types}, _firmest(types)
    for value, given in zip(values, types, strict=True):
        if Kind.VARIANT in kinds and not kinds & {Kind.TEXT, *MOMENTS}:
            rewrite(value, lambda it: to_variant(scope, it))
        elif firm and given.kind in LOOSE:
            is_number = firm.kind in NUMBERS
            rewrite(value, (lambda it: to_number(scope, it)) if is_number else lambda it: convert(scope, it, firm.sql))
        elif given.kind is Kind.VARIANT:
            rewrite(value, lambda it: to_text(scope, it))


@RULES.on(exp.Coalesce)
def _coalesce(scope: Scope, node: exp.Coalesce) -> None:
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


@RULES.on(exp.Greatest, exp.Least)
def _extreme(scope: Scope, node: exp.Greatest | exp.Least) -> exp.Expr | None:
    _make_alike(scope, [node.this, *node.expressions])
    if scope.kind(node.this) is not Kind.VARIANT:
        return None
    for value in [node.this, *node.expressions]:
        rewrite(value, _KEYED)
    return call("struct_extract", node, "value")


_KEYED = Macro("keyed(x)", f"CASE WHEN x IS NOT NULL THEN {{'key': {SORT_KEY}(x), 'value': x}} END")


@RULES.on(exp.Ordered)
def _sort(scope: Scope, node: exp.Ordered) -> None:
    key, query = node.this, node.parent.parent if node.parent else None
    if isinstance(query, exp.Query):  # here a number or an alias means a column of the result
        if key.is_int:
            key = _output(scope, query, key.to_py())
        elif isinstance(key, exp.Column) and not key.table:
            key = scope.aliases.get(key.name.lower(), key)
    if scope.kind(key) is Kind.VARIANT:
        node.set("this", SORT_KEY(key.copy()))


def _output(scope: Scope, query: exp.Query, number: int) -> exp.Expr:
    outputs: list[exp.Expr] = []
    for output in query.expressions if isinstance(query, exp.Select) else [exp.Star()]:
        if len(outputs) < number:
            outputs += (
                scope.star(output) if output.is_star and not isinstance(output, exp.Query) else [output.unalias()]
            )
    return outputs[number - 1] if 0 < number <= len(outputs) else exp.Null()
