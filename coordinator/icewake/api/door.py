"""What a request passes before it reaches a route. Of a caller without a token, no body is read."""

import asyncio
import re
import time

import numpy as np
from prometheus_client import Counter, Histogram
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from icewake.api import faults
from icewake.api.service import Service
from icewake.api.visit import Visit
from icewake.remote.errors import RequestError, UnavailableError
from icewake_shared.errors import (
    IcewakeError,
    LimitError,
    NotFoundError,
    UnauthenticatedError,
)
from icewake_shared.model.tenant import Token
from icewake_shared.state import tokens
from icewake_workers.runtime import Runtime

MAX_BODY_BYTES = 32 * 10**6
MAX_BODY_NESTING = 64
BODY_SECONDS = 120

REQUESTS = Counter("icewake_api_requests", "Requests that were answered", ["method", "route", "status"])
SECONDS = Histogram("icewake_api_request_seconds", "Time taken to answer a request", ["route"])

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NO_BRACKET = bytes(set(range(256)) - set(b"[]{}"))


class _TooLargeError(LimitError):
    def __init__(self) -> None:
        super().__init__(f"A request may have {MAX_BODY_BYTES // 10**6} MB at most. Split it, or use COPY INTO.")


class Door:
    def __init__(self, app: ASGIApp, service: Service, has_api: bool) -> None:
        self._app = app
        self._service = service
        self._has_api = has_api

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.monotonic(), 0
        is_guarded = self._has_api and f"{scope['path']}/".startswith("/v1/")

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                if is_guarded:
                    MutableHeaders(scope=message).update(
                        {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
                    )
            await send(message)

        try:
            await (self._guarded if is_guarded else self._app)(scope, receive, sending)
        except ClientDisconnect:
            pass
        except Exception as error:
            if status:  # the reply is cut short, which the caller can tell
                raise
            await faults.internal(error)(scope, receive, sending)
        finally:
            route = getattr(scope.get("route"), "path", "") or "other"
            method = scope["method"] if scope["method"] in _METHODS else "other"
            REQUESTS.labels(method, route, status or 499).inc()
            SECONDS.labels(route).observe(time.monotonic() - began)

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._service.requests += 1
        try:
            try:
                visit = await self._admit(Request(scope, receive))
            except IcewakeError as error:
                return await faults.refusal(error, 413 if isinstance(error, _TooLargeError) else None)(
                    scope, receive, send
                )
            scope["visit"] = visit
            # Every body is JSON, whatever `curl -d` calls it. No cookie lets anyone in, so forms can forge nothing.
            MutableHeaders(scope=scope)["Content-Type"] = "application/json"
            unread: list[Message] = [{"type": "http.request", "body": visit.body}]

            async def replaying() -> Message:
                return unread.pop() if unread else await receive()

            await self._app(scope, replaying, send)
        finally:
            self._service.requests -= 1

    async def _admit(self, request: Request) -> Visit:
        if self._service.is_draining:
            raise UnavailableError("This server is stopping. Try again.")
        scheme, _, text = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not text.strip():
            raise UnauthenticatedError(
                "This needs a token, in the header `Authorization: Bearer <token>`. `icewake token create` makes one."
            )
        token, runtime = await run_in_threadpool(self._authenticate, text.strip())
        self._service.count_request(runtime.tenant)
        return Visit(self._service, token, runtime, request, await _body_of(request))

    def _authenticate(self, text: str) -> tuple[Token, Runtime]:
        token = tokens.authenticate(self._service.runtimes.state, text)
        try:
            return token, self._service.runtimes.get(token.tenant)
        except NotFoundError:
            raise UnauthenticatedError(f"The token is for tenant {token.tenant}, which is not served here.") from None


async def _body_of(request: Request) -> bytes:
    if int(request.headers.get("Content-Length", 0)) > MAX_BODY_BYTES:
        raise _TooLargeError
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise _TooLargeError
    except TimeoutError:
        raise RequestError(f"The body did not arrive within {BODY_SECONDS} seconds.") from None
    if _nesting(body) > MAX_BODY_NESTING:
        raise LimitError(f"The JSON of a request may nest {MAX_BODY_NESTING} deep at most.")
    return bytes(body)


def _nesting(body: bytearray) -> int:
    brackets = np.frombuffer(_STRING.sub(b"", body).translate(None, _NO_BRACKET), np.int8)
    opens = np.isin(brackets, list(b"[{")).view(np.int8)
    return int(np.cumsum(opens * 2 - 1, dtype=np.int32).max(initial=0))
