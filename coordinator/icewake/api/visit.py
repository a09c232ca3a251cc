"""One request of one token's holder, and the way to do work for it."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from icewake.activity import Activity
from icewake.api.service import Service
from icewake.remote.errors import UnavailableError
from icewake.result import Result
from icewake.session import last
from icewake_shared.errors import ConflictError, IcewakeError, TimeLimitError
from icewake_shared.model.access import Caller
from icewake_shared.model.tenant import Token
from icewake_shared.syntax.parser import parse_script
from icewake_workers.context import PUBLIC, Context, Schema
from icewake_workers.runtime import Runtime
from icewake_workers.statements.dispatch import execute

T = TypeVar("T")

_WATCH_SECONDS = 0.1


class Visit:
    def __init__(self, service: Service, token: Token, runtime: Runtime, request: Request, body: bytes) -> None:
        self.service = service
        self.token = token
        self.runtime = runtime
        self.body = body
        self._request = request
        self._deadline = time.monotonic() + service.settings.query_seconds
        self._reason: IcewakeError | None = None
        self._context: Context | None = None

    async def run(self, work: Callable[[Context], T]) -> T:
        """Do the work on a thread of the pool, with the caller's rights."""
        return await self._in_a_slot(lambda: work(self.context()))

    async def sql(self, script: str, params: Sequence[object] = ()) -> Result:
        return await self._in_a_slot(lambda: last(self._each(script, params)))

    def context(self, schema: Schema = PUBLIC) -> Context:
        """For the next statement of work that is in the pool. It is the one that a halt reaches."""
        if self._reason:
            raise self._reason
        self._context = Context(self.runtime, schema, caller=Caller.holding(self.token))
        return self._context

    def _each(self, script: str, params: Sequence[object]) -> Any:
        schema = PUBLIC
        for located in parse_script(script, params):
            context = self.context(schema)
            activity = Activity(context, self.service.fleet.scheduler(self.runtime).drive, located, script)
            context.drive = activity.drive
            yield Result(execute(context, located, script), context, is_query=activity.only_reads)
            schema = context.schema

    async def _in_a_slot(self, work: Callable[[], T]) -> T:
        pool, tenant = self.service.pool, self.token.tenant
        turn = pool.enqueue(tenant)
        leave = partial(pool.leave, tenant, turn)
        try:
            while not await _is_done(turn):
                if reason := await self._reason_to_halt():
                    raise reason
        except BaseException:
            leave()
            raise
        outcome = pool.start(work)
        outcome.add_done_callback(lambda _: leave())
        while not await _is_done(outcome):
            self._reason = self._reason or await self._reason_to_halt()
            if self._reason and self._context:
                self._context.executor.halt.trip(self._reason)
        return outcome.result()

    async def _reason_to_halt(self) -> IcewakeError | None:
        now, halt_at = time.monotonic(), self.service.halt_at
        if now > self._deadline:
            seconds = self.service.settings.query_seconds
            return TimeLimitError(f"The request was halted at the server's limit of {seconds:g} seconds. Use a task.")
        if halt_at is not None and now > halt_at:
            return UnavailableError("The request was halted, because this server is stopping. Try again.")
        return ConflictError("The statement was cancelled.") if await self._request.is_disconnected() else None


async def _is_done(future: asyncio.Future[Any]) -> bool:
    if not future.done():
        await asyncio.wait([future], timeout=_WATCH_SECONDS)
    return future.done()


_BEARER = HTTPBearer(auto_error=False, scheme_name="bearer", description="From `icewake token create`.")


async def _visit(request: Request, _: Annotated[object, Depends(_BEARER)]) -> Visit:
    """The door has checked the token. The scheme is named here for OpenAPI."""
    visit: Visit = request.scope["visit"]
    return visit


Visiting = Annotated[Visit, Depends(_visit)]
