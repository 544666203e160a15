"""The routes, and the replies to bad requests."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException

from harpist import UserError, report
from harpist.models.serve.live import LiveModel
from harpist.models.serve.methods import MAX_PRODUCT, Method
from harpist.version import __version__

MAX_BODY_BYTES = 8 << 20

_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:"
)


class Reply(BaseModel):
    """What the method returned, and its doubts about the input. A table is a list of objects."""

    result: Any
    notes: list[str]


class Refusal(BaseModel):
    """What was wrong with the request."""

    error: str


def app_of(live: LiveModel) -> FastAPI:
    """Make an application with a route for each method of the model."""
    title = f"A model of {live.current.result.plugin}"
    app = FastAPI(title=title, version=__version__, docs_url=None, redoc_url=None)
    runner = ThreadPoolExecutor(1)  # So a model need not be thread-safe, and /health never waits.
    for name, method in live.current.methods.items():
        app.add_api_route(
            f"/{name}",
            _endpoint(live, name, runner),
            methods=["POST"],
            operation_id=name,
            summary=method.about,
            responses={200: {"model": Reply}, "4XX": {"model": Refusal}},
            openapi_extra={"requestBody": _described(method)},
        )

    @app.get("/health", summary="Say that the model is ready, and which it is.")
    async def health() -> dict[str, Any]:
        result = live.current.result
        return {"status": "ok", "plugin": result.plugin, "checksum": result.manifest.get("crc32")}

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        style = Path(report.__file__).with_name("report.css").read_text("utf-8")
        text = (
            Path(__file__).with_name("page.html").read_text("utf-8").replace("/* style */", style)
        )
        return HTMLResponse(text, headers={"Content-Security-Policy": _POLICY})

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: HTTPException) -> Response:
        routes = ", ".join(f"POST /{name}" for name in live.current.methods)
        hint = f". The model has {routes}." * (error.status_code in (404, 405))
        return JSONResponse({"error": f"{error.detail}{hint}"}, error.status_code, error.headers)

    @app.exception_handler(Exception)
    async def fail(request: Request, error: Exception) -> Response:
        return JSONResponse({"error": "the model failed; the server's log says why"}, 500)

    return app


def _endpoint(
    live: LiveModel, name: str, runner: ThreadPoolExecutor
) -> Callable[[Request], Awaitable[Response]]:
    """Make the function that answers for one method."""

    def answer(body: bytes) -> bytes:
        loaded = live.current
        arguments = _arguments(loaded.methods[name], body)
        try:
            return loaded.answer(name, arguments)
        except (UserError, ValueError, TypeError, OverflowError) as error:
            blamed = next((key for key in arguments if str(error).startswith(key)), None)
            raise HTTPException(422, f"{blamed or ', '.join(arguments)}: {error}") from None

    async def endpoint(request: Request) -> Response:
        body = await _body_of(request)
        reply = await asyncio.get_running_loop().run_in_executor(runner, answer, body)
        return Response(reply, media_type="application/json")

    return endpoint


async def _body_of(request: Request) -> bytes:
    """Read a request's body, but no further than the limit."""
    body, stated = bytearray(), int(request.headers.get("content-length", 0))
    if stated <= MAX_BODY_BYTES:
        async for piece in request.stream():
            body += piece
            if len(body) > MAX_BODY_BYTES:
                break
    if max(stated, len(body)) > MAX_BODY_BYTES:
        raise HTTPException(413, f"the body is over the limit of {MAX_BODY_BYTES >> 20} MB")
    return bytes(body)


def _arguments(method: Method, body: bytes) -> dict[str, object]:
    """Check a body, and return the arguments that it gives."""
    try:
        parsed = method.arguments.model_validate_json(body or b"{}")
    except ValidationError as error:
        # Of a union's alternatives, the one that went furthest tells most.
        worst = max(error.errors(), key=lambda e: (len(e["loc"]), not e["type"].endswith("_type")))
        place = "".join(f"[{part}]" for part in worst["loc"][1:] if isinstance(part, int))
        field = str(worst["loc"][0])[:100] if worst["loc"] else "the body"
        status = 400 if worst["type"] == "json_invalid" else 422
        raise HTTPException(status, f"{field}{place}: {worst['msg']}") from None
    given = {name: value for name, value in parsed if name in parsed.model_fields_set}
    first, batch = next(iter(given.items()), ("", None))
    for name, value in given.items():
        if isinstance(batch, list) and isinstance(value, int) and len(batch) * value > MAX_PRODUCT:
            raise HTTPException(422, f"{name}: times the {first}, it is over {MAX_PRODUCT:,}")
    return given


def _described(method: Method) -> dict[str, object]:
    """The OpenAPI description of a method's request."""
    content = {"schema": method.arguments.model_json_schema()}
    content |= {} if method.example is None else {"example": method.example}
    return {"required": True, "content": {"application/json": content}}
