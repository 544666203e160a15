"""Checks a job's options, inputs and output before any worker starts."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence

from harpist.errors import UserError, counted
from harpist.io.formats.interface import Derived
from harpist.io.results.checksums import Manifest
from harpist.io.results.folder import read_manifest
from harpist.io.results.output import MANIFEST, Output
from harpist.io.storage.file import File, UrlPath
from harpist.io.storage.listing import list_files
from harpist.io.storage.schemes import locate, storage_for
from harpist.registry import PLUGINS, registered
from harpist.runtime import machine
from harpist.runtime.in_memory import KnownPath
from harpist.runtime.plugins.chains import with_rows_of_results
from harpist.runtime.plugins.identity import Identity, described, identity_of, stamp_of
from harpist.runtime.plugins.options import REQUIRED, OptionValue, checked
from harpist.runtime.plugins.request import Request
from harpist.runtime.plugins.samples import resolve_sample
from harpist.runtime.plugins.settings import JobSettings
from harpist.runtime.plugins.signature import Input, Plugin, plugin_for
from harpist.runtime.result import load


def prepare(
    plugin: Plugin,
    inputs: Sequence[Sequence[str]],
    given: Mapping[str, OptionValue],
    scratch: str,
    is_pending: Callable[[str], bool] = lambda path: False,
) -> Request:
    """Check a job, and list its files.

    `inputs` are groups of paths, and `given` has the options by name. Without an output of its
    own, the job writes to `scratch`. `is_pending` tells the inputs that do not exist yet.
    """
    notes: list[str] = []

    def located(path: str) -> str:
        url, note = locate(path, given.get("hdfs_url"))
        notes.extend([note] if note else [])
        return url

    def present(paths: Sequence[str]) -> list[str]:
        urls = [located(resolve_sample(path)) for path in paths]
        return [url for url in urls if not is_pending(storage_for(url).absolute(url))]

    if plugin.applies_any_model and inputs:
        plugin, given = plugin_for(plugin, present(inputs[0][:1]), given)
    options, settings = _parsed(plugin, given)
    paths, files = _assigned(plugin, inputs, given), {}
    for each in (each for each in plugin.inputs if each.name in paths):
        listed = [file for path in paths[each.name] for file in path.files or ()]
        if listed and each.reader.takes_result:
            raise UserError(f"{each.name.upper()} is a result, so pass it without `session.read`")
        if others := [path for path in paths[each.name] if path.files is None]:
            listed += _files(each, present(others), notes, settings.require_success)
        if each.reader.has("separator"):
            listed = with_rows_of_results(listed, each.reader.has("keep_columns"))
            if each.is_positional and listed and isinstance(first := listed[0], Derived):
                usable = (name for name in first.options if each.reader.has(name))
                options |= {k: v for k in usable if k not in given and (v := first.options[k])}
        files[each.name] = listed
    options |= {k: UrlPath(located(v)) for k, v in options.items() if isinstance(v, UrlPath)}
    place = located(settings.output or os.path.join(scratch, "result"))
    output = Output(place, settings.overwrite or settings.resume)

    saved = {storage_for(p).absolute(p): p for group in paths.values() for p in group if p.alias}

    def entry(name: str, file: File) -> Manifest:
        if file.path not in saved:
            return described(name, file)
        is_compared = settings.output or machine.advertised_world()[1] > 1  # Summing takes time.
        checksum = {"crc32": saved[file.path].crc32} if is_compared else {}
        return {"input": name, "path": f"{file.name} in memory", "size": file.size, **checksum}

    entries = [entry(name, file) for name, group in files.items() for file in group]
    identity = identity_of(plugin, entries, options, settings.seed, given)
    if output.overwrite:
        _require_apart(output.path, plugin, identity)
    watched = [stamp_of(file) for group in files.values() for file in group if not file.dataset]
    typed = {name: [*map(str, group)] for name, group in paths.items()}
    names = {path: known.alias for path, known in saved.items()}
    return Request(plugin, typed, files, options, settings, output, notes, identity, watched, names)


def _require_apart(output: str, plugin: Plugin, identity: Identity) -> None:
    """Refuse to replace what the job reads, unless that is a model which it updates."""
    stored = {it["path"]: it["input"] for it in identity.fixed["inputs"] if "modified" in it}
    real_folder = functools.cache(os.path.realpath)  # There may be very many files.
    for path, name in (dict.fromkeys(identity.contents, "") | stored).items():
        real = os.path.realpath(path) if os.path.islink(path) else path
        if os.path.isabs(real):
            real = os.path.join(real_folder(os.path.dirname(real)), os.path.basename(real))
        if not any(each.startswith(os.path.join(output, "")) for each in (path, real)):
            continue
        if real != os.path.join(output, MANIFEST) or not _is_update(plugin, name, output):
            raise UserError(
                f"the output {output} is or holds an input of this job, which would be lost: "
                f"{path}. Name another folder with -o."
            )


def _is_update(plugin: Plugin, name: str, result: str) -> bool:
    """Whether a plugin that takes a result under this name makes a newer one of its kind."""
    maker = read_manifest(result)[1]["plugin"]
    is_own_model = plugin.declaration.model is not None and maker not in registered(PLUGINS)
    return name == "update" or maker == plugin.name or is_own_model


def _parsed(plugin: Plugin, given: Mapping[str, OptionValue]) -> tuple[Manifest, JobSettings]:
    """The values of the plugin's and its readers' options, defaults included, and of the job's."""
    inputs = {option.name for option in plugin.named_inputs}
    others = {name: value for name, value in given.items() if name not in inputs}
    values = {option.name: option.default for option in plugin.all_options}
    values |= checked(others, plugin.all_options, plugin.name)
    if absent := [o for o in plugin.run_options if values[o.name] is REQUIRED]:
        raise UserError(f"{plugin.name} needs {absent[0].flag}")
    settings = JobSettings(**{o.name: values[o.name] for o in plugin.job_options})
    if (settings.resume or settings.checkpoint_every or settings.trace) and not settings.output:
        raise UserError("checkpoints and traces go with the output, so name one with -o")
    return {o.name: values[o.name] for o in plugin.run_options}, settings


def _assigned(
    plugin: Plugin, groups: Sequence[Sequence[str]], given: Mapping[str, OptionValue]
) -> dict[str, list[KnownPath]]:
    """The paths of each input. Each takes one group, and the last takes all that remain."""
    names = [each.name for each in plugin.inputs if each.is_positional]
    if groups and not names:
        raise UserError(f"{plugin.name} takes no input, but was given {groups[0][0]}")
    paths = {name: list(group) for name, group in zip(names, groups, strict=False)}
    for group in groups[len(names) :]:
        paths[names[-1]] += group
    for option in plugin.named_inputs:
        if (value := given.get(option.name)) is not None:
            paths[option.name] = [*value] if isinstance(value, list | tuple) else [value]
    for each in plugin.inputs:
        if not paths.get(each.name) and each.option.default is REQUIRED:
            inputs = f"{counted(len(names), 'input')}: {' '.join(names).upper()}"
            needed = inputs if each.is_positional else each.option.flag
            raise UserError(f"{plugin.name} needs {needed}")
    return {name: [*map(KnownPath.of, group)] for name, group in paths.items()}


def _files(input: Input, paths: list[str], notes: list[str], require_success: bool) -> list[File]:
    """The files of an input, or the one folder of an input that is a result."""
    if not input.reader.takes_result:
        return list_files(paths, notes, require_success)
    if len(paths) > 1:
        raise UserError(f"{input.name.upper()} is one result folder, not {len(paths)}")
    return [File(load(path).path, 0, 0, is_folder=True) for path in paths]
