"""A job written in TOML: `plugin`, `input`, and any option by its name."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harpist.errors import UserError, suggestion
from harpist.io.compression import wide_encoding_of
from harpist.io.storage import is_url
from harpist.runtime import samples
from harpist.runtime.plugin import Plugin, find_plugin


@dataclass(frozen=True)
class JobFile:
    plugin: Plugin
    inputs: list[list[str]]
    options: dict[str, Any]


def read_job_file(path: str) -> JobFile:
    """Relative paths in the file start from its own folder, so it runs from anywhere."""
    try:
        raw = Path(path).read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    try:
        try:
            text = raw.decode(wide_encoding_of(raw) or "utf-8-sig")
        except UnicodeDecodeError:
            text = raw.decode("cp1252", errors="replace")
        return _job(
            tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n")), os.path.dirname(path)
        )
    except (tomllib.TOMLDecodeError, UserError) as error:
        raise UserError(f"{path}: {error}") from error


def _job(document: dict[str, Any], folder: str) -> JobFile:
    def located(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [located(key, item) for item in value]
        if not isinstance(value, str):
            raise UserError(f"`{key}` must be a path in quotes, not {value!r}")
        is_elsewhere = is_url(value) or value.startswith((samples.PREFIX, "~"))
        return value if is_elsewhere else os.path.join(folder, value)

    name = document.pop("plugin", None)
    if not isinstance(name, str):
        raise UserError('a job needs a line like: plugin = "moments"')
    plugin = find_plugin(located("plugin", name) if ".py" in name else name)
    inputs = located("input", document.pop("input", []))
    groups = [
        g if isinstance(g, list) else [g]
        for g in (inputs if isinstance(inputs, list) else [inputs])
    ]

    known = {option.name: option for option in plugin.all_options}
    options = {}
    for key, value in document.items():
        option = known.get(key.replace("-", "_"))
        if option is None:
            raise UserError(
                f"{plugin.name} has no option `{key}`.{suggestion(key, [*known, 'input'])}"
            )
        if option.name in options:
            raise UserError(f"`{key}` is set twice")
        if option.name == "output" or option.item_kind is Path or option in plugin.named_inputs:
            options[option.name] = located(key, value)
        else:
            options[option.name] = option.parse(value)
    return JobFile(plugin, groups, options)
