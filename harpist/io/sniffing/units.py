"""Finds the columns whose numbers are in several units, and so cannot be computed with."""

import numpy as np

from harpist.io.parsing.numbers import unit_of


def clash(cell: str, other: str) -> str:
    """Say why two numbers, or their signs, cannot be in one column, or return "" if they can."""
    signs = unit_of(cell), unit_of(other)
    if signs[0] != signs[1] and all(signs):
        kind = "units" if "%" in signs else "currencies"
        return f"mixes {kind}, {signs[1]} and {signs[0]}. Convert its numbers to one"
    if signs.count("%") == 1:
        return "mixes per cents with plain numbers, and 50% may stand for 0.5. Write all in one way"
    return ""


def learn(known: dict[str, str], name: str, sign: str) -> str:
    """Add a number's sign to what is `known` of its column, or else return the `clash`."""
    if not (problem := clash(sign, known.get(name, sign))):
        known[name] = known.get(name) or sign
    return problem


def first_rows(values: np.ndarray, signs: np.ndarray | None) -> list[int]:
    """Find the row of a column's first number with each sign. Zero is the same in any unit."""
    rows, firsts = np.flatnonzero(np.abs(values) > 0), []
    while len(rows):
        firsts.append(int(rows[0]))
        rows = rows[:0] if signs is None else rows[signs[rows] != signs[rows[0]]]
    return firsts
