"""A job as the user asked for it: what it follows from, and the command that repeats it."""

import os
import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from harpist.io.results.output import MANIFEST, MARKER, Output
from harpist.io.storage.file import File, UrlPath
from harpist.io.storage.schemes import storage_for
from harpist.runtime import machine
from harpist.runtime.events import Listener, Note
from harpist.runtime.plugins.options import Option
from harpist.runtime.plugins.settings import JobSettings, hosts_of
from harpist.runtime.plugins.signature import Plugin
from harpist.runtime.result import load

_TYPICAL_COMPRESSION = 3


@dataclass(frozen=True)
class Request:
    plugin: Plugin
    paths: dict[str, list[str]]  # By input, as given.
    files: dict[str, list[File]]
    options: dict[str, Any]  # The plugin's and its readers', defaults included.
    settings: JobSettings
    output: Output
    notes: list[str]
    contents: dict[str, int] = field(default_factory=dict)  # Checksums of data that was in memory.
    started: float = field(default_factory=time.time)

    def workers(self) -> int:
        if self.settings.workers:
            return self.settings.workers
        if hosts := hosts_of(self.settings):
            return sum(slots for _, slots in hosts)
        repaid = sum(
            _estimated_size(file) / each.reader.bytes_per_worker
            for each in self.plugin.inputs
            for file in self.files.get(each.name, ())
        )
        return max(1, min(1 + int(repaid), machine.cores() // self.settings.threads))

    def identity(self) -> dict[str, Any]:
        """All that a result follows from, as result.json records it."""
        inputs = [
            self._described(name, _stamp(file))
            for name, files in self.files.items()
            for file in files
        ]
        for name, path in self.options.items():
            is_local_file = isinstance(path, os.PathLike) and os.path.isfile(path)
            if is_local_file or isinstance(path, UrlPath):
                inputs.append(self._described(name, File.at(path)))
        source = self.plugin.source()
        return {
            "plugin": self.plugin.name,
            "options": {name: _as_json(value) for name, value in self.options.items()},
            "seed": self.settings.seed,
            "inputs": [*inputs, source] if source else inputs,
        }

    def _described(self, input: str, file: File) -> dict[str, Any]:
        if file.path in self.contents:
            path, crc = f"{file.name} in memory", self.contents[file.path]
            return {"input": input, "path": path, "size": file.size, "crc32": crc}
        return {"input": input, "path": file.path, "size": file.size, "modified": file.modified}

    def changes_since(self, manifest: Mapping[str, Any]) -> list[str]:
        """The options and the files in which an earlier job's `identity` differs."""
        now, then = (
            {key: job[key] for key in ("plugin", "seed")}
            | job["options"]
            | {entry.get("path", "the plugin's code"): entry for entry in job["inputs"]}
            for job in (self.identity(), manifest)
        )
        return sorted(key for key in now | then if now.get(key) != then.get(key))

    def is_finished(self) -> bool:
        """Whether the output holds a result, of whatever job."""
        return storage_for(path := self.output.path).find(os.path.join(path, MARKER)) is not None

    def is_done(self, listener: Listener) -> bool:
        """Whether --resume finds this very job's result."""
        if not (self.settings.resume and self.is_finished()):
            return False
        if self.changes_since(load(self.output.path).manifest):
            return False
        listener(Note(f"The work is done already, and the result is in {self.output.path}."))
        return True

    def restarted(self) -> "Request":
        return replace(self, settings=replace(self.settings, resume=True))

    def command(self, workers: int) -> str | None:
        """What repeats this run, if a command can."""
        plugin = self.plugin
        if plugin.origin is None:
            return None
        words = ["harpist", *(["run"] if ":" in plugin.origin else []), plugin.origin]
        for each in plugin.inputs:
            paths = [f"./{p}" if p.startswith("-") else p for p in self.paths.get(each.name, ())]
            words += paths if each.is_positional else [f"{each.option.flag}={p}" for p in paths]
        values = self.options | vars(self.settings)
        for option in [*plugin.options, *plugin.reader_options, *plugin.job_options]:
            if values[option.name] != option.default and option.name not in ("workers", "seed"):
                words += _flag_words(option, values[option.name])
        return shlex.join([*words, "-n", str(workers), "--seed", str(self.settings.seed)])


def _stamp(file: File) -> File:
    """A result folder changes when, and only when, its manifest does."""
    if not file.is_folder:
        return file
    return File.at(os.path.join(file.path, MANIFEST))


def _estimated_size(file: File) -> int:
    is_compressed = file.name.endswith((".gz", ".bz2", ".xz", ".zst", ".parquet", ".orc"))
    return file.size * (_TYPICAL_COMPRESSION if is_compressed else 1)


def _as_json(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    is_odd = isinstance(value, os.PathLike) or (isinstance(value, float) and value - value != 0)
    return str(value) if is_odd else value


def _flag_words(option: Option, value: Any) -> list[str]:
    if option.kind is bool:
        return [option.flag if value else option.flag.replace("--", "--no-", 1)]
    if option.is_list and value is not None:
        items = [str(item).replace('"', '""') for item in value]
        value = ",".join(f'"{item}"' if "," in item or '"' in item else item for item in items)
    return [f"{option.flag}={value}"] if str(value).startswith("-") else [option.flag, str(value)]
