"""Bodies of tasks, procedures and BEGIN ... END blocks.

There are no branches or loops, so a body with all that it calls is one fixed list of statements. A statement's place
in that list is what a run's receipts are kept under.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from sqlglot import exp

from icewake_shared.errors import LimitError, SqlError
from icewake_shared.model.routine import Procedure
from icewake_shared.model.stream import Stream
from icewake_shared.names import Name
from icewake_shared.syntax import statements as st
from icewake_shared.syntax.parser import parse_body
from icewake_shared.syntax.tokens import DIALECT
from icewake_workers.context import Context, Schema, schema_of
from icewake_workers.engine.sources import names_read
from icewake_workers.engine.views import expand_views
from icewake_workers.statements import queries

MAX_CALL_DEPTH = 16
MAX_STATEMENTS = 10_000


@dataclass(frozen=True)
class Line:
    """A statement, with the text that it is in and the schema that its names resolve in."""

    located: st.Located
    text: str
    schema: Schema


def _typed(value: exp.Expr, type_name: str) -> exp.Expr:
    return exp.Cast(this=value.copy(), to=exp.DataType.build(type_name, dialect=DIALECT))


def parse_procedure(procedure: Procedure, values: Sequence[Any] | None) -> list[st.Located]:
    """With no values it is parsed for its shape alone."""
    if values is None:
        values = ["" if "CHAR" in argument.type else 0 for argument in procedure.arguments]
    bound = {argument.name: (value, argument.type) for argument, value in zip(procedure.arguments, values, strict=True)}
    try:
        return parse_body(procedure.body, bound)
    except SqlError as error:
        error.message = f"In the body of procedure {procedure.name}: {error.message}"
        raise error.locate(procedure.body) from None


class Body:
    """`procedures` holds each one as it was when first called, by the name that called it, so the list stays fixed."""

    def __init__(
        self,
        context: Context,
        statements: Sequence[st.Located],
        text: str,
        procedures: dict[str, Procedure] | None = None,
    ) -> None:
        self._context = context
        self._top = [Line(located, text, context.schema) for located in statements]
        self.procedures = dict(procedures or {})

    def lines(self) -> Iterator[Line]:
        """A call's arguments are evaluated only when its turn comes. What it returns comes last, as a query."""
        return self._flatten(self._top, depth=0, evaluate=True)

    def check(self, what: str) -> None:
        """Refuse, before the first write, a body that would consume one stream twice."""
        created: set[str] = set()
        consumed: set[str] = set()
        for count, line in enumerate(self._flatten(self._top, depth=0, evaluate=False)):
            if count >= MAX_STATEMENTS:
                raise LimitError(f"{what} has more than {MAX_STATEMENTS:,} statements, with all that it calls.")
            context, statement = self._context.beside(line.schema), line.located.statement
            if isinstance(statement, st.CreateStream):  # by name, as it does not exist yet
                created.add(stream := str(context.name_for(Stream, statement.name)))
                consumed -= set() if statement.if_exists == "keep" else {stream}
            found = [(context.find(Stream, name), context.qualify(name)) for name in _read_by(context, statement)]
            streams = {str(it.name if it else name) for it, name in found if it or str(name) in created}
            if twice := streams & consumed:
                raise SqlError(
                    f"{what} consumes stream {min(twice)} twice, and the second statement would see no rows. "
                    "Use one MERGE, copy the batch to a staging table first, or create a second stream."
                )
            consumed |= streams

    def _flatten(
        self, lines: Sequence[Line], depth: int, evaluate: bool, owner: Procedure | None = None
    ) -> Iterator[Line]:
        returned: exp.Expr | None = exp.Null() if owner else None
        for line in lines:
            statement = line.located.statement
            if isinstance(statement, st.Return):
                returned = statement.value
                break
            if isinstance(statement, st.Call):
                yield from self._call(line, statement, depth, evaluate)
            else:
                yield line
        if returned is not None:
            value = _typed(returned, owner.returns) if owner and owner.returns else returned.copy()
            label = exp.to_identifier(owner.name.name if owner else "anonymous block", quoted=True)
            query = exp.select(exp.Alias(this=value, alias=label))
            yield Line(st.Located(st.Query(query), line.located.offset), line.text, line.schema)

    def _call(self, line: Line, call: st.Call, depth: int, evaluate: bool) -> Iterator[Line]:
        if depth >= MAX_CALL_DEPTH:
            raise LimitError(
                f"Procedures may call each other {MAX_CALL_DEPTH} deep at most. Does {call.name} call itself?"
            )
        context = self._context.beside(line.schema)
        key = str(context.qualify(call.name))
        procedure = self.procedures[key] = self.procedures.get(key) or context.require(Procedure, call.name)
        if len(call.arguments) != len(procedure.arguments):
            raise SqlError(
                f"Procedure {procedure.name} takes {len(procedure.arguments)} argument(s), not {len(call.arguments)}."
            )
        values: list[Any] | None = None
        if evaluate and call.arguments:
            typed = (_typed(value, it.type) for value, it in zip(call.arguments, procedure.arguments, strict=True))
            row = pa.Table.from_batches(queries.select(context, st.Query(exp.select(*typed))))
            values = [column[0].as_py() for column in row.columns]
        inner = [
            Line(located, procedure.body, schema_of(procedure.name)) for located in parse_procedure(procedure, values)
        ]
        yield from self._flatten(inner, depth + 1, evaluate, procedure)


def _read_by(context: Context, statement: st.Statement) -> list[Name]:
    """The names that a statement would consume, were they streams."""
    if isinstance(statement, st.ConsumeStream):
        return [statement.name]
    tree = (
        statement.tree
        if isinstance(statement, st.Dml)
        else statement.query
        if isinstance(statement, st.CreateTable)
        else None
    )
    return names_read(expand_views(context, tree)) if tree else []
