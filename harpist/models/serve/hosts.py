"""Keeps the pages of other sites away from a service that has no login.

Such a page can have a browser post to the loopback address, and can read the replies once it has
pointed a name of its own there. The first shows in `Origin`, and the second in `Host`.
"""

import ipaddress
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from harpist.errors import printable


def guarded(app: ASGIApp, names: Collection[str], own: str) -> ASGIApp:
    """Let through only requests for the `own` host or one of the names, and from no other site."""
    allowed = {*map(_name_in, names)} - {""}

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        if not (_is_local(name := _name_in(host)) or name in allowed or name == own.lower()):
            await _refusal("Host", host)(scope, receive, send)
        elif origin and origin.partition("://")[2] != host and _name_in(origin) not in allowed:
            await _refusal("Origin", origin)(scope, receive, send)
        else:
            await app(scope, receive, send)

    return guard


def _refusal(header: str, value: str) -> JSONResponse:
    """Name the header, and the flag that would allow it."""
    advice = "If it is yours, start the service with --allow-host NAME."
    return JSONResponse({"error": f"the {header} '{printable(value)}' is foreign. {advice}"}, 403)


def _name_in(address: str) -> str:
    """The host's name in lower case, without a scheme or a port. Blank if there is none."""
    with suppress(ValueError):
        return urlsplit(address if "//" in address else f"//{address}").hostname or ""
    return ""


def _is_local(name: str) -> bool:
    """Whether a name always means this machine."""
    with suppress(ValueError):
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    return False
