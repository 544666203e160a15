"""A finished job, as text for people."""

import shlex

import numpy as np

from harpist.errors import counted, printable
from harpist.io.data.frame import Frame
from harpist.io.results.checksums import Manifest
from harpist.io.results.entries import FileEntry
from harpist.io.storage.schemes import is_url
from harpist.report.facts import repeating, starting_time
from harpist.runtime.plugins.request import Request

_PREVIEW_ROWS, _WHOLE_ROWS, _PREVIEW_COLUMNS = 10, 100, 20


def results(
    shown: list[str | Frame], previews: dict[str, object], manifest: Manifest, width: int | None
) -> str:
    """What the plugin chose to show or else a preview of each file, and then the metrics."""
    blocks = [
        tabulated(value, width) if isinstance(value, Frame) else str(value) for value in shown
    ]
    for file, entry in {} if shown else manifest["files"].items():
        blocks.append(_preview(file, entry, previews.get(entry["name"]), width))
    metrics = [
        f"{printable(name)}: {_number(value)}" for name, value in manifest["metrics"].items()
    ]
    return "\n\n".join(filter(None, [*blocks, "\n".join(metrics)]))


def closing(request: Request, manifest: Manifest) -> list[str]:
    """The last lines on standard error: the time, the result's place, and the command."""
    *phases, (_, total) = manifest["timings"].items()
    phases.insert(0, ("start", starting_time(manifest["timings"], total)))
    spent = ", ".join(f"{phase} {seconds:.2f}" for phase, seconds in phases)
    threads = f" of {manifest['threads']} threads" * (manifest["threads"] > 1)
    lines = [
        f"Done in {total:.2f} s on {counted(manifest['workers'], 'worker')}{threads} ({spent})."
    ]
    if request.settings.output:
        folder = request.output.path if is_url(request.output.path) else request.settings.output
        words, plugin = ["harpist", "report", folder], request.plugin
        if plugin.origin and plugin.declaration and not plugin.is_installed:
            words += ["--plugin", plugin.origin]
        lines.append(f"The result is in {folder}. To see it: {shlex.join(words)}")
        if request.settings.trace:
            lines.append("Open its trace.json in Perfetto to see the timeline.")
    elif manifest["files"]:
        lines.append("Add -o DIR to keep the result's files, and to get a report from them.")
    if command := request.command(manifest["workers"]):
        lines.append(f"To repeat: {repeating(command)}")
    return lines


def tabulated(frame: Frame, width: int | None) -> str:
    """Aligned columns. Those that overflow `width` go below, beside the first column again."""
    columns = []
    for name in frame:
        is_text = frame[name].dtype.hasobject
        cells = [printable(name), *map(_text if is_text else _number, frame[name].tolist())]
        size = max(map(len, cells))
        columns.append([cell.ljust(size) if is_text else cell.rjust(size) for cell in cells])
    panels = [columns[:2]]
    for column in columns[2:]:
        if width and sum(len(each[0]) + 2 for each in panels[-1]) + len(column[0]) > width:
            panels.append(columns[:1])
        panels[-1].append(column)
    return "\n\n".join(
        "\n".join("  ".join(row).rstrip() for row in zip(*panel, strict=True)) for panel in panels
    )


def _preview(file: str, entry: FileEntry, value: object, width: int | None) -> str:
    """A file's name and size, and the start of its value. A bare name would tell nothing."""
    shape = " x ".join(map(str, entry.get("shape", ())))
    size = counted(entry["rows"], "row") if "rows" in entry else shape
    title = f"{file} ({size})" if size else file
    if isinstance(value, Frame):
        count = entry["rows"] if entry["rows"] <= _WHOLE_ROWS else _PREVIEW_ROWS
        head = Frame({name: value[name][:count] for name in value.columns[:_PREVIEW_COLUMNS]})
        rest, beside = entry["rows"] - len(head), len(value.columns) - len(head.columns)
        title += f", without its last {counted(beside, 'column')}" * bool(beside)
        return f"{title}\n{tabulated(head, width)}" + (f"\n... and {rest:,} more" if rest else "")
    if isinstance(value, np.ndarray):
        return f"{title}\n{np.array2string(value, width or 100, precision=6, threshold=200)}"
    return title if size else ""


def _text(cell: str) -> str:
    """A cell of text, for a terminal."""
    return printable(cell, 100)


def _number(value: object) -> str:
    """A number with ten digits at most."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)
