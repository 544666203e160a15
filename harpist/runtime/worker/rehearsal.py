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

import numpy as np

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
    plugin, mark = request.plugin, None
    has_one = plugin.is_built_in or plugin.declaration.rehearsal
    if plugin.origin and (has_one or any(each.reader.gives_rows for each in plugin.inputs)):
        with suppress(UserError):  # There is no cache.
            code = zlib.crc32(repr([plugin.origin, __version__, sys.prefix]).encode())
            mark = cache_folder("kernels") / f"ran-{code:08x}"
    if mark is None or mark.exists() or machine.cores() == 1:
        yield
        return
    options = {option.name: request.options[option.name] for option in plugin.options}
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        env=machine.worker_environment(threads=1),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,  # The job itself will meet any error, and report it.
    ) as process:
        try:
            with suppress(OSError):
                os.write(process.stdin.fileno(), pickle.dumps((sys.path, plugin.origin, options)))  # type: ignore[union-attr]
            yield
        finally:
            process.kill()
    with suppress(OSError):
        mark.touch()


def _rehearse() -> None:
    """Call the plugin's rehearsal or else the parser of numbers, which compiles slowest."""
    sys.path[:], origin, options = pickle.load(sys.stdin.buffer)
    threading.Thread(target=lambda: os.read(0, 1) or os._exit(0), daemon=True).start()
    plugin = find_plugin(origin)
    if rehearsal := plugin.declaration.rehearsal:
        rehearsal(options)
    elif not (plugin.is_built_in and import_module(BUILT_IN).rehearse_training(origin, options)):
        from harpist.io.parsing.cells import Cells
        from harpist.io.parsing.numbers import Notation

        Notation().read(Cells.of_texts(["1.5"]).as_records(), np.zeros(1, np.int64))


if __name__ == "__main__":
    gc.set_threshold(100_000)
    _rehearse()
