"""How well groups agree with known labels."""

import operator
import shlex
from collections import Counter

import numpy as np

from harpist import Job, Table
from harpist.learn.spelling import spelled

_DOUBTFUL = frozenset(["na", "n/a", "none", "null"])
_NO_LABELS = frozenset(["", "#n/a", "<na>", "nan", "?", "\\n"])  # Nobody names a class so.


def numbered(job: Job, labels: np.ndarray, missing: frozenset[str]) -> np.ndarray:
    """Number the labels in the same way on every worker, with -1 for a blank or `missing` one.

    Notes count those, and the labels such as NA that were kept but may mean the same.
    """
    spellings = {label: spelled(str(label)) for label in {*labels.tolist()}}
    mine = [label if label in missing else spellings[label] for label in labels.tolist()]
    counts = job.allreduce(Counter(mine), operator.add)
    texts = sorted(text for text in counts.keys() - missing if text.lower() not in _NO_LABELS)
    if texts and (left_out := sorted(counts.keys() - texts)):
        job.note(
            f"Documents without a label: {sum(counts[text] for text in left_out):,}, where it is "
            f"{' or '.join(repr(text) if text else 'blank' for text in left_out)}. "
            "They are clustered, but not scored."
        )
    if doubtful := [text for text in texts if text.lower() in _DOUBTFUL]:
        job.note(
            f"Took {' and '.join(map(repr, doubtful))} as a label of its own (documents: "
            f"{sum(counts[text] for text in doubtful):,}). If it stands for a missing value, pass "
            f"--missing {shlex.quote(','.join(doubtful))}."
        )
    numbers = {text: number for number, text in enumerate(texts)}
    return np.array([numbers.get(label, -1) for label in mine], np.int64)


def agreement(job: Job, labels: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    """Compute normalised mutual information, the adjusted Rand index, and purity.

    NMI is normalised by the arithmetic mean. If no document has a label, the result is empty.
    """
    is_known = labels >= 0
    pairs = groups[is_known].astype(np.int64) << 32 | labels[is_known]
    cells = job.allreduce(Table.from_rows(pairs, np.ones(len(pairs))))
    if not len(cells):
        return {}
    group = np.unique(cells.ids >> 32, return_inverse=True)[1]
    label = cells.ids & 0xFFFFFFFF
    tallies = (cells.rows, np.bincount(group, cells.rows), np.bincount(label, cells.rows))
    total = cells.rows.sum()
    joint, of_groups, of_labels = (-(n[n > 0] / total) @ np.log(n[n > 0] / total) for n in tallies)
    both, in_groups, in_labels = (n @ (n - 1) / 2 for n in tallies)
    chance = in_groups * in_labels / max(1, total * (total - 1) / 2)
    most_above_chance, largest = (in_groups + in_labels) / 2 - chance, np.zeros(group.max() + 1)
    np.maximum.at(largest, group, cells.rows)
    return {
        "nmi": 2 - 2 * joint / (of_groups + of_labels) if joint else 1.0,
        "ari": (both - chance) / most_above_chance if most_above_chance else 1.0,
        "purity": largest.sum() / total,
    }
