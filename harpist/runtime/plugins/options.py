"""Options, as a signature declares them. Flags, TOML keys and Python arguments all come here."""

import csv
import functools
import inspect
import math
import numbers
import os
import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin, get_type_hints

import numpy as np

from harpist.errors import UserError, suggestion
from harpist.io.storage.file import UrlPath
from harpist.io.storage.schemes import is_url
from harpist.registry import AlsoRegistered, Formerly, registered
from harpist.runtime.result import Result

OptionValue: TypeAlias = Any  # Text, a number, a truth value, a path, a list of those, or None.

REQUIRED = inspect.Parameter.empty
_KINDS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    Path: "a path",
}
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}


@dataclass(frozen=True)
class Range:
    """Bounds for a numeric option, as in `Annotated[int, "how many", Range(1, 100)]`.

    Attributes:
        least: The lowest value that is allowed.
        most: The highest value that is allowed.
        above: A value that it must exceed.
        below: A value that it must stay under.
    """

    least: float | None = None
    most: float | None = None
    above: float | None = None
    below: float | None = None

    def __contains__(self, value: float) -> bool:
        return (
            (self.least is None or value >= self.least)
            and (self.most is None or value <= self.most)
            and (self.above is None or value > self.above)
            and (self.below is None or value < self.below)
        )

    def __str__(self) -> str:
        bounds = {
            "at least": self.least,
            "above": self.above,
            "at most": self.most,
            "below": self.below,
        }
        return " and ".join(
            f"{word} {bound:,}" for word, bound in bounds.items() if bound is not None
        )


@dataclass(frozen=True)
class Option:
    """A keyword parameter, as a flag and a key of a job file."""

    name: str
    kind: Any  # Without `Annotated` and `| None`.
    default: OptionValue
    help: str
    range: Range | None = None
    may_be_none: bool = False
    more_choices: AlsoRegistered | None = None
    is_one_or_many: bool = False  # As `int | list[int]`, where one value is not put in a list.
    formerly: Formerly | None = None
    dtype: str | None = None  # The type of number that an input asks for.

    @property
    def flag(self) -> str:
        """Its name on a command line."""
        return "--" + self.name.rstrip("_").replace("_", "-")

    @property
    def is_list(self) -> bool:
        """Whether it takes several values."""
        return (get_origin(self.kind) or self.kind) in (list, tuple)

    @property
    def item_kind(self) -> Any:
        """The type of its one value, or of each of several."""
        return (*get_args(self.kind), str)[0] if self.is_list else self.kind

    @property
    def choices(self) -> tuple[OptionValue, ...]:
        """The values of a `Literal`, or none for any other type."""
        return get_args(self.item_kind) if get_origin(self.item_kind) is Literal else ()

    @property
    def is_plain(self) -> bool:
        """Whether a flag can spell its values."""
        return bool(self.choices) or self.item_kind in _KINDS

    def parse(self, value: OptionValue) -> OptionValue:
        """The checked value, from text or from a value of the right type."""
        if value is None and self.may_be_none:
            return None
        if not self.is_list:
            return self._parse_item(value)
        if isinstance(value, str):
            value = split_list(value)
        items = value if hasattr(value, "__iter__") and not isinstance(value, dict) else [value]
        parsed = (get_origin(self.kind) or self.kind)(map(self._parse_item, items))
        if self.is_one_or_many and not parsed:
            raise UserError(f"{self.flag} is empty")
        return parsed[0] if self.is_one_or_many and len(parsed) == 1 else parsed

    def _parse_item(self, value: OptionValue) -> OptionValue:
        """One checked value."""
        if self.choices:
            spelled = {str(choice): choice for choice in self.choices}
            if str(value) in spelled:
                return spelled[str(value)]
            if self.more_choices:
                spelled |= {name: name for name in registered(self.more_choices.group)}
            if str(value) in spelled:
                return value
            raise UserError(
                f"{self.flag} must be one of {', '.join(map(repr, spelled))}, not {value!r}."
                + suggestion(str(value), spelled)
            )
        try:
            parsed = _converted(value, self.item_kind)
        except (TypeError, ValueError, KeyError):
            raise UserError(
                f"{self.flag} must be {_KINDS[self.item_kind]}, not {value!r}"
            ) from None
        if self.range and parsed not in self.range:
            raise UserError(f"{self.flag} must be {self.range}, not {value}")
        return parsed


def options_of(function: Callable[..., object]) -> list[Option]:
    """The options that a function's keyword-only parameters or a dataclass's fields declare."""
    return [*_declared(function)]


@functools.lru_cache
def _declared(function: Callable[..., object]) -> list[Option]:
    """Read the options. Evaluating annotations takes long, and every job asks several times."""
    hints = get_type_hints(function, include_extras=True)
    return [
        describe(parameter, hints.get(parameter.name))
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind is parameter.KEYWORD_ONLY
    ]


def describe(parameter: inspect.Parameter, hint: Any) -> Option:
    """The option that a parameter declares. Without an annotation, its default's type serves."""
    default, may_be_none = parameter.default, parameter.default is None
    extras: list[object] = []
    if hint is None and isinstance(default, list | tuple) and default:
        hint = types.GenericAlias(type(default), type(default[0]))
    elif hint is None and default is not REQUIRED and default is not None:
        hint = type(default)
    while True:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Annotated:
            hint, extras = arguments[0], [*extras, *arguments[1:]]
        elif origin in (Union, types.UnionType) and type(None) in arguments:
            kinds = tuple(kind for kind in arguments if kind is not type(None))
            hint, may_be_none = Union[kinds], True  # noqa: UP007
        else:
            break
    help = next((extra for extra in extras if isinstance(extra, str)), "")
    bounds = next((extra for extra in extras if isinstance(extra, Range)), None)
    more = next((extra for extra in extras if isinstance(extra, AlsoRegistered)), None)
    formerly = next((extra for extra in extras if isinstance(extra, Formerly)), None)
    is_either = origin in (Union, types.UnionType) and arguments[1:] == (list[arguments[0]],)  # type: ignore[valid-type]
    kind, dtype = arguments[1] if is_either else hint or str, dtype_among(extras)
    return Option(
        parameter.name, kind, default, help, bounds, may_be_none, more, is_either, formerly, dtype
    )


def dtype_among(extras: Iterable[object]) -> str | None:
    """The name of a NumPy type that stands among an annotation's extras."""
    kinds = (extra.type if isinstance(extra, np.dtype) else extra for extra in extras)
    return next(
        (k.__name__ for k in kinds if isinstance(k, type) and issubclass(k, np.generic)), None
    )


def split_list(text: str) -> list[str]:
    """The items of a list that is typed with commas, which may stand inside double quotes."""
    return [item.strip() for row in csv.reader([text], skipinitialspace=True) for item in row]


def _converted(value: OptionValue, kind: type) -> OptionValue:
    """A value as this type. Raises TypeError, ValueError or KeyError if it is none."""
    if kind is bool:
        return _TRUTHS[str(value).lower()]
    if isinstance(value, bool):
        raise TypeError
    if kind is Path:
        value = value.path if isinstance(value, Result) else value
        return UrlPath(value) if is_url(os.fspath(value)) else Path(value).expanduser().absolute()
    if kind is str:
        return str(value) if isinstance(value, numbers.Real) else os.fspath(value)
    if kind is int and not isinstance(value, str | numbers.Integral):
        raise TypeError
    if isinstance(number := kind(value), float) and math.isnan(number):
        raise ValueError
    return number
