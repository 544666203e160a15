"""The model that is being served, and its replacement when its folder gets a new result."""

import gc
import json
import math
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from harpist import Frame, Result, UserError, load
from harpist.io.data.frame import held
from harpist.io.results.checksums import Manifest
from harpist.io.results.folder import DamagedResultError, read_manifest
from harpist.io.results.output import MANIFEST
from harpist.learn.doubts import gathered_doubts
from harpist.models.copies import private_copy
from harpist.models.serve.methods import Method, description_of, methods_of
from harpist.models.serve.replies import reply_of, width_of
from harpist.runtime.console import write

_POLL_SECONDS = 0.5
_STILL = "Still serving the earlier model"
_REST = 10  # A result that does not load is tried again after so many times as long as that took.


class Loaded:
    """A result with the methods that are served."""

    def __init__(self, result: Result, methods: dict[str, Method]) -> None:
        self.result, self.methods = result, methods
        self.description = description_of(result)
        self.width = 1  # The most cells that an example took or gave for a row.

    @cached_property
    def checksum(self) -> int:
        """The `crc32` in result.json, which covers every file. Release 0.1.0 stored none."""
        text = Path(self.result.path, MANIFEST).read_bytes()
        return json.loads(text).get("crc32", zlib.crc32(text))

    def warm(self) -> None:
        """Make each example call, and learn from them how wide the model is."""
        for name, method in self.methods.items():
            if method.example is not None:
                with gathered_doubts():
                    self.width = max(self.width, width_of(self._call(name, method.example)))
                first = next(iter(method.example.values()), None)
                if isinstance(first, list) and first and isinstance(first[0], list | dict):
                    self.width = max(self.width, len(first[0]))

    def reply(self, name: str, arguments: dict[str, object]) -> Iterator[bytes]:
        """Call a served method, and return the pieces of the reply's JSON."""
        with gathered_doubts() as doubts:
            found = self._call(name, arguments)
        return reply_of(found, doubts.notes())

    def answer(self, name: str, arguments: dict[str, object]) -> bytes:
        """Give that reply whole."""
        return b"".join(self.reply(name, arguments))

    def _call(self, name: str, arguments: dict[str, object]) -> object:
        """Call a method. The answer of `apply` gains the columns of the model's legend."""
        found, legend = self.methods[name].call(arguments), self.description.legend
        if name != "apply" or not isinstance(found, Frame) or legend is None:
            return found
        key, *labels = legend.columns
        columns = {it: held(found, it) for it in found}
        for label in labels:
            names = dict(zip(legend[key].tolist(), legend[label].tolist(), strict=True))
            cells = [names.get(cell, "") for cell in found[key].tolist()]
            columns.setdefault(label, np.array(cells, object))
        return Frame(columns)


class LiveModel:
    """Holds the newest whole result of a folder. A call keeps the one that it began with."""

    def __init__(self, folder: str, plugin: str | None) -> None:
        self._folder, self._plugin = folder, plugin
        self.current = self._loaded(original := load(folder, plugin))
        self._seen: Manifest = original.manifest  # It is empty if it could not be read.
        self._retry_at = math.inf

    def watch(self, stop: threading.Event) -> None:
        """Look for a new result until told to stop."""
        while not stop.wait(_POLL_SECONDS):
            write(self.look(), sys.stderr)

    def look(self) -> str:
        """Switch to the folder's result if it is new and fit. Returns any news for the log."""
        start, manifest = time.monotonic(), Manifest()
        try:
            manifest = read_manifest(self._folder)[1]
            if manifest == self._seen and start < self._retry_at:
                return ""
            new = self._loaded(original := load(self._folder, self._plugin))
        except Exception as error:  # Whatever a plugin's class raises, the service goes on.
            if not manifest and not isinstance(error, DamagedResultError):
                return ""  # It is being replaced just now.
            # A repair of its files leaves the manifest as it is, so that is no sign to wait for.
            self._retry_at = start + _REST * (time.monotonic() - start)
            is_news, self._seen = manifest != self._seen, manifest
            return f"{_STILL}, as the new one does not load: {error}\n" * is_news
        self._seen, self._retry_at = original.manifest, math.inf
        if lacking := _calls(self.current) - _calls(new):
            return f"{_STILL}, as the new one lacks {min(lacking)}.\n"
        self.current = new
        gc.collect()  # A result and its model refer to each other.
        return f"Serving the new model in {self._folder}.\n"

    def _loaded(self, original: Result) -> Loaded:
        """Copy a result, as its model may read files later, and warm its kernels."""
        if original.declaration.model is None:
            _blame(original)
        try:
            result = private_copy(original.stored_files(), self._plugin)
            loaded = Loaded(result, methods_of(result))
        except UserError:
            original.verify()
            _blame(original)
            raise
        if not loaded.methods:
            raise UserError(f"the model of {result.plugin} has no method to serve")
        loaded.warm()
        return loaded


def _blame(original: Result) -> None:
    """Raise any error of making a result's model, which then names the user's own folder."""
    original.model  # noqa: B018


def _calls(loaded: Loaded) -> set[str]:
    """Name each method, and each argument of each."""
    return {
        f"/{name}" + f" with {argument}" * bool(argument)
        for name, method in loaded.methods.items()
        for argument in ("", *method.arguments.model_fields)
    }
