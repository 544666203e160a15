"""Uvicorn, made to drop clients that stall. Itself it times only the pause between requests."""

import asyncio
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_LOOK_SECONDS = 1.0
_PATIENCE = 20  # Looks at a client that keeps the service waiting.
_BYTES_A_LOOK = 4096  # A client that sends faster is not stalling.
_MAX_HEAD_BYTES = 1 << 20  # The parser has no limit of its own for a URL and its headers.


def server_of(app: ASGIApp) -> uvicorn.Server:
    """Make a server that speaks plain HTTP, and logs only what goes wrong."""
    options: dict[str, Any] = {"ws": "none", "lifespan": "off", "timeout_graceful_shutdown": 10}
    return uvicorn.Server(uvicorn.Config(app, http=_Impatient, log_level="warning", **options))


class _Impatient(HttpToolsProtocol):
    """A connection that ends once its client is too slow to send a request or to read a reply."""

    _waited = 0.0
    _head_bytes: int | None = None  # None unless a request's head is arriving.

    def connection_made(self, transport: Any) -> None:
        """Start to look at the client."""
        super().connection_made(transport)
        self._look()

    def connection_lost(self, exc: Exception | None) -> None:
        """Stop looking."""
        self._next_look.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        """Credit the client with what it sent."""
        self._waited = max(0, self._waited - len(data) / _BYTES_A_LOOK)
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > _MAX_HEAD_BYTES:
                self.transport.abort()

    def on_message_begin(self) -> None:
        """Start to count the head."""
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        """Stop counting it."""
        self._head_bytes = None
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        """Give the next request its own time."""
        self._waited = 0
        super().on_response_complete()

    def resume_writing(self) -> None:
        """Credit the client with having read some of a reply."""
        self._waited = 0
        super().resume_writing()

    def shutdown(self) -> None:
        """Let no stalled client hold up the end of the service."""
        self._waited = max(self._waited, _PATIENCE - 2)
        super().shutdown()

    def _look(self) -> None:
        """Count the wait, unless it is the client who waits for the model."""
        cycle = self.cycle
        is_our_turn = cycle and not (cycle.more_body or cycle.response_started)
        self._waited += not is_our_turn or bool(self.transport.get_write_buffer_size())
        self._next_look: asyncio.Handle = self.loop.call_later(_LOOK_SECONDS, self._look)
        if self._waited > _PATIENCE:
            self.transport.abort()
