"""Creating, dropping and listing views and procedures."""

import time

import pyarrow as pa
from sqlglot import exp

from icewake_shared.errors import AlreadyExistsError, SqlError
from icewake_shared.model.record import NamedRecord, new_id
from icewake_shared.model.routine import Procedure, View
from icewake_shared.model.stream import Stream
from icewake_shared.names import Name
from icewake_shared.state.records import Transaction
from icewake_shared.syntax import statements as st
from icewake_workers.context import Context
from icewake_workers.engine.task_history import MOMENT, micros
from icewake_workers.engine.views import expand_views, query_of
from icewake_workers.lake.spool import Spool
from icewake_workers.statements import bodies, output, queries

_TEXT = pa.string()
_COMMON = {"name": _TEXT, "schema_name": _TEXT, "created_on": MOMENT, "comment": _TEXT, "text": _TEXT}


def create_view(context: Context, statement: st.CreateView) -> Spool:
    name = context.name_for(View, statement.name)
    if context.find(Stream, statement.name) or context.resolve_table(statement.name)[1]:
        raise AlreadyExistsError(f"A table or stream is already named {name}. Choose another name.")
    columns = tuple(column.stored for column in statement.columns)
    view = View(
        id=new_id(),
        name=name,
        created_on=time.time(),
        comment=statement.comment,
        query=statement.query,
        columns=columns,
    )
    probe = (
        exp.select("*")
        .from_(exp.Subquery(this=expand_views(context, query_of(context, view), (name,))), copy=False)
        .limit(0, copy=False)
    )
    found = len(queries.select(context, st.Query(probe)).schema)
    if columns and len(columns) != found:
        raise SqlError(f"{len(columns)} column(s) are listed, and the query has {found}.")
    return _define(context, view, statement.if_exists)


def create_procedure(context: Context, statement: st.CreateProcedure) -> Spool:
    procedure = Procedure(
        id=new_id(),
        name=context.name_for(Procedure, statement.name),
        created_on=time.time(),
        comment=statement.comment,
        arguments=statement.arguments,
        returns=statement.returns,
        body=statement.body,
    )
    bodies.parse_procedure(procedure, None)
    return _define(context, procedure, statement.if_exists)


def _define(context: Context, record: NamedRecord, if_exists: st.IfExists) -> Spool:
    kind = record.kind.title()

    def work(tx: Transaction) -> str:
        if if_exists != "replace" and tx.get(type(record), record.key):
            if if_exists == "fail":
                raise AlreadyExistsError(f"{kind} {record.name} already exists. Use OR REPLACE, or IF NOT EXISTS.")
            return "already exists, and is left as it is"
        tx.put(record)
        return "created"

    return output.status(f"{kind} {record.name} {context.conclude(work)}.")


def _drop(context: Context, cls: type[NamedRecord], name: Name, if_exists: bool) -> Spool:
    if if_exists and not context.find(cls, name):
        return output.status(f"{cls.kind.title()} {context.qualify(name)} does not exist, so nothing was dropped.")
    record = context.require(cls, name)
    context.conclude(lambda tx: tx.delete(record))
    return output.status(f"{cls.kind.title()} {record.name} dropped.")


def drop_view(context: Context, statement: st.DropView) -> Spool:
    return _drop(context, View, statement.name, statement.if_exists)


def drop_procedure(context: Context, statement: st.DropProcedure) -> Spool:
    return _drop(context, Procedure, statement.name, statement.if_exists)


def _row(record: NamedRecord, **more: str | None) -> dict[str, object]:
    name = record.name
    return {
        "name": name.name,
        "schema_name": name.schema_name,
        "created_on": micros(record.created_on),
        "comment": record.comment,
        **more,
    }


def show_views(context: Context, statement: st.ShowViews) -> Spool:
    return output.listing(
        pa.schema(_COMMON), (_row(it, text=it.query) for it in output.shown(context, View, statement))
    )


def show_procedures(context: Context, statement: st.ShowProcedures) -> Spool:
    rows = (
        _row(it, text=it.body, returns=it.returns, arguments=", ".join(f"{a.name} {a.type}" for a in it.arguments))
        for it in output.shown(context, Procedure, statement)
    )
    return output.listing(pa.schema(_COMMON | {"arguments": _TEXT, "returns": _TEXT}), rows)
