"""Notes on ratings that teach nothing, and on new ratings that do not fit those of training."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from harpist import Job
from harpist.text import quoted, respelled

_EXAMPLES = 1000  # The unknown ids that are looked for in another spelling.


def note_constant_training(job: Job, lowest: float, highest: float) -> None:
    """Warn if training's ratings, which have this range, are all the same."""
    if lowest == highest:
        job.note(
            f"All training ratings are the same, {lowest:g}, so there is nothing to learn: every "
            f"prediction is {lowest:g}, and recommendations are arbitrary. If the ratings are in "
            "another column, name it with --rating-column. For clicks, use `harpist als`."
        )


def note_constant_test(job: Job, count: int, lowest: float, highest: float) -> None:
    """Warn if several ratings that are scored, which have this range, are all the same."""
    if count > 1 and lowest == highest:
        job.note(
            f"All {count:,} test ratings are the same, {lowest:g}, so their error says little. "
            "If the ratings are in another column, name it with --rating-column."
        )


def note_unknown_ids(
    job: Job, side: str, unknown: Sequence[str], known: Sequence[str], has_known: bool
) -> None:
    """Show an unknown id, and how training spelled it if that differs. All workers must call.

    `unknown` has this worker's new ids, and `known` its share of training's. `has_known` says
    whether this worker also met an id that is known.
    """
    suspects = job.allreduce(sorted(unknown)[:_EXAMPLES], lambda a, b: sorted({*a, *b})[:_EXAMPLES])
    if not suspects:
        return
    found = job.allgather((respelled(suspects, known), min(known, default=None)))
    is_any_known = job.allreduce(int(has_known)) > 0
    start = f"Some {side} ids are unknown" if is_any_known else f"No {side} id is known"
    if pair := min((pair for pair, _ in found if pair), default=None):
        job.note(
            f"{start}: {quoted(pair[0])} is spelled {quoted(pair[1])} in training. Ids are "
            "matched as text, so spell them alike in both."
        )
    elif is_any_known:
        job.note(f"{start}, such as {quoted(min(suspects))}.")
    else:
        usual = min(id for _, id in found if id is not None)
        job.note(
            f"{start}: these are spelled like {quoted(min(suspects))}, and training's like "
            f"{quoted(usual)}. Check that the same kind of id is read from both."
        )


def shared_pairs(
    trained: csr_array, tested: csr_array, users: np.ndarray
) -> tuple[int, list[tuple[int, int]]]:
    """Count the test's ratings of pairs that were trained on, and list the first such pair, if any.

    Both matrices have a row for each of the ascending `users`, and a column for each item.
    """
    both = trained.multiply(tested)
    if not both.nnz:
        return 0, []
    rows, items = both.nonzero()
    return int(both.sum()), [(int(users[rows[0]]), int(items[rows == rows[0]].min()))]


def note_overlap(job: Job, count: int, total: int, user: str, item: str, is_exact: bool) -> None:
    """Warn that `count` of the scored ratings are of pairs in training, and show one."""
    job.note(
        f"The test and training pairs overlap: {'' if is_exact else 'at least '}{count:,} of "
        f"{total:,} test ratings are of a pair that was trained on, such as user {quoted(user)} "
        f"and item {quoted(item)}. The error on new pairs is likely to be higher."
    )
