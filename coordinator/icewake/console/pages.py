"""The console's files. They hold no data, so they need no token."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}

router = APIRouter(include_in_schema=False)


@cache
def _files() -> dict[str, bytes]:
    """A request names a key here, and never a path on the disk."""
    return {path.relative_to(STATIC).as_posix(): path.read_bytes() for path in STATIC.rglob("*") if path.is_file()}


@cache
def _policy() -> str:
    """The import map is the one inline script, as browsers take it in no other way."""
    (import_map,) = re.findall(rb'<script type="importmap">(.*?)</script>', _files()["index.html"], re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(import_map).digest()).decode()
    return (
        f"default-src 'none'; script-src 'self' 'sha256-{digest}'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types layout"
    )


@router.api_route("/", methods=["GET", "HEAD"])
async def console_page(request: Request) -> Response:
    return await console_file(request, "index.html")


@router.get("/console/{name:path}")
async def console_file(request: Request, name: str) -> Response:
    if (content := _files().get(name)) is None:
        raise HTTPException(404)
    headers = {
        "ETag": f'"{hashlib.sha256(content).hexdigest()[:32]}"',
        "Cache-Control": "no-cache",  # so that an upgrade never leaves a browser with files of two releases
        "Content-Security-Policy": _policy(),
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
    }
    if headers["ETag"] in request.headers.get("If-None-Match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=_MEDIA_TYPES.get(Path(name).suffix, "text/plain"))
