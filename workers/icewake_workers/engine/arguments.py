"""The arguments of Icewake's own functions."""

from collections.abc import Mapping
from typing import Any

from sqlglot import exp

from icewake_shared.errors import SqlError
from icewake_shared.syntax.trees import offset_of
from icewake_workers.context import Context
from icewake_workers.engine.points import evaluate


def arguments_of(context: Context, call: exp.Expr, types: Mapping[str, str]) -> dict[str, Any]:
    """By name, without those that are NULL. `types` has the type of each, in the order that unnamed ones come in."""
    nodes: dict[str, exp.Expr] = {}
    function, names = call.name.upper(), list(types)
    for place, argument in enumerate(call.expressions):
        named = isinstance(argument, exp.Kwarg)
        name = argument.this.name.lower() if named else names[place] if place < len(names) else ""
        if name not in types or name in nodes:
            raise SqlError(
                f"{function} takes each of {', '.join(names).upper()} once at most, as in {names[0].upper()} => '...'.",
                offset=offset_of(argument),
            )
        nodes[name] = argument.expression if named else argument
    values = {name: evaluate(context, node, types[name]) for name, node in nodes.items()}
    return {name: value for name, value in values.items() if value is not None}
