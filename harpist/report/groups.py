"""The chart of each group's or month's share of each topic or cluster."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from harpist.io.results.folder import ResultFolder
from harpist.report.sections import Section
from harpist.report.words import left_out

_GROUPS, _MONTHS, _PARTS = 50, 600, 200


def group_sections(result: ResultFolder, part: str, names: Sequence[object]) -> list[Section]:
    """Draw how the topics or clusters are shared within each group or month of `--by`.

    Args:
        result: A result, which may have `by_group` and `grouping`.
        part: The column of `by_group` that numbers the topics or clusters. -1 is none.
        names: A few words for each of those.

    Returns:
        The section, or none.
    """
    if "by_group" not in result:
        return []
    rows, grouping = result["by_group"], result["grouping"]
    sizes = dict(zip(rows["group"].tolist(), rows["group_size"].tolist(), strict=True))
    is_by_month = grouping["by_month"] and len(sizes.keys() - {""}) > 1
    largest = {*sorted(sizes, key=lambda group: -sizes[group])[:_GROUPS]}
    groups = [group for group in sizes if (group if is_by_month else group in largest)][-_MONTHS:]
    totals = np.bincount(rows[part] + 1, rows["share"] * rows["group_size"])
    parts = (np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)] - 1).tolist()
    places = {group: place for place, group in enumerate(groups)}
    shares = {number: np.zeros(len(groups)) for number in parts[:_PARTS]}
    for group, number, share in zip(
        *(rows[n].tolist() for n in ("group", part, "share")), strict=True
    ):
        if group in places and number in shares:
            shares[number][places[group]] = round(share, 5)
    about = [
        left_out(len(groups), len(sizes.keys() - {""}), "months")
        if is_by_month
        else left_out(len(groups), len(sizes), "groups"),
        f"Documents without a date are left out: {sizes.get('', 0):,}."
        * (is_by_month and "" in sizes),
        left_out(_PARTS, len(parts), f"{part}s"),
    ]
    data = {
        "part": part,
        "is_by_month": is_by_month,
        "groups": [(group, sizes[group]) for group in groups],
        "parts": [(n, str(names[n]) if n >= 0 else "", each) for n, each in shares.items()],
    }
    title = f"The {part}s by {'month of ' * grouping['by_month']}{grouping['column']}"
    script = Path(__file__).with_suffix(".js")
    return [Section("groups", title, data, script, " ".join(filter(None, about)))]
