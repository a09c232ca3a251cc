"""Expressions that read better as SQL than as trees. A statement defines only the ones that it uses."""

import re

from sqlglot import exp

from icewake_workers.engine.dialect.nodes import Argument, call, typed

PREFIX = "__icewake_"
_NAME = re.compile(rf"{PREFIX}\w+(?=\()", re.IGNORECASE)
_DEFINITIONS: dict[str, str] = {}


class Macro:
    """A lambda's variable starts with an underscore, so as not to hide a column in an argument."""

    def __init__(self, signature: str, body: str, returns: str | None = None) -> None:
        self._name = PREFIX + signature.partition("(")[0]
        self._returns = returns
        assert self._name not in _DEFINITIONS
        _DEFINITIONS[self._name] = f"CREATE MACRO {PREFIX}{signature} AS {body}"

    def __str__(self) -> str:
        return self._name

    def __call__(self, *arguments: Argument) -> exp.Expr:
        node = call(self._name, *arguments)
        return typed(node, self._returns) if self._returns else node

    def made(self, node: exp.Expr) -> bool:
        return isinstance(node, exp.Anonymous) and node.name == self._name


def definitions_for(sql: str, defined: set[str]) -> list[str]:
    """What must run before the SQL can, in order. Adds to `defined`."""
    found: list[str] = []
    for name in map(str.lower, _NAME.findall(sql)):
        if name in _DEFINITIONS and name not in defined:
            defined.add(name)
            found += [*definitions_for(_DEFINITIONS[name], defined), _DEFINITIONS[name]]
    return found


# A cast that cannot succeed. DuckDB's error() counts as a side effect, which would forbid reusing a column's alias.
FAIL = Macro("fail(message)", f"('{PREFIX}<' || message || '>{PREFIX}')::INTEGER::VARCHAR")
FAILURE = re.compile(rf"{PREFIX}<(.*)>{PREFIX}", re.DOTALL)
