"""The routes, and the replies to bad requests.

Long bodies and replies wait in temporary files, and the model makes one call at a time. So the
service needs the memory of one call, however many clients it has and however slow they are.
"""

import asyncio
import re
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from harpist import UserError, report
from harpist.models.serve.arguments import arguments_in
from harpist.models.serve.live import LiveModel, Loaded
from harpist.models.serve.openapi import openapi_of

MAX_BODY_BYTES, MAX_REPLY_BYTES = 8 << 20, 128 << 20

_HELD_BYTES = 1 << 16  # Of one body or reply, in memory.
_LONGEST_ERROR = 1000
_JSON = "application/json"
_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:"
)


def app_of(live: LiveModel) -> Starlette:
    """Make an application that answers with whichever model is current."""
    runner = ThreadPoolExecutor(1)  # So a model need not be thread-safe, and /health never waits.
    page_text = _page()

    def answer(name: str, body: IO[bytes]) -> Response:
        try:
            return _answer(live.current, name, body)
        except HTTPException as error:  # In a future, its traceback would keep the arguments.
            return JSONResponse({"error": error.detail[:_LONGEST_ERROR]}, error.status_code)

    async def call(request: Request) -> Response:
        if (name := request.path_params["name"]) not in live.current.methods:
            raise HTTPException(404)
        if request.method != "POST":
            raise HTTPException(405, headers={"Allow": "POST"})
        with SpooledTemporaryFile(_HELD_BYTES) as body:
            await _receive(request, body)
            return await asyncio.get_running_loop().run_in_executor(runner, answer, name, body)

    async def health(request: Request) -> Response:
        now = live.current
        return JSONResponse({"status": "ok", "plugin": now.result.plugin, "checksum": now.checksum})

    async def openapi(request: Request) -> Response:
        return Response(to_json(openapi_of(live.current), inf_nan_mode="null"), media_type=_JSON)

    async def page(request: Request) -> Response:
        return HTMLResponse(page_text, headers={"Content-Security-Policy": _POLICY})

    async def refuse(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        routes = ", ".join(f"POST /{name}" for name in live.current.methods)
        hint = f". The model has {routes}." * (error.status_code in (404, 405))
        return JSONResponse({"error": error.detail + hint}, error.status_code, error.headers)

    async def fail(request: Request, error: Exception) -> Response:
        return JSONResponse({"error": "the model failed; the server's log says why"}, 500)

    routes = [
        Route("/", page),
        Route("/health", health),
        Route("/openapi.json", openapi),
        Route("/{name}", call, methods=["GET", "POST"]),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: refuse, Exception: fail})


async def _receive(request: Request, body: IO[bytes]) -> None:
    """Take a request's body, but no further than the limit."""
    too_large = f"the body is over the limit of {MAX_BODY_BYTES >> 20} MB"
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise HTTPException(413, too_large)
    try:
        async for piece in request.stream():
            body.write(piece)
            if body.tell() > MAX_BODY_BYTES:
                raise HTTPException(413, too_large)
    except ClientDisconnect:
        raise HTTPException(400, "the client hung up") from None


def _answer(loaded: Loaded, name: str, body: IO[bytes]) -> Response:
    """Call a method with the arguments in a body."""
    body.seek(0)
    arguments = arguments_in(body.read(), loaded, name)
    try:
        pieces = loaded.reply(name, arguments)
    except (UserError, ValueError, TypeError, OverflowError) as error:
        blamed = next((key for key in arguments if str(error).startswith(key)), None)
        raise HTTPException(422, f"{blamed or ', '.join(arguments)}: {error}") from None
    with ExitStack() as stack:
        reply, size = stack.enter_context(SpooledTemporaryFile(_HELD_BYTES)), 0
        for piece in pieces:
            if (size := size + reply.write(piece)) > MAX_REPLY_BYTES:
                limit = f"{MAX_REPLY_BYTES >> 20} MB"
                raise HTTPException(422, f"the reply would be over {limit}. Ask for less at a time")
        reply.seek(0)
        if size <= _HELD_BYTES:
            return Response(reply.read(), media_type=_JSON)
        stack.pop_all()
    return StreamingResponse(_read(reply), headers={"Content-Length": str(size)}, media_type=_JSON)


async def _read(reply: IO[bytes]) -> AsyncIterator[bytes]:
    """Yield a file's content, and close it."""
    with reply:
        while piece := reply.read(_HELD_BYTES):
            yield piece


def _page() -> str:
    """Put the page together. It looks like a report, and is made of a report's parts."""
    own, shared = Path(__file__).parent, Path(report.__file__).parent
    return re.sub(
        r"/\* include (report/)?(\S+) \*/",
        lambda found: ((shared if found[1] else own) / found[2]).read_text("utf-8"),
        (own / "page.html").read_text("utf-8"),
    )
