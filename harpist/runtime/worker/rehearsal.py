"""Compiles a plugin's later kernels on a second core, while the workers compile those that read.

It does so in a plugin's first run on a machine, in a process that ends with its worker.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

from harpist.errors import UserError
from harpist.folders import cache_folder
from harpist.runtime import machine
from harpist.runtime.plugins.request import Request
from harpist.runtime.plugins.signature import find_plugin
from harpist.version import __version__

BUILT_IN = "harpist.algorithms.rehearsals"  # It builds on the runtime, so it is found by name.


@contextmanager
def rehearsing(request: Request) -> Iterator[None]:
    """Run the rehearsal beside the block, if it is the first run. One worker of a host calls."""
    plugin = request.plugin
    has_one = plugin.is_built_in or (plugin.declaration and plugin.declaration.rehearsal)
    is_wanted = plugin.origin and (has_one or any(e.reader.gives_rows for e in plugin.inputs))
    mark = _mark_of(str(plugin.origin)) if is_wanted and machine.cores() > 1 else None
    if mark is None or mark.exists():
        yield
        return
    options = {option.name: request.options[option.name] for option in plugin.options}
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        env=machine.worker_environment(threads=1),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,  # The job itself will meet any error, and report it.
    )
    with process:
        try:
            with suppress(OSError):
                os.write(process.stdin.fileno(), pickle.dumps((sys.path, plugin.origin, options)))  # type: ignore[union-attr]
            yield
        finally:
            process.kill()
    with suppress(OSError):
        mark.touch()


def _mark_of(origin: str) -> Path | None:
    """The file that says that a plugin has run with this installation, or None without a cache."""
    try:
        return (
            cache_folder("kernels")
            / f"ran-{zlib.crc32(repr([origin, __version__, sys.prefix]).encode()):08x}"
        )
    except UserError:
        return None


def _rehearse() -> None:
    """Call the plugin's rehearsal or else the parser of numbers, which compiles slowest."""
    sys.path[:], origin, options = pickle.load(sys.stdin.buffer)
    threading.Thread(target=lambda: os.read(0, 1) or os._exit(0), daemon=True).start()
    plugin = find_plugin(origin)
    if plugin.declaration and plugin.declaration.rehearsal:
        plugin.declaration.rehearsal(options)
        return
    if plugin.is_built_in and import_module(BUILT_IN).rehearse_training(plugin.name, options):
        return
    import numpy as np

    from harpist.io.parsing.cells import Cells
    from harpist.io.parsing.numbers import Notation

    Notation().read(Cells.of_texts(["1.5"]).as_records(), np.zeros(1, np.int64))


if __name__ == "__main__":
    gc.set_threshold(100_000)
    _rehearse()
