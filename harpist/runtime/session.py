"""Workers that stay up between jobs, with their kernels loaded and their data parsed."""

import os
import secrets
import sys
import threading
import weakref
from collections import defaultdict
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from itertools import chain
from typing import Self

from harpist.errors import UserError
from harpist.io.options import DocumentOptions, RatingOptions, TableOptions
from harpist.io.storage.listing import list_files
from harpist.io.storage.schemes import locate
from harpist.process import Scratch
from harpist.runtime.api import run_by
from harpist.runtime.console import Console, write
from harpist.runtime.declaration import PluginFunction
from harpist.runtime.in_memory import Data, Dataset, paths_of
from harpist.runtime.inputs.ahead import read_ahead
from harpist.runtime.job.job import Job
from harpist.runtime.launch.capacity import shared_out
from harpist.runtime.launch.crew import Crew
from harpist.runtime.launch.launcher import launch
from harpist.runtime.launch.mpiexec import cores_of_each_host
from harpist.runtime.plugins.chains import with_rows_of_results
from harpist.runtime.plugins.options import OptionValue, checked, options_of
from harpist.runtime.plugins.request import Request
from harpist.runtime.plugins.samples import resolve_sample
from harpist.runtime.plugins.settings import JobSettings
from harpist.runtime.plugins.signature import find_plugin, plugin_for
from harpist.runtime.result import Result

_OF_THE_WORKERS = ("workers", "threads", "hosts", "hostfile", "interface", "mpi")


class Session(AbstractContextManager["Session"]):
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
        options["workers"] = workers
        self._options = checked(options, options_of(JobSettings), "a session")
        threads = self._options["threads"] = self._options.get("threads") or 1
        settings = JobSettings(**self._options)
        usual = max(1, cores_of_each_host(settings) // threads)
        self.workers, self._settings = shared_out(settings, usual)
        self._options["workers"] = self.workers
        self._datasets: weakref.WeakValueDictionary[str, Dataset] = weakref.WeakValueDictionary()
        self._modules: dict[str, str] = {}  # Fingerprints of the user's code that workers have run.
        self._locks: dict[int, threading.Lock] = defaultdict(threading.Lock)  # One for each fork.
        self._held = ExitStack()  # Its workers and its files.
        self._end = weakref.finalize(self, self._held.close)
        self._start()

    def __exit__(self, *_: object) -> None:
        self.close()

    def __deepcopy__(self, memo: object) -> Self:
        return self  # Each of scikit-learn's copies of an estimator needs the workers.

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
        known = chain(*map(options_of, (TableOptions, RatingOptions, DocumentOptions)))
        options = checked(options, known, "session.read")
        name, notes, scratch = secrets.token_hex(8), list[str](), Scratch()
        paths = paths_of(data, os.path.join(self._held.enter_context(scratch), "input"), True)
        urls = [locate(resolve_sample(path), self._settings.hdfs_url)[0] for path in paths]
        found = with_rows_of_results(list_files(urls, notes, self._settings.require_success))
        files = [replace(file, dataset=name) for file in found]
        for path in paths:
            path.files = files if path is paths[0] else []
        dataset = self._datasets[name] = Dataset(name, paths, options)
        scratch.tie_to(dataset)

        def read(job: Job) -> None:
            job.parts.log.aliases = aliases
            read_ahead(job, files, options)

        aliases = {files[0].path: paths[0].alias} if paths[0].alias else {}
        own = {key: self._options[key] for key in _OF_THE_WORKERS if key in self._options}
        run_by(self._launch, find_plugin(read), (), own | {"quiet": True})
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
        found, options = plugin_for(find_plugin(plugin), inputs, options)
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
        return run_by(self._launch, found, paths, given | named)

    def _launch(self, request: Request, console: Console) -> None:
        """Run a prepared job. Jobs from several threads take turns."""
        with self._locks[os.getpid()]:
            modules = {k: v for k, v in request.identity.contents.items() if k.endswith(".py")}
            if any(self._modules.get(path, it) != it for path, it in modules.items()):
                self._crew.end()  # Its workers have imported an earlier version.
                self._modules = {}
            self._modules |= modules
            launch(request, console, self._ready_crew, list(self._datasets))

    def _ready_crew(self) -> Crew:
        """Return the workers, after starting new ones if the last have ended."""
        self._require_open()
        if not self._crew.is_ready:
            self._crew.end()
            cores_of_each_host(self._settings)  # One may have been lost.
            self._start()
        return self._crew

    def _start(self) -> None:
        """Start workers, which end with the session at the latest."""
        self._crew = Crew(self.workers, self._settings)
        self._held.callback(self._crew.end)

    def _require_open(self) -> None:
        """Refuse to work once the session is closed."""
        if not self._end.alive:
            raise UserError("this session is closed")
