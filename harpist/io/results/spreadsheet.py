"""Keeps a spreadsheet from running text in a CSV file as a formula."""

import re

import numpy as np

_RISKY_STARTS = tuple("=+-@\t\r'")
_PLAIN_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def escaped(cells: list[str]) -> tuple[list[str], int]:
    """The cells, with a ' before each risky one, and how many those are."""
    starts = "\n" + "\n".join(cells)  # One search of them all nearly always settles it.
    if not any(mark in starts and "\n" + mark in starts for mark in _RISKY_STARTS):
        return cells, 0
    risky = [
        row
        for row, cell in enumerate(cells)
        if cell.startswith(_RISKY_STARTS) and not _PLAIN_NUMBER.fullmatch(cell)
    ]
    cells = list(cells)
    for row in risky:
        cells[row] = "'" + cells[row]
    return cells, len(risky)


def unescaped(cells: list[str]) -> np.ndarray:
    """The cells as they were before `escaped`."""
    return np.array([cell.removeprefix("'") for cell in cells], object)
