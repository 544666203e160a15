"""Finds the columns whose numbers are in several units, and so cannot be computed with."""

import numpy as np


def learn(known: dict[str, str], name: str, sign: str) -> str:
    """Add a number's sign to what is `known` of its column, or else say why it does not fit."""
    before = known.get(name, sign)
    if sign and before and sign != before:
        kind = "units" if "%" in (sign, before) else "currencies"
        return f"mixes {kind}, {before} and {sign}. Convert its numbers to one"
    if sign != before and "%" in (sign, before):
        return "mixes per cents with plain numbers, and 50% may stand for 0.5. Write all in one way"
    known[name] = before or sign
    return ""


def first_rows(values: np.ndarray, signs: np.ndarray | None) -> list[int]:
    """Find the row of a column's first number with each sign. Zero is the same in any unit."""
    rows, firsts = np.flatnonzero(np.abs(values) > 0), []
    while len(rows):
        firsts.append(int(rows[0]))
        rows = rows[:0] if signs is None else rows[signs[rows] != signs[rows[0]]]
    return firsts
