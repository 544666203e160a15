"""Numbers and names, as the sentences of a report spell them."""

import math


def rounded(value: float) -> str:
    """Spell a number for a sentence.

    Args:
        value: The number.

    Returns:
        About three digits of it, such as 0.0312, 27.5 or 45,954.
    """
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e15 else f"{value:.3g}"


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
