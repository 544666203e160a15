"""The service in a thread of the test, which spares it the start of a process."""

import socket
import threading
from contextlib import contextmanager

from support import ROOT

from harpist.models.serve.app import app_of
from harpist.models.serve.connections import server_of
from harpist.models.serve.hosts import guarded
from harpist.models.serve.live import LiveModel

HOSTILE = "</pre></script><b>x"
RELEASED = ROOT / "tests/formats/0.2.0"


@contextmanager
def serving(model):
    """Yield the address of a result's model, or of a `LiveModel`."""
    live = model if isinstance(model, LiveModel) else LiveModel(model.path, None)
    server = server_of(guarded(app_of(live), ["proxy.example"], "127.0.0.1"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield url
        finally:
            server.should_exit = server.force_exit = True
            thread.join()
