"""SELECT and READ CHANGES."""

from icewake_shared.syntax import statements as st
from icewake_workers.context import Context
from icewake_workers.delta.changes import Changes
from icewake_workers.engine.query import Query
from icewake_workers.engine.sandbox import Sandbox
from icewake_workers.engine.views import expand_views
from icewake_workers.lake.spool import Spool
from icewake_workers.statements.output import spooled


def select(context: Context, statement: st.Query) -> Spool:
    query = Query(context, expand_views(context, statement.tree))
    with Sandbox(context.executor) as sandbox:
        answer = query.run(sandbox)
        return spooled(context, answer.schema, answer.batches)


def read_changes(context: Context, statement: st.ReadChanges) -> Spool:
    table = context.table(statement.table)
    end = table.snapshot(statement.end).snapshot_id
    return all_rows(context, Changes.checked(table, table.position(statement.start), end))


def all_rows(context: Context, changes: Changes) -> Spool:
    return spooled(context, changes.schema, changes.read(context.executor, changes.schema.names))
