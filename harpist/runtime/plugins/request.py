"""A job as the user asked for it, and the command that repeats it."""

import math
import os
import shlex
import time
from dataclasses import dataclass, field, replace

from harpist.io.results.checksums import Manifest
from harpist.io.results.folder import DamagedResultError, read_manifest
from harpist.io.results.output import Output
from harpist.io.storage.file import File
from harpist.io.storage.schemes import storage_for
from harpist.io.storage.swap import MARKER
from harpist.runtime.events import Listener, Note
from harpist.runtime.plugins.identity import Identity
from harpist.runtime.plugins.options import Option, OptionValue
from harpist.runtime.plugins.settings import JobSettings
from harpist.runtime.plugins.signature import Plugin
from harpist.runtime.result import load

_COMPRESSED = ".gz", ".bz2", ".xz", ".zst", ".parquet", ".orc"  # Typically to a third.
_THREADS_FOR_A_WORKER = 32  # A thread is worth starting for so much less work than a process.


@dataclass(frozen=True)
class Request:
    """A checked job, which every worker gets a copy of."""

    plugin: Plugin
    paths: dict[str, list[str]]  # By input, as given.
    files: dict[str, list[File]]
    options: dict[str, OptionValue]  # The plugin's and its readers', defaults included.
    settings: JobSettings
    output: Output
    notes: list[str]
    identity: Identity
    watched: list[File]  # The files that must not change during the job.
    aliases: dict[str, str]  # What messages call each file that holds data from memory.
    is_restart: bool = False  # Whether an earlier attempt at this very request lost a worker.
    width: int | None = None  # Of the user's terminal, if there is one.
    started: float = field(default_factory=time.time)

    @property
    def weight(self) -> float:
        """The inputs' size, in units of as much as repays the start of a second worker."""
        return sum(
            file.size * (3 if file.name.endswith(_COMPRESSED) else 1) / each.reader.bytes_per_worker
            for each in self.plugin.inputs
            for file in self.files.get(each.name, ())
        )

    @property
    def useful_cores(self) -> float:
        """How many cores its inputs can keep busy. The work on a model follows from no size."""
        has_model = any(e.reader.takes_result and e.name in self.files for e in self.plugin.inputs)
        return math.inf if has_model else 1 + int(self.weight * _THREADS_FOR_A_WORKER)

    def as_begun(self, manifest: Manifest) -> "Request":
        """This job with the defaults of the release that began it, and wrote this manifest."""
        former, fixed = self.identity.former_defaults(manifest), self.identity.fixed
        identity = replace(self.identity, fixed=fixed | {"options": fixed["options"] | former})
        return replace(self, options=self.options | former, identity=identity)

    def is_finished(self) -> bool:
        """Whether the output holds a result, of whatever job."""
        return storage_for(path := self.output.path).find(os.path.join(path, MARKER)) is not None

    def is_done(self, listener: Listener) -> bool:
        """Whether a job that may resume finds its own result, and finds it whole."""
        if not ((self.settings.resume or self.is_restart) and self.is_finished()):
            return False
        try:
            if self.identity.changes_since(read_manifest(self.output.path)[1]):
                return False
            load(self.output.path).verify()
        except DamagedResultError as error:
            listener(Note(f"The work is not done, because {error}"))
            return False
        listener(Note(f"The work is done already, and the result is in {self.output.path}."))
        return True

    def command(self, workers: int) -> str | None:
        """The command that repeats this run, or None if its function or its data has no file."""
        plugin = self.plugin
        if plugin.origin is None or self.aliases:
            return None
        words = ["harpist", *(["run"] if ":" in plugin.origin else []), plugin.origin]
        for each in plugin.inputs:
            paths = [f"./{p}" if p.startswith("-") else p for p in self.paths.get(each.name, ())]
            words += paths if each.is_positional else [f"{each.option.flag}={p}" for p in paths]
        values = self.options | vars(self.settings)
        values["threads"] = None if values["threads"] == 1 else values["threads"]  # As -n implies.
        for option in [*plugin.run_options, *plugin.job_options]:
            if values[option.name] != option.default and option.name not in ("workers", "seed"):
                words += _flag_words(option, values[option.name])
        return shlex.join([*words, "-n", str(workers), "--seed", str(self.settings.seed)])


def _flag_words(option: Option, value: OptionValue) -> list[str]:
    """The words that give an option this value on a command line."""
    if option.kind is bool:
        return [option.flag if value else option.flag.replace("--", "--no-", 1)]
    if isinstance(value, list | tuple):
        items = [str(item).replace('"', '""') for item in value]
        value = ",".join(f'"{item}"' if "," in item or '"' in item else item for item in items)
    return [f"{option.flag}={value}"] if str(value).startswith("-") else [option.flag, str(value)]
