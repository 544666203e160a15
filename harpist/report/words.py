"""Numbers and names, as the sentences of a report spell them."""

import math
from collections.abc import Sequence

from harpist.errors import printable


def rounded(value: float) -> str:
    """Spell a number for a sentence.

    Args:
        value: The number.

    Returns:
        About three digits of it, such as 0.0312, 27.5 or 45,954. Below 10,000 it has no comma, as
        it may be a year.
    """
    if 999.5 <= abs(value) < 1e15:
        return f"{value:,.0f}" if abs(value) >= 9999.5 else f"{value:.0f}"
    return "unknown" if math.isnan(value) else f"{value:.3g}"


def percent(share: float) -> str:
    """Spell a share for a sentence.

    Args:
        share: The share, where 1 is all.

    Returns:
        Such as 87.3%. It has more digits where it would else read as 0% or 100%.
    """
    gap = min(abs(share), abs(1 - share))
    decimals = max(1, -2 - math.floor(math.log10(gap))) if 1e-9 < gap < 1 else 1
    return f"{100 * share:,.{decimals}f}".removesuffix(".0") + "%"


def joined(names: Sequence[object], most: int) -> str:
    """List some names in a sentence.

    Args:
        names: The names, the most telling first. A long one is cut short, and a control
            character is spelled out.
        most: How many to spell out.

    Returns:
        Such as "a, b and c", or "a, b and 5 more".
    """
    words = [printable(str(name)) for name in names[:most]]
    words += [f"{len(names) - most:,} more"] * (len(names) > most)
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def to_compare(flag: str, kept: int, tried: Sequence[int], most: int) -> str:
    """Advise which numbers of clusters, topics or the like to compare next.

    Args:
        flag: The option that takes several, such as `--clusters`.
        kept: The number that the result has.
        tried: Those that were compared, if any.
        most: The highest that the data allows.

    Returns:
        A sentence, or nothing if no number on either side of the kept one is left to try.
    """
    fewer = [max(2, kept // 2)] * (kept > 2 and kept == min(tried, default=kept))
    more = [min(2 * kept, most)] * (kept < most and kept == max(tried, default=kept))
    reason = f"As {kept:,} lies at an end of the numbers tried," if tried else "Next,"
    listed = ",".join(map(str, [*fewer, kept, *more]))
    return f"{reason} compare `{flag} {listed}`." if fewer or more else ""


def left_out(shown: int, total: int, what: str) -> str:
    """Say that a list was cut, for a section's `about`.

    Args:
        shown: The most entries that are shown.
        total: How many there are.
        what: What they are, in the plural.

    Returns:
        Such as "30 of the 55 columns are left out.", or nothing if all are shown.
    """
    rest = total - shown
    verb = "is" if rest == 1 else "are"
    return f"{rest:,} of the {total:,} {what} {verb} left out." if rest > 0 else ""
