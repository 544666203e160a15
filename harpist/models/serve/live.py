"""The model that is being served, and its replacement when its folder gets a new result."""

import gc
import sys
import threading
from typing import NamedTuple

import numpy as np
from pydantic_core import to_json

from harpist import Frame, Result, UserError, load
from harpist.io.results.checksums import Manifest
from harpist.io.results.folder import read_manifest
from harpist.learn.doubts import gathered_doubts
from harpist.models.copies import private_copy
from harpist.models.serve.methods import Method, methods_of
from harpist.runtime.console import write

_POLL_SECONDS = 0.5


class Loaded(NamedTuple):
    """A result with its model's kernels warm."""

    result: Result
    methods: dict[str, Method]

    def answer(self, name: str, arguments: dict[str, object]) -> bytes:
        """Call a served method, and return the JSON of the reply."""
        arrays, found = self.methods[name].arrays, self.methods[name].member
        with gathered_doubts() as doubts:
            if callable(found):
                found = found(
                    **{k: np.asarray(v) if k in arrays else v for k, v in arguments.items()}
                )
        reply = {"result": found, "notes": doubts.notes()}
        return to_json(reply, inf_nan_mode="null", fallback=_plain)


class LiveModel:
    """Holds the newest whole result of a folder. A request keeps the one that it began with."""

    def __init__(self, folder: str, plugin: str | None) -> None:
        self._folder, self._plugin = folder, plugin
        original = load(folder, plugin)
        original.model  # noqa: B018  It refuses a result without one, by the user's own path.
        self._seen: Manifest = original.manifest
        self.current = self._loaded(original)

    def watch(self, stop: threading.Event) -> None:
        """Look for a new result until told to stop."""
        while not stop.wait(_POLL_SECONDS):
            try:
                manifest = read_manifest(self._folder)[1]
            except UserError:  # It is being replaced just now.
                continue
            if manifest != self._seen:
                self._seen = manifest
                write(f"{self._replace()}\n", sys.stderr)

    def _replace(self) -> str:
        """Serve the folder's result if it works and has the same routes. Says what happened."""
        try:
            new = self._loaded(load(self._folder, self._plugin))
        except Exception as error:
            return f"Still serving the earlier model, as the new one does not load: {error}"
        if _routes(new) != _routes(self.current):
            return "Still serving the earlier model, as the new one has other methods."
        self.current = new
        gc.collect()  # A result and its model refer to each other.
        return f"Serving the new model in {self._folder}."

    def _loaded(self, original: Result) -> Loaded:
        """Copy a result, as its model may read files later, and make each example call."""
        result = private_copy(original.stored_files(), self._plugin)
        loaded = Loaded(result, methods_of(result))
        if not loaded.methods:
            raise UserError(f"the model of {result.plugin} has no method to serve")
        for name, method in loaded.methods.items():
            if method.example is not None:
                loaded.answer(name, method.example)
        return loaded


def _routes(loaded: Loaded) -> dict[str, list[str]]:
    """The names of each method's arguments."""
    return {name: [*method.arguments.model_fields] for name, method in loaded.methods.items()}


def _plain(value: object) -> object:
    """What JSON holds for an array or a frame."""
    if isinstance(value, Frame):
        return value.records()
    return value.tolist()  # type: ignore[attr-defined]
