"""Decides whether a table's last row holds the totals of the rows above it."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np

from harpist.errors import UserError, printable
from harpist.io.parsing.numbers import Notation
from harpist.io.sniffing.header import is_number

Numbers = Callable[[list[int]], Iterable[np.ndarray]]

_LABEL = re.compile(
    r"(?<!\w)(?:(?:grand|sub|gran)[ -]?)?(?:tota+l(?:s|es?|t|i|en)?|totaux|sum(?:me|ma|a)?|som+e?"
    r"|soma|average|(?:ins)?gesamt(?:summe|ergebnis)?|razem|ogółem|celkem|spolu|skupaj|ukupno|i alt"
    r"|összesen|yhteensä|kokku|kopā|iš viso|(?:genel )?toplam|jumlah|tổng(?: cộng)?|σύνολο|всего"
    r"|(?:общий )?итого?|разом|всього|общо|(?:ال)?(?:مجموع|إجمالي)|סה.?כ|कुल|รวม|[合総总總小][計计]"
    r"|합계|총계)(?!\w)",
    re.IGNORECASE,
)
_MOST_COLUMNS, _TELLING_ROWS = 200, 64
_ROUNDING = 2e-3  # A total of rounded numbers may miss their sum by this share.
_WEAK = 0.05  # A sum as easily hit by chance as 1 + 2 = 3 is no evidence.
# How unlikely by chance the sums must be: if the row starts unlike others, has a label, or neither.
_APART, _NAMED, _BARE = _WEAK, 1e-3, 1e-4


class DoubtfulTotal(UserError):
    """A last row that is labelled as a total, but is not the sum of the others."""


def is_total(
    last: Sequence[str],
    near: Iterable[Sequence[str]],
    numbers: Numbers,
    notation: Notation,
    skip_footer: int | None = None,
    footnotes: int = 0,
) -> bool:
    """Say whether the `last` row sums the others, or raise `DoubtfulTotal`.

    `near` has a few rows just above it. `numbers` yields some columns of all the rows above, in
    blocks in any order, and is left early for an ordinary row. `skip_footer` is the user's, and
    `footnotes` counts the lines that were skipped below the row.
    """
    cells = {c: float(notation.plain(cell) or 0) for c, cell in enumerate(last[:_MOST_COLUMNS])}
    cells = {column: value for column, value in cells.items() if value and math.isfinite(value)}
    if skip_footer == 0 or not cells:
        return False
    place = next((c for c, cell in enumerate(last[:3]) if cell and not is_number(cell)), None)
    label, totals = "" if place is None else last[place], np.array([*cells.values()])
    has_word = bool(_LABEL.search(label))
    chances, is_largest = _chances(totals, numbers([*cells]), reads_all=has_word)
    if not (chances or has_word) or not (near := list(near)):
        return False
    above = [row[place or 0] for row in near]
    # A label in two rows running is a category, such as a total loss.
    has_word &= (label, label) not in pairwise([*above, label])
    is_labelled = has_word and not any(map(str.isalpha, _LABEL.sub("", label)))
    is_apart = has_word or _kind(last[0]) not in {_kind(row[0]) for row in near}
    strong = [chance for chance in chances if chance < _WEAK]
    limit = _APART if is_apart else _NAMED if label and label not in above else _BARE
    if math.comb(len(totals), len(strong)) * math.prod(strong) < limit or (has_word and chances):
        return True
    if (is_labelled or (has_word and is_largest)) and skip_footer is None:
        raise DoubtfulTotal(
            f"the last row is labelled '{printable(label)}', but is not the sum of the rows above. "
            f"Pass --skip-footer {footnotes + 1} to leave it out, and delete any subtotals; or "
            f"pass --skip-footer {footnotes} if it is data."
        )
    return False


def note(last: Sequence[str]) -> str:
    """Tell the user that a row of totals was left out."""
    shown = printable(", ".join(filter(None, last)))
    return f"Left out the last row, '{shown}', as the total of the others (see --skip-footer)"


def _kind(cell: str) -> tuple[bool, bool]:
    """Say whether a cell is filled, and whether it has a digit."""
    return bool(cell), any(map(str.isdigit, cell))


def _chances(
    totals: np.ndarray, blocks: Iterable[np.ndarray], reads_all: bool
) -> tuple[list[float], bool]:
    """For each total that is its column's sum, estimate how likely a row of data is to hit that.

    Also says whether the totals are all larger than any number above them.
    """
    sums = sizes = counts = largest = np.zeros(len(totals))
    sample = np.empty((0, len(totals)))
    for block in blocks:
        lengths = np.abs(block := np.where(np.isfinite(block), block, 0))
        sums, sizes = sums + block.sum(axis=0), sizes + lengths.sum(axis=0)
        counts = counts + (lengths > 0).sum(axis=0)
        largest = np.maximum(largest, lengths.max(axis=0, initial=0))
        sample = sample if len(sample) >= _TELLING_ROWS else np.concatenate([sample, lengths])
        # A total outgrows a part of its column or, if signs differ, at least its numbers.
        least = np.maximum(largest, sizes / 2 * (np.abs(sums) >= sizes))
        could_grow = ((np.abs(totals) > least) & (counts > 0)).any()
        if len(sample) >= _TELLING_ROWS and not (could_grow or reads_all):
            break
    chances, misses = [], np.abs(totals - sums)
    for column in np.flatnonzero(misses <= _ROUNDING * np.abs(totals)):
        total, mean = abs(totals[column]), sizes[column] / counts[column]
        values = [total, *sample[:_TELLING_ROWS, column].tolist()]
        step = math.gcd(*(round(value % 1e300 * 1e6) for value in values)) / 1e6
        # Sizes are taken to be exponential. A row that repeats or doubles another proves nothing.
        chance = math.exp(-total / mean) * (step + 2 * misses[column]) / mean
        is_repeat = counts[column] < 2 or total <= largest[column] * (1 + _ROUNDING)
        chances.append(1 if is_repeat or total == 2 * largest[column] else chance)
    return chances, bool((np.abs(totals) > largest).all())
