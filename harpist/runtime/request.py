"""A job as the user asked for it, checked before any worker starts."""

import os
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from harpist.errors import UserError, counted, suggestion
from harpist.io.listing import list_files
from harpist.io.output import MANIFEST, MARKER, Output
from harpist.io.result import load
from harpist.io.storage import File, UrlPath, is_url, storage_for
from harpist.runtime import machine
from harpist.runtime.events import Listener, Note
from harpist.runtime.mpiexec import hosts_of
from harpist.runtime.options import REQUIRED, Option
from harpist.runtime.plugin import Input, Plugin
from harpist.runtime.samples import resolve_sample
from harpist.runtime.settings import Settings

_TYPICAL_COMPRESSION = 3


@dataclass(frozen=True)
class Request:
    plugin: Plugin
    paths: dict[str, list[str]]  # By input, as given.
    files: dict[str, list[File]]
    options: dict[str, Any]  # The plugin's and its readers', defaults included.
    settings: Settings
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
        inputs: list[dict[str, Any]] = [
            {
                "input": name,
                "path": f"{file.name} in memory",
                "size": file.size,
                "crc32": self.contents[file.path],
            }
            if file.path in self.contents
            else {"input": name, "path": file.path, "size": file.size, "modified": file.modified}
            for name, files in self.files.items()
            for file in map(_stamp, files)
        ]
        for name, path in self.options.items():
            if isinstance(path, UrlPath) or (
                isinstance(path, os.PathLike) and os.path.isfile(path)
            ):
                file = File.at(path)
                inputs.append(
                    {"input": name, "path": file.path, "size": file.size, "modified": file.modified}
                )
        source = self.plugin.source()
        return {
            "plugin": self.plugin.name,
            "options": {name: _as_json(value) for name, value in self.options.items()},
            "seed": self.settings.seed,
            "inputs": [*inputs, source] if source else inputs,
        }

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
        if not (self.settings.resume and self.is_finished()) or self.changes_since(
            load(self.output.path)._manifest
        ):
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


def prepare(
    plugin: Plugin,
    inputs: Sequence[Sequence[str]],
    given: Mapping[str, Any],
    scratch: str,
    is_pending: Callable[[str], bool] | None = None,
) -> Request:
    """`inputs` are groups of paths. Without an output of its own, the job writes to `scratch`.

    To check a job whose inputs do not all exist yet, `is_pending` tells those paths.
    """
    known = [option.name for option in plugin.all_options]
    if unknown := [name for name in given if name not in known]:
        raise UserError(
            f"{plugin.name} has no option {unknown[0]!r}.{suggestion(unknown[0], known)}"
        )
    options = _parsed([*plugin.options, *plugin.reader_options], given, plugin)
    settings = Settings(**_parsed(plugin.job_options, given, plugin))
    if (settings.resume or settings.checkpoint_every or settings.trace) and not settings.output:
        raise UserError("checkpoints and traces go with the output, so name one with -o")

    notes: list[str] = []

    def located(path: str) -> str:
        if not is_url(path) or path.startswith("file:"):
            return path
        from harpist.io.hdfs.address import locate

        storage_for(path)  # It refuses other schemes.
        url, note = locate(path, settings.hdfs_url)
        notes.append(note)
        return url

    paths, files = _assigned(plugin, inputs, given), {}
    for each in (each for each in plugin.inputs if each.name in paths):
        present = [located(resolve_sample(path)) for path in paths[each.name]]
        present = [
            p for p in present if not (is_pending and is_pending(storage_for(p).absolute(p)))
        ]
        files[each.name] = _files(each, present, notes, settings.require_success)
    options |= {k: UrlPath(located(v)) for k, v in options.items() if isinstance(v, UrlPath)}
    output = Output.at(
        located(settings.output or os.path.join(scratch, "result")),
        settings.overwrite or settings.resume,
    )
    return Request(plugin, paths, files, options, settings, output, notes)


def _parsed(options: list[Option], given: Mapping[str, Any], plugin: Plugin) -> dict[str, Any]:
    for option in options:
        if option.name not in given and option.default is REQUIRED:
            raise UserError(f"{plugin.name} needs {option.flag}")
    return {o.name: o.parse(given[o.name]) if o.name in given else o.default for o in options}


def _assigned(
    plugin: Plugin, groups: Sequence[Sequence[str]], given: Mapping[str, Any]
) -> dict[str, list[str]]:
    """Each input takes one group of paths, and the last takes all that remain."""
    names = [each.name for each in plugin.inputs if each.is_positional]
    if groups and not names:
        raise UserError(f"{plugin.name} takes no input, but was given {groups[0][0]}")
    paths = {name: list(group) for name, group in zip(names, groups, strict=False)}
    for group in groups[len(names) :]:
        paths[names[-1]] += group
    for option in plugin.named_inputs:
        if (value := given.get(option.name)) is not None:
            group = value if isinstance(value, list | tuple) else [value]
            paths[option.name] = [option.parse(path) for path in group]
    for each in plugin.inputs:
        if not paths.get(each.name) and each.option.default is REQUIRED:
            needed = f"{counted(len(names), 'input')}: {' '.join(names).upper()}"
            raise UserError(
                f"{plugin.name} needs {needed if each.is_positional else each.option.flag}"
            )
    return paths


def _files(input: Input, paths: list[str], notes: list[str], require_success: bool) -> list[File]:
    if not input.reader.takes_result:
        return list_files(paths, notes, require_success)
    if len(paths) > 1:
        raise UserError(f"{input.name.upper()} is one result folder, not {len(paths)}")
    return [File(load(path).path, 0, 0, is_folder=True) for path in paths]


def _stamp(file: File) -> File:
    """A result folder changes when, and only when, its manifest does."""
    if not file.is_folder:
        return file
    return storage_for(file.path).find(os.path.join(file.path, MANIFEST)) or file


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
