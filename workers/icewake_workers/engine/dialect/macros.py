"""Expressions that read better as SQL than as trees. A statement defines only the ones that it uses."""

import re
from collections.abc import Callable
from functools import partial

from sqlglot import exp

from icewake_workers.engine.dialect.nodes import TYPE, Argument, call, typed

PREFIX = "__icewake_"
_NAME = re.compile(rf"{PREFIX}\w+(?=\()", re.IGNORECASE)
_DEFINITIONS: dict[str, str] = {}
_REPEATING: set[str] = set()  # the macros that mention an argument more than once
_BOUND = f"{PREFIX}bound"


class Macro:
    """A lambda's variable starts with an underscore, so as not to hide a column in an argument."""

    def __init__(self, signature: str, body: str, returns: str | None = None) -> None:
        name, *parameters = re.findall(r"\w+", signature)
        self._name = f"{PREFIX}{name}"
        self._returns = returns
        assert self._name not in _DEFINITIONS
        _DEFINITIONS[self._name] = f"CREATE MACRO {PREFIX}{signature} AS {body}"
        words = re.findall(r"\w+", body)
        repeats = any(words.count(parameter) > 1 for parameter in parameters) or _REPEATING.intersection(words)
        if repeats and not body.startswith("TABLE"):
            _REPEATING.add(self._name)

    def __str__(self) -> str:
        return self._name

    def __call__(self, *arguments: Argument) -> exp.Expr:
        build = partial(call, self._name)
        node = once(build, *map(exp.convert, arguments)) if self._name in _REPEATING else build(*arguments)
        return typed(node, self._returns) if self._returns else node

    def made(self, node: exp.Expr) -> bool:
        return isinstance(node, exp.Anonymous) and node.name == self._name


def once(build: Callable[..., exp.Expr], *arguments: exp.Expr) -> exp.Expr:
    """For a `build` that repeats its arguments. If they do so too, a lambda binds them, or nesting would multiply."""
    if not any(it.name in _REPEATING for argument in arguments for it in argument.find_all(exp.Anonymous)):
        return build(*arguments)
    fields: list[exp.Expr] = []
    names: list[exp.Expr] = []
    for place, argument in enumerate(arguments):
        if isinstance(argument, exp.Literal | exp.Boolean | exp.Null):
            names.append(argument)
        else:
            fields.append(exp.PropertyEQ(this=exp.to_identifier(f"a{place}"), expression=argument))
            name = call("struct_extract", exp.to_identifier(_BOUND), f"a{place}")
            names.append(typed(name, argument.meta[TYPE]) if TYPE in argument.meta else name)
    function = exp.Lambda(this=build(*names), expressions=[exp.to_identifier(_BOUND)], colon=True)
    return call("list_extract", call("list_transform", call("list_value", exp.Struct(expressions=fields)), function), 1)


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
