"""Jobs written in TOML: `plugin`, `input` and any option, once or in each `[[job]]` of a batch."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from harpist.errors import UserError, listing, suggestion
from harpist.io.storage.encoding import whole_text
from harpist.io.storage.file import File
from harpist.io.storage.schemes import is_url
from harpist.runtime.plugins import samples
from harpist.runtime.plugins.options import OptionValue
from harpist.runtime.plugins.signature import Plugin, find_plugin, plugin_for, predictor_for

Toml: TypeAlias = Any  # Any value of a TOML document.

_VARIABLE = re.compile(r"\$(\$?)\{([^{}]*)\}")


@dataclass(frozen=True)
class JobEntry:
    """One job of a file, not yet checked against its inputs."""

    name: str | None  # Only the jobs of a batch have one.
    plugin: Plugin
    inputs: list[list[str]]
    options: dict[str, OptionValue]


def read_job_file(path: str, given: Mapping[str, str]) -> list[JobEntry]:
    """The jobs of a file, with the variables in `given` overriding its own.

    Relative paths start from the file's folder, so that it runs from anywhere.
    """
    with File.at(path).open() as stream:
        text = whole_text(stream.read())
    with blamed(path):
        document = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
        declared, folder = _section(document, "variables"), os.path.dirname(path)
        known = {*declared, *(name for _, name in _VARIABLE.findall(text))}
        if strays := sorted(given.keys() - known):
            hint = suggestion(strays[0], known)
            raise UserError(f"--set: it has no variable {strays[0]!r}.{hint}")
        variables = dict(given)
        for name, value in declared.items():
            variables.setdefault(name, str(_filled(value, variables)))
        if "job" in document or "jobs" in document:
            return _batch(document, variables, folder)
        return [_job(None, _filled(document, variables), {}, folder, [])]


@contextmanager
def blamed(place: str) -> Iterator[None]:
    """Put the place before the message of any user's error in the block."""
    try:
        yield
    except (tomllib.TOMLDecodeError, UserError) as error:
        raise UserError(f"{place}: {error}") from error


def _batch(document: dict[str, Toml], variables: dict[str, str], folder: str) -> list[JobEntry]:
    """The jobs of a file that has [[job]] sections."""
    defaults = _filled(_section(document, "defaults"), variables)
    tables = document.pop("job" if "job" in document else "jobs")
    if key := next(iter(document), ""):
        raise UserError(f"beside [[job]] there may be only [variables] and [defaults], not `{key}`")
    if not tables or not isinstance(tables, list) or not all(isinstance(t, dict) for t in tables):
        raise UserError("each job starts with a line [[job]]")
    jobs: list[JobEntry] = []
    for number, table in enumerate(tables, 1):
        names = [job.name for job in jobs]
        plugin = str(table.get("plugin", defaults.get("plugin")))
        name = str(table.pop("name", f"{plugin}-{number}" if plugin in names else plugin))
        with blamed(f"job {number} ({name})"):
            if name in names:
                raise UserError("an earlier job has that name")
            jobs.append(_job(name, _filled(table, variables), defaults, folder, jobs))
            if not (output := jobs[-1].options.get("output")):
                raise UserError("a job of a batch needs an `output`")
        whole = output if is_url(output) else os.path.abspath(os.path.expanduser(output))
        variables[f"{name}.output"] = whole
    used = {"plugin", "input", *(option.name for job in jobs for option in job.plugin.all_options)}
    if key := next((key for key in defaults if key.replace("-", "_") not in used), ""):
        raise UserError(f"no job has the option `{key}` of [defaults].{suggestion(key, used)}")
    return jobs


def _job(
    name: str | None, table: Toml, defaults: Toml, folder: str, earlier: list[JobEntry]
) -> JobEntry:
    """The job that a table of the file describes."""

    def located(key: str, value: Toml) -> Toml:
        if isinstance(value, list):
            return [located(key, item) for item in value]
        if not isinstance(value, str):
            raise UserError(f"`{key}` must be a path in quotes, not {value!r}")
        is_elsewhere = is_url(value) or value.startswith((samples.PREFIX, "~"))
        return value if is_elsewhere else os.path.join(folder, value)

    spec = table.pop("plugin", defaults.get("plugin"))
    if not isinstance(spec, str):
        raise UserError('a job needs a line like: plugin = "NAME"')
    plugin = find_plugin(located("plugin", spec) if ".py" in spec else spec)
    inputs = located("input", table.pop("input", defaults.get("input", [])))
    groups = [_listed(group) for group in _listed(inputs)]
    options: dict[str, OptionValue] = {}
    if plugin.applies_any_model and groups:
        code = table.pop("model_plugin", None) or table.pop("model-plugin", None)
        code = code and located("model_plugin", code)
        plugin, options = _for_model(plugin, groups[0][0], code, earlier)
    known = {option.name: option for option in plugin.all_options}
    for key in table:
        if (plain := key.replace("-", "_")) not in known:
            hint = suggestion(key, [*known, "input"])
            raise UserError(f"{plugin.name} has no option `{key}`.{hint}")
        if plain != key and plain in table:
            raise UserError(f"`{key}` is set twice")
    for key, value in [*defaults.items(), *table.items()]:
        if key != "plugin" and (option := known.get(key.replace("-", "_"))):
            is_path = key == "output" or option.item_kind is Path or option in plugin.named_inputs
            options[option.name] = located(key, value) if is_path else option.parse(value)
    return JobEntry(name, plugin, groups, options)


def _for_model(
    predict: Plugin, model: str, code: str | None, earlier: list[JobEntry]
) -> tuple[Plugin, dict[str, OptionValue]]:
    """`predict` with the options of a model, which an earlier job may have yet to make."""
    for job in earlier:
        if os.path.abspath(job.options["output"]) == os.path.abspath(model):
            found = predictor_for(predict, job.plugin.declaration)
            needs_code = found.applies_any_model and not job.plugin.is_installed
            return found, {"plugin": job.plugin.origin} if needs_code else {}
    given: dict[str, OptionValue] = {"plugin": code} if code else {}
    with suppress(UserError):  # Preparing the job tells what is wrong with the model.
        return plugin_for(predict, [model], given)
    return predict, given


def _listed(value: Toml) -> list[Toml]:
    """A list as it is, and anything else as a list of one."""
    return value if isinstance(value, list) else [value]


def _section(document: dict[str, Toml], name: str) -> dict[str, Toml]:
    """Take a section out of the document, or an empty one if it has none."""
    if not isinstance(section := document.pop(name, {}), dict):
        raise UserError(f"`{name}` must be a section, under a line [{name}]")
    return section


def _filled(value: Toml, variables: Mapping[str, str]) -> Toml:
    """A value with each ${name} in its strings replaced. $${ stands for ${ itself."""

    def substitute(match: re.Match[str]) -> str:
        if match[1] or (name := match[2]) in variables:
            return match[0][1:] if match[1] else variables[name]
        known = f" There are {listing([*variables])}." if variables else ""
        advice = f"Give it under [variables], or with --set {name}=VALUE."
        raise UserError(f"{match[0]} has no value. {advice}{suggestion(name, variables) or known}")

    if isinstance(value, dict):
        return {key: _filled(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, variables) for item in value]
    return _VARIABLE.sub(substitute, value) if isinstance(value, str) else value
