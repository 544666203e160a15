"""The entry points by which installed packages add to Harpist."""

from __future__ import annotations

import functools
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from harpist.errors import UserError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint, EntryPoints

PLUGINS, FORMATS = "harpist.plugins", "harpist.formats"
STORAGE, SAMPLES = "harpist.storage", "harpist.samples"


@dataclass(frozen=True)
class AlsoRegistered:
    """In the annotation of a `Literal` option: the names in this group are choices too."""

    group: str


@dataclass(frozen=True)
class Formerly:
    """An option's default in an earlier release, as in `Annotated[int, "how many", Formerly(3)]`.

    A run that was begun with all such defaults, or before these options existed, resumes with them.

    Attributes:
        default: The value that gives the earlier behaviour, or a function that finds it in the
            `options` of the run that is resumed. Such a function always applies.
    """

    default: Any


def registered(group: str) -> dict[str, EntryPoint]:
    """The entry points of a group, by name. Another package's wins over Harpist's own.

    So a package keeps its name when a later release adds a built-in of the same name.
    """
    points = _entry_points(tuple(sys.path)).select(group=group)
    return {point.name: point for point in sorted(points, key=lambda p: not is_built_in(p.module))}


@functools.cache
def loaded(point: EntryPoint, what: str, base: type | None = None) -> Any:
    """Import what an entry point names, once. If that is to subclass `base`, make an instance."""
    try:
        found = point.load()
        if base and not (isinstance(found, type) and issubclass(found, base)):
            package = base.__module__.rpartition(".")[0]
            raise TypeError(f"it is not a subclass of {package}.{base.__name__}")
        return found() if base else found
    except Exception as error:
        problem = f"{type(error).__name__}: {error}"
        raise UserError(f"{what} ({point.value}) cannot be loaded: {problem}") from error


def is_built_in(module: str) -> bool:
    """Whether the module of this name is part of Harpist."""
    return module.partition(".")[0] == "harpist"


@functools.cache
def _entry_points(search_path: tuple[str, ...]) -> EntryPoints:
    """Finding them reads every package's metadata, so it is done once for each search path."""
    from importlib.metadata import EntryPoints, distributions

    packages: dict[str, EntryPoints] = {}
    for package in distributions():
        if "harpist." in (package.read_text("entry_points.txt") or ""):  # Parsing all takes long.
            packages.setdefault(package.name, package.entry_points)
    return EntryPoints(point for points in packages.values() for point in points)
