"""Runs the jobs of a file in order, after checking all of them, and skips those that are done."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from harpist.errors import UserError, listing
from harpist.io.results.folder import DamagedResultError, read_manifest
from harpist.io.storage.schemes import locate, storage_for
from harpist.runtime.cli.arguments import parse_arguments
from harpist.runtime.cli.job_file import JobEntry, blamed, read_job_file
from harpist.runtime.cli.parser import Parser
from harpist.runtime.console import write
from harpist.runtime.plugins.preparation import prepare
from harpist.runtime.plugins.request import Request
from harpist.runtime.result import load
from harpist.version import __version__


def requests_of(path: str, words: list[str], scratch: str) -> Iterator[Request]:
    """Each job that must run. The caller runs one before asking for the next."""
    command = f"harpist run {path}"
    flags, words = _own_flags(command, words)
    jobs = [_overridden(job, command, words) for job in read_job_file(path, dict(flags.set))]
    if jobs[0].name is None and not flags.dry_run:
        yield prepare(jobs[0].plugin, jobs[0].inputs, jobs[0].options, scratch)
        return

    def prepared(job: JobEntry, is_pending: Callable[[str], bool] = lambda _: False) -> Request:
        with blamed(f"{path}, job {job.name}" if job.name else path):
            options = job.options | ({"overwrite": True} if job.name else {})
            request = prepare(job.plugin, job.inputs, options, scratch, is_pending)
            _require_own_output(request, job)
            return request

    outputs = [_output_of(job, path) for job in jobs]
    sources = [_sources(jobs, outputs, n, prepared, path) for n in range(len(jobs))]
    running: list[int] = []
    for number, job in enumerate(jobs):
        awaited = [jobs[source].name for source in sources[number] if source in running]
        reason: str | None
        if flags.dry_run and awaited:
            request, reason = None, f"it reads the result of {listing(awaited)}"
        else:
            request = prepared(job)
            reason = "--force was given" if flags.force else _why_run(request)
        _say(f"Job {number + 1} of {len(jobs)}", job, reason, flags.dry_run)
        if reason:
            running.append(number)
            if request and not flags.dry_run:
                resume = request.settings.resume and not flags.force
                yield replace(request, settings=replace(request.settings, resume=resume))


def _say(title: str, job: JobEntry, reason: str | None, is_plan: bool) -> None:
    """Tell the user whether a job runs, and why."""
    verdict = f"{'would run' if is_plan else 'runs'}, because {reason}"
    verdict = verdict if reason else "is skipped: its result is up to date"
    line = f"{title}, {job.name or job.plugin.name}, {verdict}"
    if is_plan:
        write(f"{line}. Output: {job.options.get('output', 'none')}\n", sys.stdout)
    elif not job.options.get("quiet"):
        write(f"{line}.\n", sys.stderr)


def _own_flags(command: str, words: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """The flags that belong to a job file, and the other words."""

    def variable(text: str) -> tuple[str, str]:
        if "=" not in text:
            raise argparse.ArgumentTypeError(f"it takes NAME=VALUE, not {text!r}")
        return text.partition("=")[::2]

    parser = Parser(prog=command.replace("%", "%%"), add_help=False, allow_abbrev=False)
    parser.add_argument("--set", action="append", default=[], type=variable)
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--force", action="store_true")
    return parser.parse_known_args(words)


def _overridden(job: JobEntry, command: str, words: list[str]) -> JobEntry:
    """The job with the inputs and options of the command line in place of its own."""
    inputs, options = parse_arguments(job.plugin, command, words)
    if job.name and (inputs or "output" in options):
        raise UserError(
            "the jobs of a batch have inputs and outputs of their own; use --set to vary them"
        )
    return replace(job, inputs=inputs or job.inputs, options=job.options | options)


def _output_of(job: JobEntry, path: str) -> str:
    """The whole path of a job's output. Only a file's single job may have none."""
    with blamed(f"{path}, job {job.name}" if job.name else path):
        output = locate(str(job.options.get("output", os.devnull)), job.options.get("hdfs_url"))[0]
        return storage_for(output).absolute(output)


def _sources(
    jobs: list[JobEntry],
    outputs: list[str],
    number: int,
    prepared: Callable[..., Request],
    path: str,
) -> list[int]:
    """The earlier jobs whose results this one reads. All else that it reads must exist now."""
    sources = []

    def is_pending(input: str) -> bool:
        makers = [n for n, output in enumerate(outputs) if _is_within(input, output)]
        if makers and makers[0] >= number:
            raise UserError(f"it reads {input}, which job {jobs[makers[0]].name} writes only later")
        sources.extend(makers)
        return bool(makers)

    for other, output in zip(jobs[:number], outputs, strict=False):
        if _is_within(output, outputs[number]) or _is_within(outputs[number], output):
            raise UserError(
                f"{path}: the outputs of {other.name} and {jobs[number].name} overlap, at {output}"
            )
    prepared(jobs[number], is_pending)
    return list(dict.fromkeys(sources))


def _require_own_output(request: Request, job: JobEntry) -> None:
    """Refuse to replace another plugin's result. A batch replaces its own unasked."""
    if not request.is_finished() or job.options.get("overwrite"):
        return
    with suppress(DamagedResultError):
        if (maker := read_manifest(request.output.path)[1].get("plugin")) != job.plugin.name:
            raise UserError(
                f"{request.output.path} holds a result of {maker}; pass --overwrite to replace it"
            )


def _why_run(request: Request) -> str | None:
    """Why the output is not this job's whole result, or None if it is."""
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
    return f"{listing(changes, 3, 4096)} changed" if changes else None


def _is_within(path: str, folder: str) -> bool:
    """Whether a path is a folder or lies inside it."""
    return os.path.join(path, "").startswith(os.path.join(folder, ""))
