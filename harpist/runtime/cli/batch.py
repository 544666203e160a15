"""Turns a command line into jobs. Those of a batch are all checked first, and skipped if done."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from harpist.errors import UserError, listing
from harpist.io.results.folder import DamagedResultError, read_manifest
from harpist.io.storage.schemes import locate, storage_for
from harpist.runtime.cli.arguments import parse_arguments
from harpist.runtime.cli.job_file import JobEntry, blamed, read_job_file
from harpist.runtime.cli.parser import Parser
from harpist.runtime.console import write
from harpist.runtime.plugins.preparation import prepare
from harpist.runtime.plugins.request import Request
from harpist.runtime.plugins.signature import find_plugin, plugin_for
from harpist.runtime.result import load
from harpist.version import __version__


def requests_of(command: str, target: str, words: list[str], scratch: str) -> Iterator[Request]:
    """Each job that must run. The caller runs one before asking for the next."""
    parser = Parser(command, add_help=False)
    if not target.lower().endswith(".toml"):
        plugin = find_plugin(target)
        if plugin.applies_any_model and words and not words[0].startswith("-"):
            parser.add_argument("--plugin")  # The model's own flags are known only from it.
            plugin = plugin_for(plugin, words, vars(parser.parse_known_args(words)[0]))[0]
        yield prepare(plugin, *parse_arguments(plugin, command, words), scratch)
        return
    parser.add_argument("--set", action="append", default=[], type=_variable)
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--force", action="store_true")
    flags, words = parser.parse_known_args(words)
    jobs = [_overridden(job, command, words) for job in read_job_file(target, dict(flags.set))]
    if jobs[0].name or flags.dry_run:
        yield from _batch(jobs, target, scratch, flags.dry_run, flags.force)
    else:
        yield prepare(jobs[0].plugin, jobs[0].inputs, jobs[0].options, scratch)


def _batch(
    jobs: list[JobEntry], path: str, scratch: str, is_plan: bool, is_forced: bool
) -> Iterator[Request]:
    """Tell the user of each job whether it runs and why, and yield it if so, unless `is_plan`."""

    def prepared(job: JobEntry, *is_pending: Callable[[str], bool]) -> Request:
        with blamed(f"{path}, job {job.name}" if job.name else path):
            options = job.options | ({"overwrite": True} if job.name else {})
            request = prepare(job.plugin, job.inputs, options, scratch, *is_pending)
            _require_own_output(request, job)
            return request

    with blamed(path):
        order = _Order(jobs)
    for number, job in enumerate(jobs):
        prepared(job, partial(order.is_made_before, number))
    running = set[int]()
    for number, job in enumerate(jobs):
        if is_plan and (awaited := sorted(order.sources[number] & running)):
            reason = f"it reads the result of {listing([jobs[n].name for n in awaited])}"
        else:
            request = prepared(job)
            reason = "--force was given" if is_forced else _why_run(request)
        line = f"Job {number + 1} of {len(jobs)}, {job.name or job.plugin.name}, "
        verb = "would run" if is_plan else "runs"
        line += f"{verb}, because {reason}" if reason else "is skipped: its result is up to date"
        if is_plan:
            write(f"{line}. Output: {job.options.get('output', 'none')}\n", sys.stdout)
        elif not request.settings.quiet:
            write(f"{line}.\n", sys.stderr)
        running.update([number] if reason else [])
        if reason and not is_plan:
            resume = request.settings.resume and not is_forced
            yield replace(request, settings=replace(request.settings, resume=resume))


class _Order:
    """Which jobs of a batch read which others' results. It refuses outputs that overlap."""

    def __init__(self, jobs: list[JobEntry]) -> None:
        self.sources: list[set[int]] = [set() for _ in jobs]
        self._names, self._outputs = [job.name for job in jobs], list[str]()
        for job in jobs:  # Only a file's single job may have no output.
            url = locate(job.options.get("output", os.devnull), job.options.get("hdfs_url"))[0]
            output = os.path.join(storage_for(url).absolute(url), "")
            for name, other in zip(self._names, self._outputs, strict=False):
                if other.startswith(output) or output.startswith(other):
                    raise UserError(f"the outputs of {name} and {job.name} overlap, at {other}")
            self._outputs.append(output)

    def is_made_before(self, number: int, input: str) -> bool:
        """Whether an input of this job is another's result, which is then among its `sources`."""
        makers = [n for n, output in enumerate(self._outputs) if f"{input}/".startswith(output)]
        if makers and makers[0] >= number:
            maker = self._names[makers[0]]
            raise UserError(f"it reads {input}, which job {maker} writes only later")
        self.sources[number].update(makers)
        return bool(makers)


def _variable(text: str) -> tuple[str, str]:
    """The name and the value that follow --set."""
    if "=" not in text:
        raise argparse.ArgumentTypeError(f"it takes NAME=VALUE, not {text!r}")
    return text.partition("=")[::2]


def _overridden(job: JobEntry, command: str, words: list[str]) -> JobEntry:
    """The job with the inputs and options of the command line in place of its own."""
    inputs, options = parse_arguments(job.plugin, command, words)
    if job.name and (inputs or "output" in options):
        problem = "the jobs of a batch have inputs and outputs of their own"
        raise UserError(f"{problem}; use --set to vary them")
    return replace(job, inputs=inputs or job.inputs, options=job.options | options)


def _require_own_output(request: Request, job: JobEntry) -> None:
    """Refuse to replace another plugin's result. A batch replaces its own unasked."""
    if request.is_finished() and not job.options.get("overwrite"):
        with suppress(DamagedResultError):
            path, manifest = read_manifest(request.output.path)
            if (maker := manifest.get("plugin")) != job.plugin.name:
                raise UserError(f"{path} holds a result of {maker}; pass --overwrite to replace it")


def _why_run(request: Request) -> str:
    """Why the output is not this job's whole result, or nothing if it is."""
    if not request.is_finished():
        return "it has no finished result"
    try:
        result = load(request.output.path)
        changes = request.identity.changes_since(result.manifest)
        changes += ["the version of Harpist"] * (result.version != __version__)
        if result.manifest.get("output_format") != request.settings.output_format:
            changes.append("--output-format")
        if not changes:
            result.verify()
    except DamagedResultError:
        return "its result is damaged"
    return f"{listing(changes, 3, 4096)} changed" if changes else ""
