"""A run's identity: all that its result follows from. `--resume` and batches decide by it."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harpist.errors import UserError
from harpist.io.results.checksums import Manifest
from harpist.io.results.output import MANIFEST
from harpist.io.storage.file import File, UrlPath
from harpist.io.storage.schemes import is_url
from harpist.io.storage.swap import place_of, recover
from harpist.runtime.discovery import package_of
from harpist.runtime.plugins import fingerprints
from harpist.runtime.plugins.options import OptionValue
from harpist.runtime.plugins.signature import Plugin

_SURROUNDINGS = "a value or a helper that the plugin uses"


@dataclass(frozen=True)
class Identity:
    """The plugin, its options and seed, its inputs, and the files that options and code name."""

    fixed: Manifest
    contents: dict[str, str]  # Fingerprints of the files that options name, and of the code.
    mentioned: dict[str, str]  # Those of the files that texts in the code name.
    defaults: dict[str, object]  # Of a built-in plugin, whose earlier releases had fewer options.
    formerly: dict[str, OptionValue]  # The earlier defaults of options that the user left out.

    def former_defaults(self, manifest: Manifest) -> dict[str, OptionValue]:
        """The earlier defaults: all if an earlier run had them all, else those that it lacked."""
        then = manifest["options"]
        fixed = {name: value for name, value in self.formerly.items() if not callable(value)}
        had_them = all(then.get(name, value) == value for name, value in fixed.items())
        kept = [name for name in self.formerly if had_them or name not in then or name not in fixed]
        return _as_of(then, {name: self.formerly[name] for name in kept})

    def record(self) -> Manifest:
        """What a manifest stores. A file that the code mentions and has changed is its output."""
        read = {path: it for path, it in self.mentioned.items() if fingerprints.of_file(path) == it}
        return self.fixed | {"contents": self.contents | read}

    def changes_since(self, manifest: Manifest) -> list[str]:
        """The options and the files in which an earlier run differs."""
        stored, contents = manifest["contents"], self.contents | self.mentioned
        former = self.former_defaults(manifest)
        defaults = _as_of(manifest["options"], self.defaults)
        now, then = _by_name(self.fixed) | former, defaults | former | _by_name(manifest)
        changed = {name for name in now | then if now.get(name) != then.get(name)}
        changed -= stored.keys() & now.keys() & then.keys()  # Content decides, not time.
        changed |= {name for name in stored if stored[name] != contents.get(name)}
        if "the plugin's code" in changed:
            changed.discard(_SURROUNDINGS)
        return sorted(changed)


def identity_of(
    plugin: Plugin, inputs: list[Manifest], options: Manifest, seed: int, given: Collection[str]
) -> Identity:
    """The identity as it is now, with these `described` inputs. The user named what is `given`."""
    for name, path in options.items():
        if isinstance(path, Path | UrlPath) and (file := _file_or_manifest(path)):
            inputs = [*inputs, described(name, file)]
    if not plugin.is_installed:
        source = fingerprints.of_source(plugin.function)
        inputs = [*inputs, {"plugin": plugin.origin or plugin.name, "sha256": source}]
    values = {name: _as_json(value) for name, value in options.items()}
    fixed: Manifest = {"plugin": plugin.name, "package": package_of(plugin.function)}
    fixed |= {"options": values, "seed": seed, "inputs": inputs}
    contents = fingerprints.of_files({path: path for path in _named_files([*options.values()])})
    earlier = {o.name: o.formerly.default for o in plugin.run_options if o.formerly}
    formerly = {name: value for name, value in earlier.items() if name not in given}
    if plugin.is_built_in:
        defaults = {o.name: _as_json(earlier.get(o.name, o.default)) for o in plugin.run_options}
        return Identity(fixed, contents, {}, defaults, formerly)
    code, mentioned = fingerprints.of_code(plugin.function, with_home=plugin.is_installed)
    if plugin.origin is None:
        code[_SURROUNDINGS] = fingerprints.of_surroundings(plugin.function)
    return Identity(fixed, contents | code, mentioned, {}, formerly)


def described(input: str, file: File) -> Manifest:
    """A stored file's entry in `result.inputs`."""
    file = stamp_of(file)
    return {"input": input, "path": file.path, "size": file.size, "modified": file.modified}


def stamp_of(file: File) -> File:
    """The file itself or, for a result's folder, its manifest, which changes whenever it does."""
    return _manifest_of(file.path) if file.is_folder else file


def _as_of(then: Manifest, defaults: Mapping[str, OptionValue]) -> dict[str, OptionValue]:
    """The defaults, with each that is a function applied to an earlier run's options."""
    return {name: value(then) if callable(value) else value for name, value in defaults.items()}


def _manifest_of(folder: str) -> File:
    """The manifest of the result in a folder."""
    return File.at(place_of(MANIFEST, folder, recover(folder)))


def _file_or_manifest(path: Path | UrlPath) -> File | None:
    """The file that an option names or, if it names a result, that one's manifest."""
    try:
        return File.at(path)
    except UserError:
        with suppress(UserError, OSError):
            return _manifest_of(str(path))
        if isinstance(path, UrlPath):  # A local path may be for the plugin to write.
            raise
    return None


def _by_name(record: Manifest) -> dict[str, object]:
    """An identity's parts, each under the name that a message would give it."""
    inputs = {entry.get("path", "the plugin's code"): entry for entry in record["inputs"]}
    return {"plugin": record["plugin"], "seed": record["seed"]} | record["options"] | inputs


def _named_files(value: OptionValue) -> Iterator[str]:
    """What an option may name: a path, a text that is one, or `file.py:name` with its imports."""
    if isinstance(value, list | tuple):
        yield from (path for item in value for path in _named_files(item))
    elif isinstance(value, str) and is_url(value):
        yield from [] if value.startswith(("http:", "https:")) else [value]
    elif isinstance(value, str | Path):
        for text in {str(value), str(value).rpartition(":")[0]}:
            if os.path.isfile(path := os.path.abspath(os.path.expanduser(text))):
                yield from map(str, fingerprints.files_named_by(Path(path))[0])


def _as_json(value: OptionValue) -> object:
    """An option's value as JSON can hold it."""
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    is_odd = isinstance(value, os.PathLike) or (isinstance(value, float) and value - value != 0)
    return str(value) if is_odd else value
