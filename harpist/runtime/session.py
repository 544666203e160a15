"""Workers that stay up between jobs, with their kernels loaded and their data parsed."""

from __future__ import annotations

import os
import secrets
import sys
import threading
import weakref
from collections import defaultdict
from dataclasses import replace
from typing import Self

from harpist.errors import UserError, suggestion
from harpist.io.options import DocumentOptions, RatingOptions, TableOptions
from harpist.io.storage.file import File
from harpist.io.storage.listing import list_files
from harpist.io.storage.schemes import locate
from harpist.process import Scratch
from harpist.runtime.api import run_by
from harpist.runtime.console import Console, write
from harpist.runtime.declaration import PluginFunction
from harpist.runtime.in_memory import Data, Dataset, checksums_in, paths_of
from harpist.runtime.inputs.ahead import read_ahead
from harpist.runtime.job.job import Job
from harpist.runtime.launch.capacity import shared_out
from harpist.runtime.launch.crew import Crew
from harpist.runtime.launch.launcher import launch
from harpist.runtime.launch.mpiexec import cores_of_each_host
from harpist.runtime.plugins.chains import with_rows_of_results
from harpist.runtime.plugins.options import Option, OptionValue, options_of
from harpist.runtime.plugins.preparation import ListedPath
from harpist.runtime.plugins.request import Request
from harpist.runtime.plugins.samples import resolve_sample
from harpist.runtime.plugins.settings import JobSettings
from harpist.runtime.plugins.signature import find_plugin, plugin_for
from harpist.runtime.result import Result

_OF_THE_WORKERS = ("workers", "threads", "hosts", "hostfile", "interface", "mpi")


class Session:
    """Workers that stay up for many jobs, as in `with harpist.Session(workers=4) as session`.

    A job that fails raises as in `harpist.run`, and the session stays usable. Its workers end when
    it is closed or dropped, and when the calling process ends in any way. A fork of that process
    starts workers of its own.

    Args:
        workers: The number of processes. The default is one for each core, on any hosts.
        **options: Other options of every job, such as `threads`, `hosts` and `quiet`.

    Attributes:
        workers: The number of processes.
    """

    def __init__(self, workers: int | None = None, **options: OptionValue) -> None:
        self._options = _parsed(
            options | {"workers": workers}, options_of(JobSettings), "a session"
        )
        self._options["threads"] = self._options.get("threads") or 1
        settings = JobSettings(**self._options)
        usual = max(1, cores_of_each_host(settings) // self._options["threads"])
        self.workers, settings = shared_out(settings, usual)
        self._options["workers"], self._settings = self.workers, settings
        self._inputs: weakref.WeakSet[Scratch] = weakref.WeakSet()
        self._crews = [Crew(self.workers, settings)]  # The one that is up, for `_end` to find.
        self._datasets: weakref.WeakValueDictionary[str, Dataset] = weakref.WeakValueDictionary()
        self._checksums: dict[str, int] = {}
        self._modules: dict[str, str] = {}  # Fingerprints of the user's code that workers have run.
        self._locks: dict[int, threading.Lock] = defaultdict(threading.Lock)  # One for each fork.
        self._end = weakref.finalize(self, _end, self._crews, self._inputs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __deepcopy__(self, memo: object) -> Session:
        return (
            self  # scikit-learn copies an estimator's parameters, and each copy needs the workers.
        )

    def close(self) -> None:
        """End the workers. The results of their jobs stay valid."""
        self._end()

    def read(self, data: Data, /, **options: OptionValue) -> Dataset:
        """Have the workers parse an input once, and keep it in their memory.

        Ratings and tables of numbers are parsed now. Text, or a table that a plugin reads in
        another way, is parsed by the first job that does so, and is kept from then on.

        Args:
            data: A path, a list of paths, an array, a data frame or a SciPy matrix.
            **options: How to read it, such as `separator`. They apply to each job that takes it.

        Returns:
            An input for this session's `run`.
        """
        self._require_open()
        known = [
            o for kind in (TableOptions, RatingOptions, DocumentOptions) for o in options_of(kind)
        ]
        options = _parsed(options, known, "session.read")
        name, notes = secrets.token_hex(8), list[str]()
        self._inputs.add(scratch := Scratch())
        os.mkdir(folder := os.path.join(scratch.path, name))
        paths = [ListedPath(path) for path in paths_of(data, os.path.join(folder, "input"), True)]
        self._checksums |= checksums_in(folder)
        urls = [locate(resolve_sample(path), self._settings.hdfs_url)[0] for path in paths]
        files = with_rows_of_results(list_files(urls, notes, self._settings.require_success))
        paths[0].files = files = [replace(file, dataset=name) for file in files]
        dataset = self._datasets[name] = Dataset(name, list(paths), options)
        scratch.tie_to(dataset)
        own = {key: self._options[key] for key in _OF_THE_WORKERS if key in self._options}
        run_by(self._launch, _reader_of(files, options), (), own | {"quiet": True})
        for note in () if self._settings.quiet else notes:
            write(f"{note}\n", sys.stderr)
        return dataset

    def run(self, plugin: str | PluginFunction, /, *inputs: Data, **options: OptionValue) -> Result:
        """Run a plugin on this session's workers, and wait for its result.

        Args:
            plugin: As for `harpist.run`.
            *inputs: As for `harpist.run`, or what `read` returned.
            **options: As for `harpist.run`, but for those that describe the workers.

        Returns:
            The result.
        """
        self._require_open()
        found, options = plugin_for(find_plugin(plugin), inputs[0] if inputs else None, options)
        for option in (o for o in found.job_options if o.name in _OF_THE_WORKERS):
            own = self._options.get(option.name, option.default)
            if option.name in options and option.parse(options[option.name]) != own:
                raise UserError(f"`{option.name}` belongs to the session, so pass it to Session")
        of_jobs = {option.name for option in found.job_options}
        given = {name: value for name, value in self._options.items() if name in of_jobs}
        of_readers = {option.name for option in found.reader_options}

        def as_input(value: Data) -> Data:
            if not isinstance(value, Dataset) or self._datasets.get(value.name) is not value:
                return value
            given.update({k: v for k, v in value.options.items() if k in of_readers})
            return value.paths

        paths, named = [*map(as_input, inputs)], {k: as_input(v) for k, v in options.items()}
        return run_by(self._launch, plugin, paths, given | named, self._checksums)

    def _launch(self, request: Request, console: Console) -> None:
        """Run a prepared job. Jobs from several threads take turns."""
        with self._locks[os.getpid()]:
            modules = {k: v for k, v in request.identity.contents.items() if k.endswith(".py")}
            if any(
                self._modules.get(path, content) != content for path, content in modules.items()
            ):
                self._crews[0].end()  # Its workers have imported an earlier version.
                self._modules = {}
            self._modules |= modules
            launch(request, console, self._crew, list(self._datasets))

    def _crew(self) -> Crew:
        """Return the workers, after starting new ones if the last have ended."""
        self._require_open()
        if not self._crews[0].is_ready:
            self._crews[0].end()
            cores_of_each_host(self._settings)  # One may have been lost.
            self._crews[0] = Crew(self.workers, self._settings)
        return self._crews[0]

    def _require_open(self) -> None:
        """Refuse to work once the session is closed."""
        if not self._end.alive:
            raise UserError("this session is closed")


def _reader_of(files: list[File], options: dict[str, OptionValue]) -> PluginFunction:
    """Make the plugin that reads a new dataset."""

    def read(job: Job) -> None:
        read_ahead(job, files, options)

    return read


def _parsed(given: dict[str, OptionValue], known: list[Option], who: str) -> dict[str, OptionValue]:
    """Check the options' names and values."""
    by_name = {option.name: option for option in known}
    if unknown := [name for name in given if name not in by_name]:
        raise UserError(f"{who} has no option {unknown[0]!r}.{suggestion(unknown[0], by_name)}")
    return {name: by_name[name].parse(value) for name, value in given.items()}


def _end(crews: list[Crew], inputs: weakref.WeakSet[Scratch]) -> None:
    """End a session's workers and remove its files."""
    crews[0].end()
    for scratch in list(inputs):
        scratch.remove()
