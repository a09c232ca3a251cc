"""Columns that take their rows from several places: VALUES, UNION, INTERSECT and EXCEPT."""

from collections import defaultdict

from sqlglot import exp

from icewake_workers.engine.dialect.common import differ, keep_scale, make_alike
from icewake_workers.engine.dialect.kinds import Type, named
from icewake_workers.engine.dialect.nodes import rewrite, typed
from icewake_workers.engine.dialect.scope import Columns, Scope


def align_values(scope: Scope, values: exp.Values) -> None:
    for cells in zip(*(list(row.expressions) for row in values.expressions), strict=False):
        if len(cells) > 1 and not all(isinstance(cell, exp.Literal | exp.Null) for cell in cells):
            keep_scale(scope, list(cells))


def align_arms(scope: Scope, arms: list[exp.Expr], by_name: bool) -> None:
    shapes = [scope.bind(arm.copy()) for arm in arms]
    types: dict[str | int, list[Type]] = defaultdict(list)
    for columns in shapes:
        for place, (name, type_sql) in enumerate(columns):
            types[name.lower() if by_name else place].append(named(type_sql))
    if not all(shapes) or not any(map(differ, types.values())):
        return
    items: dict[str | int, list[exp.Expr]] = defaultdict(list)
    for arm, columns in zip(arms, shapes, strict=True):
        for place, output in enumerate(_wrapped(arm, columns).expressions):
            items[output.alias.lower() if by_name else place].append(output.this)
    for column in items.values():
        make_alike(scope, column)


def _wrapped(arm: exp.Expr, columns: Columns) -> exp.Expr:
    """Puts a SELECT around the arm, whose outputs can then be converted one by one."""
    items = [typed(exp.column(f"item{place}"), type_sql) for place, (_, type_sql) in enumerate(columns)]
    alias = exp.TableAlias(this=exp.to_identifier("items"), columns=[item.this.copy() for item in items])
    outputs = [exp.alias_(item, name, quoted=True) for item, (name, _) in zip(items, columns, strict=True)]
    return rewrite(
        arm, lambda it: exp.Select(expressions=outputs, from_=exp.From(this=exp.Subquery(this=it, alias=alias)))
    )
