"""Finds a model's columns in new rows, by one rule for files, data frames and arrays."""

from collections.abc import Sequence

from harpist.errors import UserError
from harpist.io.data.columns import name_key


def by_position(width: int, layouts: Sequence[Sequence[str]]) -> dict[str, int]:
    """Place the columns of rows that have no names, by the layout that is as wide as they are."""
    for layout in layouts:
        if len(layout) == width:
            return {name: place for place, name in enumerate(layout)}
    widths = " or ".join(f"{n:,}" for n in sorted({*map(len, layouts)}))
    raise UserError(f"the model takes rows of {widths} columns, but these have {width:,} unnamed")


def by_name(own: Sequence[str], layouts: Sequence[Sequence[str]]) -> dict[str, int]:
    """Place those of the `layouts`' columns that are among the rows' `own`, in any letter case.

    The first layout has the columns that are needed. If one of those is not found, and either side
    has numbers in place of names, they go by position.
    """
    known = dict.fromkeys(name for layout in layouts for name in layout)
    places = {name: place for place, name in enumerate(own) if name in known}
    keys = {name_key(name): name for name in known}
    for place, name in enumerate(own):
        if name in known or (meant := keys.get(name_key(name))) is None:
            continue
        if places.setdefault(meant, place) != place and meant in layouts[0]:
            raise UserError(
                f"the rows have both {own[places[meant]]!r} and {name!r}, so it is not clear "
                f"which is the model's column {meant!r}"
            )
    if {*layouts[0]} <= places.keys() or len(own) not in map(len, layouts):
        return places
    if {*own} == {*map(str, range(len(own)))}:  # pandas' labels for columns that had none.
        placed = {label: place for place, label in enumerate(own)}
        return {name: placed[str(n)] for name, n in by_position(len(own), layouts).items()}
    return by_position(len(own), layouts) if are_nameless(layouts[0]) and not places else places


def are_nameless(names: Sequence[str]) -> bool:
    """Say whether these are the names that columns get when they have none."""
    return all(name.startswith("column_") and name[7:].isdecimal() for name in names)
