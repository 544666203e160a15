"""Options, as a signature declares them. Flags, TOML keys and Python arguments all come here."""

import csv
import functools
import inspect
import math
import numbers
import os
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import ge, gt, le, lt
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, Union, get_args, get_origin

from harpist.errors import UserError, suggestion
from harpist.io.storage.file import UrlPath
from harpist.io.storage.schemes import is_url
from harpist.registry import AlsoRegistered, Formerly, registered
from harpist.runtime.result import Result

OptionValue: TypeAlias = Any  # Text, a number, a truth value, a path, a list of those, or None.
Extra = TypeVar("Extra")

REQUIRED = inspect.Parameter.empty
_KINDS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    Path: "a path",
}
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_UNIONS = Union, types.UnionType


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
        tests = (self.least, ge), (self.above, gt), (self.most, le), (self.below, lt)
        return all(bound is None or holds(value, bound) for bound, holds in tests)

    def __str__(self) -> str:
        words = "at least", "above", "at most", "below"
        pairs = zip(words, (self.least, self.above, self.most, self.below), strict=True)
        return " and ".join(f"{word} {bound:,}" for word, bound in pairs if bound is not None)


@dataclass(frozen=True)
class Option:
    """A keyword parameter, as a flag and a key of a job file."""

    name: str
    kind: Any  # Without `Annotated` and `| None`.
    default: OptionValue
    extras: Sequence[object]  # What `Annotated` adds, such as help and a `Range`.
    may_be_none: bool
    is_one_or_many: bool  # As `int | list[int]`, where one value is not put in a list.

    def extra(self, kind: type[Extra]) -> Extra | None:
        """The first of its extras that has this type."""
        return next((extra for extra in self.extras if isinstance(extra, kind)), None)

    @property
    def formerly(self) -> Formerly | None:
        """Its default in an earlier release, if that was another."""
        return self.extra(Formerly)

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
            if str(value) not in spelled and (more := self.extra(AlsoRegistered)):
                spelled |= {name: name for name in registered(more.group)}
            if str(value) in spelled:
                return spelled[str(value)]
            choices, hint = ", ".join(map(repr, spelled)), suggestion(str(value), spelled)
            raise UserError(f"{self.flag} must be one of {choices}, not {value!r}.{hint}")
        try:
            parsed = _converted(value, kind := self.item_kind)
        except (TypeError, ValueError, KeyError):
            raise UserError(f"{self.flag} must be {_KINDS[kind]}, not {value!r}") from None
        if (bounds := self.extra(Range)) and parsed not in bounds:
            raise UserError(f"{self.flag} must be {bounds}, not {value}")
        return parsed


def _options_of(function: Callable[..., object]) -> tuple[Option, ...]:
    """The options that a function's keyword-only parameters or a dataclass's fields declare."""
    hints = typing.get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters.values()
    return tuple(describe(p, hints.get(p.name)) for p in parameters if p.kind is p.KEYWORD_ONLY)


# Evaluating annotations takes long, and every job asks several times.
options_of: Callable[[Any], tuple[Option, ...]] = functools.lru_cache(_options_of)


def describe(parameter: inspect.Parameter, hint: Any) -> Option:
    """The option that a parameter declares. Without an annotation, its default's type serves."""
    default, may_be_none, extras = parameter.default, parameter.default is None, list[object]()
    if hint is None and isinstance(default, list | tuple) and default:
        hint = types.GenericAlias(type(default), type(default[0]))
    elif hint is None:
        hint = str if default is REQUIRED or default is None else type(default)
    while True:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Annotated:
            hint, extras = arguments[0], [*extras, *arguments[1:]]
        elif origin in _UNIONS and type(None) in arguments:
            kinds = tuple(kind for kind in arguments if kind is not type(None))
            hint, may_be_none = Union[kinds], True  # noqa: UP007
        else:
            break
    is_either = origin in _UNIONS and arguments[1:] == (types.GenericAlias(list, arguments[0]),)
    kind = arguments[1] if is_either else hint
    return Option(parameter.name, kind, default, extras, may_be_none, is_either)


def checked(given: Mapping[str, object], known: Iterable[Option], who: str) -> dict[str, Any]:
    """The given values as their options parse them, or an error for a name that none has."""
    options = {option.name: option for option in known}
    if strays := [name for name in given if name not in options]:
        raise UserError(f"{who} has no option {strays[0]!r}.{suggestion(strays[0], options)}")
    return {name: options[name].parse(value) for name, value in given.items()}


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
