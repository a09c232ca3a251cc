"""The order of variants, which DuckDB would sort as their JSON text."""

from sqlglot import exp

from icewake_workers.engine.dialect.convert import UNQUOTED
from icewake_workers.engine.dialect.kinds import Kind
from icewake_workers.engine.dialect.macros import Macro
from icewake_workers.engine.dialect.nodes import call, rewrite
from icewake_workers.engine.dialect.rules import Rules
from icewake_workers.engine.dialect.scope import Scope

RULES = Rules()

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
KEYED = Macro("keyed(x)", f"CASE WHEN x IS NOT NULL THEN {{'key': {SORT_KEY}(x), 'value': x}} END")


@RULES.on(exp.Greatest, exp.Least)
def _extreme(scope: Scope, node: exp.Greatest | exp.Least) -> exp.Expr | None:
    if scope.kind(node.this) is not Kind.VARIANT:
        return None
    for value in [node.this, *node.expressions]:
        rewrite(value, KEYED)
    return call("struct_extract", node, "value")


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
