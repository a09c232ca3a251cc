"""What creating, dropping and listing have in common, for objects that are one record each."""

from typing import Any

import pyarrow as pa

from icewake_shared.errors import AlreadyExistsError
from icewake_shared.model.record import NamedRecord
from icewake_shared.state.records import Transaction
from icewake_shared.syntax import statements as st
from icewake_workers.context import Context
from icewake_workers.engine.task_history import MOMENT, micros
from icewake_workers.lake.spool import Spool
from icewake_workers.statements import output

COLUMNS = {"name": pa.string(), "schema_name": pa.string(), "created_on": MOMENT, "comment": pa.string()}


def define(
    context: Context, record: NamedRecord, if_exists: st.IfExists, advice: str = "Use OR REPLACE, or IF NOT EXISTS."
) -> Spool:
    kind = record.kind.title()

    def work(tx: Transaction) -> str:
        if if_exists != "replace" and tx.get(type(record), record.key):
            if if_exists == "fail":
                raise AlreadyExistsError(f"{kind} {record.name} already exists. {advice}")
            return "already exists, and is left as it is"
        tx.put(record)
        return "created"

    return output.status(f"{kind} {record.name} {context.conclude(work)}.")


def drop(context: Context, cls: type[NamedRecord], statement: st.Drop) -> Spool:
    name = statement.name
    if statement.if_exists and not context.find(cls, name):
        return output.status(f"{cls.kind.title()} {context.qualify(name)} does not exist, so nothing was dropped.")
    record = context.require(cls, name)
    context.conclude(lambda tx: tx.delete(record))
    return output.status(f"{cls.kind.title()} {record.name} dropped.")


def row(record: NamedRecord, **more: Any) -> dict[str, Any]:
    name = record.name
    common = {"name": name.name, "schema_name": name.schema_name, "comment": record.comment}
    return common | {"created_on": micros(record.created_on)} | more
