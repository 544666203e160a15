"""Listens, and serves a model until it is stopped."""

import ipaddress
import socket
import sys
import threading
from collections.abc import Sequence

from harpist.errors import UserError
from harpist.runtime.console import write


def serve(folder: str, host: str, port: int, plugin: str | None, names: Sequence[str] = ()) -> None:
    """Load and warm the model, and only then open the port.

    On the loopback address, or if there are any `names`, a request must be for this machine or for
    one of them.
    """
    try:
        from harpist.models.serve.app import app_of
        from harpist.models.serve.connections import server_of
        from harpist.models.serve.hosts import guarded
        from harpist.models.serve.live import LiveModel
    except ModuleNotFoundError as error:
        raise UserError(f"serve needs an extra: pip install '.[serve]' ({error})") from None
    live = LiveModel(folder, plugin)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise UserError(f"cannot listen on {host}, port {port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Its connections inherit that.
    address, port = listener.getsockname()[:2]
    write(warning_for(address), sys.stderr)
    shown = f"[{address}]" if ":" in address else address
    write(f"Serving {folder} at http://{shown}:{port}/\n", sys.stdout)
    stop = threading.Event()
    threading.Thread(target=live.watch, args=(stop,), daemon=True).start()
    app, is_open = app_of(live), warning_for(address) and not names
    try:
        server_of(app if is_open else guarded(app, names, host)).run([listener])
    except KeyboardInterrupt:  # That is how a server is meant to end.
        pass
    finally:
        stop.set()


def warning_for(address: str) -> str:
    """What to tell a user who listens on this address."""
    if ipaddress.ip_address(address).is_loopback:
        return ""
    return f"Warning: there is no login, so whoever can reach {address} can use the model.\n"
