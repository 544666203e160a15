"""Checks a job's options, inputs and output before any worker starts."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence

from harpist.errors import UserError, counted, suggestion
from harpist.io.formats.interface import Derived
from harpist.io.results.folder import read_manifest
from harpist.io.results.output import MANIFEST, Output
from harpist.io.storage.file import File, UrlPath
from harpist.io.storage.listing import list_files
from harpist.io.storage.schemes import locate, storage_for
from harpist.registry import PLUGINS, registered
from harpist.runtime.plugins.chains import with_rows_of_results
from harpist.runtime.plugins.identity import Identity, stamp_of
from harpist.runtime.plugins.options import REQUIRED, Option, OptionValue
from harpist.runtime.plugins.request import Request
from harpist.runtime.plugins.samples import resolve_sample
from harpist.runtime.plugins.settings import JobSettings
from harpist.runtime.plugins.signature import Input, Plugin, plugin_for
from harpist.runtime.result import load


class ListedPath(str):
    """A path whose files a session has listed already, and perhaps read."""

    files: Sequence[File] = ()


def prepare(
    plugin: Plugin,
    inputs: Sequence[Sequence[str]],
    given: Mapping[str, OptionValue],
    scratch: str,
    is_pending: Callable[[str], bool] | None = None,
    in_memory: Mapping[str, int] | None = None,
) -> Request:
    """Check a job, and list its files.

    `inputs` are groups of paths, and `given` has the options by name. Without an output of its
    own, the job writes to `scratch`. To check a job whose inputs do not all exist yet,
    `is_pending` tells those paths. `in_memory` has the checksums of inputs that were saved from
    memory, by path.
    """
    if plugin.applies_any_model and inputs:
        model = locate(inputs[0][0], given.get("hdfs_url"))[0]
        if not (is_pending and is_pending(storage_for(model).absolute(model))):
            plugin, given = plugin_for(plugin, model, given)
    known = [option.name for option in plugin.all_options]
    if unknown := [name for name in given if name not in known]:
        raise UserError(
            f"{plugin.name} has no option {unknown[0]!r}.{suggestion(unknown[0], known)}"
        )
    options = _parsed([*plugin.options, *plugin.reader_options], given, plugin)
    settings = JobSettings(**_parsed(plugin.job_options, given, plugin))
    if (settings.resume or settings.checkpoint_every or settings.trace) and not settings.output:
        raise UserError("checkpoints and traces go with the output, so name one with -o")

    notes: list[str] = []

    def located(path: str) -> str:
        url, note = locate(path, settings.hdfs_url)
        notes.extend([note] if note else [])
        return url

    paths, files = _assigned(plugin, inputs, given), {}
    for each in (each for each in plugin.inputs if each.name in paths):
        listed = [file for path in paths[each.name] for file in getattr(path, "files", ())]
        others = [path for path in paths[each.name] if not isinstance(path, ListedPath)]
        paths[each.name] = [str(path) for path in paths[each.name]]
        present = [located(resolve_sample(path)) for path in others]
        present = [
            p for p in present if not (is_pending and is_pending(storage_for(p).absolute(p)))
        ]
        found = _files(each, present, notes, settings.require_success) if others else []
        if listed and each.reader.takes_result:
            raise UserError(f"{each.name.upper()} is a result, so pass it without `session.read`")
        files[each.name] = listed + found
        if "separator" in (names := [option.name for option in each.reader.options]):
            files[each.name] = with_rows_of_results(listed + found, "keep_columns" in names)
            if each.is_positional and isinstance(
                first := next(iter(files[each.name]), None), Derived
            ):
                handed_on = {"id_column": "id" * first.has_ids, "keep_columns": first.kept}
                options |= {
                    k: v for k, v in handed_on.items() if v and k in names and k not in given
                }
    options |= {k: UrlPath(located(v)) for k, v in options.items() if isinstance(v, UrlPath)}
    output = Output.at(
        located(settings.output or os.path.join(scratch, "result")),
        settings.overwrite or settings.resume,
    )
    watched = [stamp_of(file) for group in files.values() for file in group if not file.dataset]
    identity = Identity.of(plugin, files, options, settings.seed, in_memory or {}, given)
    if output.overwrite:
        _require_apart(output.path, plugin, identity)
    return Request(plugin, paths, files, options, settings, output, notes, identity, watched)


def _require_apart(output: str, plugin: Plugin, identity: Identity) -> None:
    """Refuse to replace what the job reads, unless that is a model which it updates."""
    read = dict.fromkeys(identity.contents, "") | {
        entry["path"]: entry["input"] for entry in identity.fixed["inputs"] if "modified" in entry
    }
    real_folder = functools.cache(os.path.realpath)  # There may be very many files.
    for path, name in read.items():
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
    has_model = bool(plugin.declaration and plugin.declaration.model)
    return (
        name == "update" or maker == plugin.name or (has_model and maker not in registered(PLUGINS))
    )


def _parsed(
    options: list[Option], given: Mapping[str, OptionValue], plugin: Plugin
) -> dict[str, OptionValue]:
    """Each option's checked value, or its default."""
    for option in options:
        if option.name not in given and option.default is REQUIRED:
            raise UserError(f"{plugin.name} needs {option.flag}")
    return {o.name: o.parse(given[o.name]) if o.name in given else o.default for o in options}


def _assigned(
    plugin: Plugin, groups: Sequence[Sequence[str]], given: Mapping[str, OptionValue]
) -> dict[str, list[str]]:
    """The paths of each input. Each takes one group, and the last takes all that remain."""
    names = [each.name for each in plugin.inputs if each.is_positional]
    if groups and not names:
        raise UserError(f"{plugin.name} takes no input, but was given {groups[0][0]}")
    paths = {name: list(group) for name, group in zip(names, groups, strict=False)}
    for group in groups[len(names) :]:
        paths[names[-1]] += group
    for option in plugin.named_inputs:
        if (value := given.get(option.name)) is not None:
            group = value if isinstance(value, list | tuple) else [value]
            paths[option.name] = [
                p if isinstance(p, ListedPath) else option.parse(p) for p in group
            ]
    for each in plugin.inputs:
        if not paths.get(each.name) and each.option.default is REQUIRED:
            needed = f"{counted(len(names), 'input')}: {' '.join(names).upper()}"
            raise UserError(
                f"{plugin.name} needs {needed if each.is_positional else each.option.flag}"
            )
    return paths


def _files(input: Input, paths: list[str], notes: list[str], require_success: bool) -> list[File]:
    """The files of an input, or the one folder of an input that is a result."""
    if not input.reader.takes_result:
        return list_files(paths, notes, require_success)
    if len(paths) > 1:
        raise UserError(f"{input.name.upper()} is one result folder, not {len(paths)}")
    return [File(load(path).path, 0, 0, is_folder=True) for path in paths]
