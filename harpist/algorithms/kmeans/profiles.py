"""Describes each cluster of a table by what sets it apart from all rows."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from harpist import Coded, Frame, Job
from harpist.learn.spelling import spelled
from harpist.report import rounded

_TELLING = 0.3  # A trait lies at least so many standard deviations from the mean of all rows.
_TRAITS, _LISTED = 3, 50  # For each cluster: in its description, and in profiles.csv.
_FEWEST_ROWS, _MOST_VALUES = 5, 100  # Of a category that may be a trait; of those in a column.


def profiles(
    job: Job,
    columns: Sequence[str],
    centres: np.ndarray,
    means: np.ndarray,
    deviations: np.ndarray,
    categories: Mapping[str, Coded],
    labels: np.ndarray,
) -> tuple[list[str], Frame]:
    """Return a few words for each cluster, and a table of its traits, the most telling first."""
    sizes = job.allreduce(np.bincount(labels, minlength=len(centres)))
    names, values, own, usual, spreads = (
        [*columns],
        [""] * len(columns),
        [centres],
        [means],
        [deviations],
    )
    for name, cells in categories.items():
        known, counts = _counts(job, cells, labels, len(centres))
        shares = counts.sum(axis=0) / sizes.sum()
        names, values = names + [name] * len(known), values + known
        own.append(counts / np.maximum(sizes, 1)[:, None])
        usual.append(shares)
        spreads.append(np.sqrt(shares * (1 - shares)))
    found, overall, spread = np.hstack(own), np.concatenate(usual), np.concatenate(spreads)
    gaps = (found - overall) / np.where(spread > 0, spread, np.inf)
    order = np.argsort(-abs(gaps).round(6), axis=1, kind="stable")[:, :_LISTED]

    def described(cluster: int) -> str:
        traits: dict[str, str] = {}
        for trait in order[cluster]:
            gap, here, everywhere = gaps[cluster, trait], found[cluster, trait], overall[trait]
            if values[trait] and gap >= _TELLING:
                words = f"{names[trait]} {values[trait]} ({here:.0%} against {everywhere:.0%})"
            elif not values[trait] and abs(gap) >= _TELLING:
                level = "high" if gap > 0 else "low"
                words = f"{level} {names[trait]} ({rounded(here)} against {rounded(everywhere)})"
            else:
                continue
            traits.setdefault(names[trait], words)
        # The best category is named too, as the numbers that made the clusters nearly always lead.
        best = [name for name in traits if name in categories][:1]
        return (
            "; ".join(traits[n] for n in dict.fromkeys([*[*traits][:_TRAITS], *best]))
            or "near the average"
        )

    clusters, traits = np.repeat(np.arange(len(centres)), order.shape[1]), order.ravel()
    table: dict[str, ArrayLike] = {
        "cluster": clusters,
        "column": Coded(names, traits),
        "value": Coded(values, traits),
        "mean": found[clusters, traits],
        "overall": overall[traits],
    }
    return [*map(described, range(len(centres)))], Frame(table)


def _counts(
    job: Job, cells: Coded, labels: np.ndarray, clusters: int
) -> tuple[list[str], np.ndarray]:
    """List a column's common values on all workers, and count each cluster's rows of each."""
    texts, mine = [*map(spelled, cells.texts)], Counter[str]()
    for text, count in zip(
        texts, np.bincount(cells.codes, minlength=len(texts)).tolist(), strict=True
    ):
        mine[text] += count
    totals = job.allreduce(Counter(dict(mine.most_common(10 * _MOST_VALUES))), Counter.__add__)
    common = sorted((-n, text) for text, n in totals.items() if text and n >= _FEWEST_ROWS)
    places = {text: place for place, (_, text) in enumerate(common[:_MOST_VALUES])}
    numbers = np.array([places.get(text, len(places)) for text in texts], np.intp)[cells.codes]
    counts = np.bincount(
        labels * (len(places) + 1) + numbers, minlength=clusters * (len(places) + 1)
    )
    return list(places), job.allreduce(counts).reshape(clusters, -1)[:, :-1]
