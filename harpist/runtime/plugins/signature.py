"""Finds plugins, and reads what each takes from its signature."""

import hashlib
import inspect
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_type_hints

from harpist.errors import UserError
from harpist.runtime.declaration import PluginFunction
from harpist.runtime.discovery import find_function
from harpist.runtime.job.job import Job
from harpist.runtime.plugins.options import REQUIRED, Option, describe, options_of
from harpist.runtime.plugins.readers import Reader, reader_for
from harpist.runtime.plugins.settings import RESERVED, JobSettings


@dataclass(frozen=True)
class Input:
    """A parameter that names data. A keyword-only one is given like an option: `--test FILE`."""

    option: Option
    reader: Reader
    is_positional: bool

    @property
    def name(self) -> str:
        return self.option.name


@dataclass(frozen=True)
class Plugin:
    name: str
    function: PluginFunction
    inputs: list[Input]
    options: list[Option]
    origin: str | None = None  # A name or `file.py:function` by which any process can find it.

    @property
    def help(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def reader_options(self) -> list[Option]:
        return self._unshadowed([option for each in self.inputs for option in each.reader.options])

    @property
    def job_options(self) -> list[Option]:
        return self._unshadowed(options_of(JobSettings))

    @property
    def named_inputs(self) -> list[Option]:
        return [replace(each.option, kind=str) for each in self.inputs if not each.is_positional]

    @property
    def all_options(self) -> list[Option]:
        return [*self.options, *self.named_inputs, *self.reader_options, *self.job_options]

    def source(self) -> dict[str, str] | None:
        """The hash of a user's own plugin, which has no version to tell its code by."""
        if self.origin and ":" not in self.origin:
            return None
        function = inspect.unwrap(self.function)
        path = Path(function.__code__.co_filename)
        if path.is_file():
            code = path.read_bytes()
        else:
            import marshal

            code = marshal.dumps(function.__code__.replace(co_filename="", co_firstlineno=1), 2)
        return {"plugin": self.origin or self.name, "sha256": hashlib.sha256(code).hexdigest()}

    def __reduce__(self) -> tuple[Any, ...]:
        if self.origin:
            return find_plugin, (self.origin,)
        return Plugin, (self.name, self.function, self.inputs, self.options)

    def _unshadowed(self, options: list[Option]) -> list[Option]:
        own = {option.name for option in [*self.options, *self.named_inputs]}
        return list({option.name: option for option in options if option.name not in own}.values())


def find_plugin(plugin: str | PluginFunction) -> Plugin:
    """From a function, an installed plugin's name or `file.py:function`."""
    return _from_signature(*find_function(plugin))


def _from_signature(function: PluginFunction, name: str, origin: str | None) -> Plugin:
    def refusal(problem: str) -> UserError:
        return UserError(f"{name} cannot be a plugin: {problem}")

    try:
        hints = get_type_hints(function, include_extras=True)
    except NameError as error:
        raise refusal(f"in its annotations, {error}") from error
    parameters = list(inspect.signature(function).parameters.values())
    first = parameters.pop(0) if parameters else None
    if not first or first.kind is first.KEYWORD_ONLY or hints.get(first.name, Job) is not Job:
        raise refusal("its first parameter must be a harpist.Job")

    inputs, options = [], []
    for parameter in parameters:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise refusal(f"it takes {parameter}, but each input and option must be named")
        option = describe(parameter, hints.get(parameter.name))
        is_positional = parameter.kind is not parameter.KEYWORD_ONLY
        if not is_positional and option.name in RESERVED:
            raise refusal(f"{option.flag} is one of Harpist's own options; rename `{option.name}`")
        if not option.is_plain and (reader := reader_for(option.kind)):
            inputs.append(Input(option, reader, is_positional))
        elif is_positional:
            advice = "annotate it as Dense, Sparse, Chunks[...], Result or a class with `read`"
            if parameter.default is not REQUIRED or parameter.name in hints:
                advice += "; or, if it is an option, put a * before it"
            raise refusal(f"`{option.name}` is an input, so {advice}")
        elif option.is_plain:
            options.append(option)
        else:
            raise refusal(
                f"the option `{option.name}` must be an int, float, bool, str, Path or Literal, "
                "a list of one of those, or one of those or None"
            )
    return Plugin(name, function, inputs, options, origin)
