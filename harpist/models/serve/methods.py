"""Which of a model's methods are served, and the JSON that each takes."""

import inspect
import os
import re
from collections import abc
from contextlib import suppress
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    Protocol,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    runtime_checkable,
)

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, create_model

from harpist import Result, UserError
from harpist.models.model import Description, Model
from harpist.models.plain import model_of

MAX_BATCH = 10_000  # Items in one argument.
MAX_WHOLE_NUMBER = 1000  # Such an argument, like `top`, multiplies the size of the reply.

_CONFIG = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, protected_namespaces=())
_ID = str | int | float
_BOUNDED = Field(max_length=MAX_BATCH)
_LIST = Annotated[list[Any], _BOUNDED]
_ROWS = _LIST | Annotated[dict[str, _LIST | _ID | bool | None], _BOUNDED]
_DOCUMENTED = re.compile(r"^    (\w+): (.+(?:\n {8}.+)*)", re.MULTILINE)  # A line under `Args:`.
_SCALARS: dict[Any, Any] = {
    int: Annotated[int, Field(ge=-MAX_WHOLE_NUMBER, le=MAX_WHOLE_NUMBER)],
    **{kind: kind for kind in (float, bool, str, NoneType)},
}


@dataclass(frozen=True)
class Method:
    """A method or an attribute of a model."""

    member: Any
    about: str
    arguments: type[BaseModel]
    arrays: frozenset[str]  # The parameters that take NumPy arrays.
    example: dict[str, object] | None
    defaults: abc.Mapping[str, object]  # Those that differ from the signature's.

    def call(self, arguments: dict[str, object]) -> object:
        """Give the attribute, or what the method returns."""
        if not callable(self.member):
            return self.member
        given = {key: _array(it) if key in self.arrays else it for key, it in arguments.items()}
        return self.member(**{**self.defaults, **given})


@runtime_checkable
class _Declares(Protocol):
    """A model that says which of its methods are served."""

    def example_calls(self) -> dict[str, dict[str, object]]:
        """Give arguments that work, for each."""


def methods_of(result: Result) -> dict[str, Method]:
    """`apply`, and those that `example_calls` names or else all public ones. None takes a path."""
    model = result.model
    examples: dict[str, dict[str, object] | None]
    if isinstance(model, _Declares):
        examples = {**model.example_calls()}
    else:
        functions = inspect.getmembers(type(model), inspect.isfunction)
        examples = {name: None for name, _ in functions if not name.startswith("_")}
    members = {name: getattr(model, name) for name in examples}
    with suppress(UserError):  # A model need not answer for rows.
        members = {"apply": model_of(result).apply} | members
    defaults = {"apply": description_of(result).defaults}
    found = {
        name: _method(name, member, examples.get(name) or None, defaults.get(name, {}))
        for name, member in members.items()
    }
    return {name: method for name, method in found.items() if method}


def description_of(result: Result) -> Description:
    """What the model says of itself. A class that is no `Model` says nothing."""
    return result.model.describe() if isinstance(result.model, Model) else Description()


def _method(
    name: str, member: Any, example: dict[str, object] | None, defaults: abc.Mapping[str, object]
) -> Method | None:
    """Describe a member by its signature. The first argument is required, as it bounds the work."""
    if not callable(member):
        none = create_model(name, __config__=_CONFIG)
        return Method(member, f"The model's {name}.", none, frozenset(), {}, {})
    about, _, details = (inspect.getdoc(member) or name).partition("\n")
    helps = {key: " ".join(text.split()) for key, text in _DOCUMENTED.findall(details)}
    fields: dict[str, Any] = {}
    arrays = set()
    for key, parameter in inspect.signature(member).parameters.items():
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        kinds = _kinds_of(member, parameter)
        if _names_a_file(key, kinds):
            return None
        is_required = parameter.default is parameter.empty or (
            not fields and parameter.default is None
        )
        allowed = tuple(_as_json(kind) for kind in kinds if not (is_required and kind is NoneType))
        default = ... if is_required else defaults.get(key, parameter.default)
        fields[key] = Union[allowed], Field(default, description=helps.get(key))  # noqa: UP007
        arrays |= {key} if np.ndarray in kinds else set()
    arguments = create_model(name, __config__=_CONFIG, **fields)
    return Method(member, about, arguments, frozenset(arrays), example, defaults)


def _array(value: object) -> np.ndarray:
    """Make an array. Texts stay objects, or each would take the room of the longest."""
    cells = np.array(value, object)
    return cells if any(isinstance(cell, str) for cell in cells.flat) else np.asarray(value)


def _kinds_of(function: Any, parameter: inspect.Parameter) -> tuple[Any, ...]:
    """The alternatives of a parameter's annotation, or else the type of its default."""
    if parameter.annotation is parameter.empty:
        return (
            (type(parameter.default),)
            if parameter.default not in (None, parameter.empty)
            else (Any,)
        )

    def alone() -> None:
        """Carries one annotation, so that another that cannot be resolved does no harm."""

    alone.__annotations__ = {"it": parameter.annotation}
    try:
        hint = get_type_hints(alone, inspect.unwrap(function).__globals__)["it"]
    except NameError:  # It was imported only for type checking.
        return (os.PathLike,) if "Path" in str(parameter.annotation) else (object,)
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _names_a_file(name: str, kinds: tuple[Any, ...]) -> bool:
    """Whether a parameter is typed or named like a path."""
    classes = (get_origin(kind) or kind for kind in kinds)
    return name.rpartition("_")[2] in (
        "path",
        "file",
        "filename",
        "folder",
        "dir",
        "directory",
    ) or any(isinstance(kind, type) and issubclass(kind, os.PathLike) for kind in classes)


def _as_json(kind: Any) -> Any:
    """The JSON that stands for a Python type."""
    origin, inner = get_origin(kind), get_args(kind)
    if kind in _SCALARS:
        return _SCALARS[kind]
    if origin is Literal:
        return kind
    if origin in (dict, abc.Mapping):
        return Annotated[dict[str, _SCALARS.get(inner[1], Any)], _BOUNDED]  # type: ignore[misc]
    if origin in (list, abc.Iterable, abc.Sequence):
        item = _ID if inner[0] is object else inner[0] if inner[0] in _SCALARS else Any
        return Annotated[list[item], _BOUNDED]  # type: ignore[valid-type]
    return _ROWS | _ID | bool if kind is Any else _ROWS
