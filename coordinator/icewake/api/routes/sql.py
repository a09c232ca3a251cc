"""Running SQL."""

import json
from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict

from icewake.api import json_rows
from icewake.api.visit import Visiting
from icewake.result import Result

router = APIRouter(prefix="/v1", tags=["SQL"])


class Script(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sql: str
    params: list[Any] | None = None
    safe_numbers: bool = False


@router.post("/sql")
async def run_sql(visit: Visiting, script: Script) -> Response:
    result = await visit.sql(script.sql, script.params or ())
    return StreamingResponse(_as_json(result, script.safe_numbers), media_type="application/json")


def _as_json(result: Result, safe_numbers: bool) -> Iterator[bytes]:
    head = {
        "columns": result.columns,
        "types": json_rows.type_names(result.schema),
        "message": result.message,
        "rows_affected": result.rows_affected,
        "stats": result.stats,
        "ranges": result.ranges,
    }
    yield json.dumps(head)[:-1].encode() + b', "rows": ['
    for index, batch in enumerate(filter(len, result.to_reader())):
        yield b"," * bool(index) + json_rows.rows_of(batch, safe_numbers)
    yield b"]}"
