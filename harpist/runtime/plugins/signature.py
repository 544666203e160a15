"""Reads what a plugin takes from its signature."""

import inspect
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_type_hints

from harpist.errors import UserError, suggestion
from harpist.registry import is_built_in
from harpist.runtime.declaration import Declaration, PluginFunction, declaration_of
from harpist.runtime.discovery import find_function, package_of
from harpist.runtime.job.job import Job
from harpist.runtime.plugins.options import REQUIRED, Option, OptionValue, describe, options_of
from harpist.runtime.plugins.readers import Reader, dtype_among, reader_for
from harpist.runtime.plugins.settings import RESERVED, JobSettings
from harpist.runtime.result import Result, load


@dataclass(frozen=True)
class Input:
    """A parameter that names data. A keyword-only one is given like an option: `--test FILE`."""

    name: str
    option: Option
    reader: Reader
    is_positional: bool


@dataclass(frozen=True)
class Plugin:
    """A plugin's function, with the inputs and options that its signature declares."""

    name: str
    function: PluginFunction
    inputs: list[Input]
    options: list[Option]
    origin: str | None = None  # A name or `file.py:function` by which any process can find it.
    is_built_in: bool = False  # Whether it is part of Harpist.
    is_threaded: bool = False  # Whether all its work is known to run on a worker's threads.

    @property
    def reader_options(self) -> list[Option]:
        """The options that its inputs' readers add."""
        return self._unshadowed([option for each in self.inputs for option in each.reader.options])

    @property
    def run_options(self) -> list[Option]:
        """Its own options and its readers', on which the result depends."""
        return [*self.options, *self.reader_options]

    @property
    def job_options(self) -> list[Option]:
        """The options that every job has."""
        return self._unshadowed(options_of(JobSettings))

    @property
    def named_inputs(self) -> list[Option]:
        """The inputs that are given by a flag, as options that take a path."""
        return [replace(each.option, kind=str) for each in self.inputs if not each.is_positional]

    @property
    def all_options(self) -> list[Option]:
        """All that a user may give by name."""
        return [*self.options, *self.named_inputs, *self.reader_options, *self.job_options]

    @property
    def is_installed(self) -> bool:
        """Whether it was found by an entry point."""
        return self.origin is not None and ":" not in self.origin

    @property
    def applies_any_model(self) -> bool:
        """Whether it is Harpist's own `predict`."""
        return self.name == "predict" and self.is_built_in

    @property
    def declaration(self) -> Declaration:
        """What it declares with `harpist.plugin`."""
        return declaration_of(self.function)

    def __reduce__(self) -> tuple[object, ...]:
        if self.origin:  # A worker finds it for itself, but `predict` has the options of a model.
            own = {"options": self.options} if self.applies_any_model else None
            return find_plugin, (self.origin,), own
        return Plugin, tuple(vars(self).values())

    def _unshadowed(self, options: Sequence[Option]) -> list[Option]:
        """Those of the options whose names the plugin has not taken for itself."""
        own = {option.name for option in [*self.options, *self.named_inputs]}
        return list({option.name: option for option in options if option.name not in own}.values())


def plugin_for(
    plugin: Plugin, inputs: Sequence[object], given: Mapping[str, OptionValue]
) -> tuple[Plugin, dict[str, OptionValue]]:
    """The plugin and the options as they are or, for `predict`, as its model has them."""
    first = inputs[0] if inputs else None
    if not plugin.applies_any_model or not isinstance(first, str | os.PathLike | Result):
        return plugin, dict(given)
    path, origin = (first.path, first.origin) if isinstance(first, Result) else (first, None)
    model = load(path, code := given.get("plugin") or origin)
    found, kind = predictor_for(plugin, model.declaration), model.declaration.model
    if found.applies_any_model:
        is_ours = kind is not None and is_built_in(kind.__module__)
        found = replace(found, is_threaded=is_ours and "encoder" in model)
    return found, {**given, **({"plugin": code} if code else {})}


def predictor_for(predict: Plugin, declared: Declaration) -> Plugin:
    """The plugin that is declared to apply a model, or else `predict` with its options."""
    if declared.predictor:
        return find_plugin(declared.predictor)
    own = options_of(apply) if (apply := getattr(declared.model, "apply", None)) else ()
    return replace(predict, options=[option for option in own if option.is_plain])


def find_plugin(plugin: str | PluginFunction) -> Plugin:
    """From a function, an installed plugin's name or `file.py:function`, if its signature fits."""
    function, name, origin = find_function(plugin)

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

    is_ours = is_built_in(package_of(function))
    found = Plugin(name, function, [], [], origin, is_built_in=is_ours, is_threaded=is_ours)
    for parameter in parameters[: -1 if found.applies_any_model else None]:  # Less its **options.
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise refusal(f"it takes {parameter}, but each input and option must be named")
        option = describe(parameter, hints.get(parameter.name))
        is_positional = parameter.kind is not parameter.KEYWORD_ONLY
        if not is_positional and option.name in RESERVED:
            raise refusal(f"{option.flag} is one of Harpist's own options; rename `{option.name}`")
        dtype = dtype_among(option.extras)
        if not option.is_plain and (reader := reader_for(option.kind, dtype)):
            if dtype and not (reader.gives_rows and dtype in ("float32", "float64")):
                raise refusal(
                    f"`{option.name}` asks for {dtype}, but only Dense and Sparse inputs "
                    "have a choice, which is np.float32 or np.float64"
                )
            found.inputs.append(Input(option.name, option, reader, is_positional))
        elif is_positional:
            advice = "annotate it as Dense, Sparse, Chunks[...], Result or a class with `read`"
            if parameter.default is not REQUIRED or parameter.name in hints:
                advice += "; or, if it is an option, put a * before it"
            raise refusal(f"`{option.name}` is an input, so {advice}")
        elif option.is_plain:
            found.options.append(option)
        else:
            raise refusal(
                f"the option `{option.name}` must be an int, float, bool, str, Path or Literal, "
                "a list of one of those, or one of those or None"
            )
    counts = [option.name for option in found.options if option.kind is int]
    if (steps := found.declaration.steps) and steps not in counts:
        hint = suggestion(steps, counts)
        raise refusal(f"steps={steps!r} must name an option of type int.{hint}")
    return found
