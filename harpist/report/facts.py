"""The sections about the job itself: where its time went, what it read, and how to repeat it."""

import os
import shlex
from os.path import commonpath

from harpist.clock import PHASES
from harpist.io.results.folder import ResultFolder
from harpist.io.results.output import MANIFEST
from harpist.report.sections import Section
from harpist.report.words import joined, left_out, rounded

_WORKERS, _NOTES, _PATHS = 256, 200, 3
_PHASES = {
    "start": "starting",
    "load": "loading",
    "compile": "compiling",
    "compute": "computing",
    "communicate": "sending",
    "wait": "waiting",
    "write": "writing",
}


def starting_time(phases: dict[str, float], total: float) -> float:
    """The part of a job's `total` seconds that lies before all of a worker's phases."""
    return max(0.0, total - sum(phases[phase] for phase in PHASES))


def repeating(command: str) -> str:
    """A job's command with another output folder, as its own now holds the result."""
    words = [word for word in shlex.split(command) if word != "--overwrite"]
    for n, word in enumerate(words):
        if words[n - 1] == "--output" or word.startswith("--output="):
            words[n] = f"{word.rstrip('/')}-again"
    return shlex.join(words)


def source_of(result: ResultFolder) -> str:
    """The name of the first input that is no model, or else the model's, if it is a file."""
    if result.manifest.get("command", "") is None:
        return ""
    files = [entry for entry in result.inputs if "path" in entry and "input" in entry]
    files.sort(key=lambda entry: entry["input"] == "model")
    try:
        common = os.path.commonpath([e["path"] for e in files if e["input"] == files[0]["input"]])
    except ValueError:  # There are none, or they lie in different storages.
        return ""
    return _name_of(common)


def times(result: ResultFolder) -> Section:
    """A bar for each worker, cut into its phases. Of very many, those that waited least."""
    workers, total = [], result.timings["total"]
    for worker in sorted(result.profile, key=lambda each: each["wait"])[:_WORKERS]:
        spent = worker | {
            "start": starting_time(worker, total),
            "communicate": worker["communicate"] - worker["wait"],
        }
        workers.append((worker["rank"], worker["host"], [spent[phase] for phase in _PHASES]))
    named = [(f"{rank} on {host}", spent) for rank, host, spent in sorted(workers)]
    about = "Starting is the time to check the input and the options, and to start the workers."
    if cut := left_out(_WORKERS, len(result.profile), "workers"):
        about += f" These are the busiest. {cut}"
    data = {"phases": list(_PHASES.values()), "workers": named}
    return Section("time", f"Each worker's time, of {rounded(total)} s in all", data, about=about)


def facts(result: ResultFolder) -> Section:
    """The job's inputs, options and notes. Files go by their names, without their folders."""
    inputs: dict[str, list[str]] = {}
    for entry in result.inputs:
        name = "data in memory" if "crc32" in entry else entry.get("path") or entry["plugin"]
        inputs.setdefault(entry.get("input", "plugin"), []).append(name)
    pairs = [
        ("Harpist", result.version),
        ("seed", str(result.seed)),
        ("workers", result.workers),
        ("threads", result.threads),
        *((f"input ({name})", joined(_names(paths), _PATHS)) for name, paths in inputs.items()),
        *(
            (f"--{name.replace('_', '-')}", _spelled(value))
            for name, value in result.options.items()
            if value is not None and value != []
        ),
    ]
    folders = {os.path.dirname(path) for paths in inputs.values() for path in paths[:_PATHS]}
    notes = result.notes[:_NOTES]
    for folder in sorted(folders - {"", "/"}, key=len, reverse=True):
        notes = [note.replace(f"{folder}/", "") for note in notes]
    data = {  # As bytes, the texts are never cut.
        "command": repeating(result.manifest.get("command") or "").encode(errors="replace"),
        "pairs": pairs,
        "notes": [note.encode(errors="replace") for note in notes],
    }
    return Section("facts", "The job", data, about=left_out(_NOTES, len(result.notes), "notes"))


def _name_of(path: str) -> str:
    """A file's name. A result goes by that of its folder."""
    return os.path.basename(path.removesuffix(f"/{MANIFEST}"))


def _names(paths: list[str]) -> list[str]:
    """Files' names, each with as many of its folders as tell it from the others."""
    shared = len(commonpath(paths).rpartition("/")[0])
    return [_name_of(paths[0])] if len(paths) == 1 else [p[shared:].lstrip("/") for p in paths]


def _spelled(value: object) -> str:
    """An option's value, as a person would write it."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_spelled, value))
    if isinstance(value, float):
        return f"{value:.12g}"
    text = str(value)
    if text.startswith("/") and text.count("/") > 1:
        return _name_of(text.rstrip("/"))
    return {"\t": "a tab", " ": "a space", "": "empty"}.get(text, text)
