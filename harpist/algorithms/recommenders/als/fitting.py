"""The stages of `als`, from files of clicks to the result."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from harpist import Chunks, Job, Numbering, Outputs, Pairs, Snapshot, Sparse, Table, UserError
from harpist.algorithms.recommenders import evaluation
from harpist.algorithms.recommenders.als.training import Als
from harpist.algorithms.recommenders.comparison import NO_COMPARISON, Candidate, best_of
from harpist.algorithms.recommenders.ids import cut_evenly, id_of
from harpist.algorithms.recommenders.pairs import Halves, Triples, rows_of
from harpist.algorithms.recommenders.reading import Parsed, parse_pairs
from harpist.algorithms.recommenders.solvers import LANES
from harpist.kernels.memory import padded
from harpist.learn.ids import IdNumbering

_ROW_COST = 10  # Solving for a row takes about as long as this many of its clicks do.
_SEARCHED_PAIRS = range(5_000, 2_000_000)  # With so many, the penalty is tried on a held-out part.
_SEARCH_EPOCHS, _SEARCH_RATIO, _SEARCH_STEPS = 5, 1.6, 3
_CLICK_BYTES = 40  # At the peak, while they are sorted by item.


class Clicks(NamedTuple):
    """The training pairs, ready to be solved for."""

    seen: csr_array  # This worker's users' rows. A value is the pair's summed weight.
    halves: Halves
    alpha: float
    usual_l2: float
    weight_scale: float  # What turns log(1 + weight) into w, whose mean is 1.


def fit(
    job: Job,
    pairs: Chunks[Pairs],
    test: Chunks[Pairs] | None,
    settings: list[Candidate],
    epochs: int,
    alpha: float | None,
    top: int,
    exact_ids: bool,
) -> Outputs:
    """Read the clicks, choose among the settings, train, and return the files and metrics."""
    parsed = parse_pairs(pairs)
    numbering = Numbering if exact_ids else IdNumbering
    users, items = (numbering(job, names, sharded=True) for names in (parsed.users, parsed.items))
    triples = _weighed(job, Triples.of(parsed, users, items), users, items)
    tests = None if test is None else _read_test(job, parse_pairs(test), users, items)
    del parsed
    _require_memory(job, triples, len(users), len(items), max(each.rank for each in settings))
    edges = [cut_evenly(job, ids, job.size, _ROW_COST) for ids in (users, items)]
    own_users = np.arange(*edges[0][job.rank : job.rank + 2])

    def scores(model: Als, clicks: Clicks, test: Triples) -> dict[str, float]:
        mine, theirs = model.rows()
        seen = [(clicks.seen, own_users)]
        return evaluation.ranking_scores(job, mine, theirs.everyones(job), seen, test, top)

    [chosen, *others], compared = settings, NO_COMPARISON
    count = job.allreduce(len(triples.users))
    if others or (chosen.l2 is None and count in _SEARCHED_PAIRS):
        kept, held_out = triples.split(job)
        held_out = evaluation.with_their_users(job, held_out, own_users, len(users))
        part = _arranged(job, kept, edges, alpha)

        def recall(candidate: Candidate, epochs: int = epochs) -> float:
            model = Als(job, part.halves, candidate.rank, candidate.l2 or part.usual_l2)
            for _ in range(epochs):
                model.epoch()
            return scores(model, part, held_out).get("recall", np.nan)

        if others:
            chosen, compared = best_of(job, settings, recall, "held_out_recall")
        if chosen.l2 is None:
            rank = chosen.rank
            l2 = _climbed(
                job, part.usual_l2, lambda l2: recall(Candidate(rank, l2), _SEARCH_EPOCHS)
            )
            chosen = Candidate(rank, l2)

    clicks = _arranged(job, triples, edges, alpha)
    del triples
    state = job.state(l2=chosen.l2 or clicks.usual_l2)  # A resumed job keeps its choice.
    l2, distinct = state.l2, job.allreduce(clicks.seen.nnz)
    job.note(
        f"Pairs: {distinct:,}. Users: {len(users):,}. Items: {len(items):,}. "
        f"Training with --alpha {clicks.alpha:.3g} and --l2 {l2:.3g}."
    )
    if count > distinct:
        job.note(
            f"Rows that repeat an earlier user and item: {count - distinct:,}. They were added up."
        )
    model = Als(job, clicks.halves, chosen.rank, l2)
    job.state(
        users=_saved(clicks.halves.users.numbers, model.users),
        items=_saved(clicks.halves.items.numbers, model.items),
    )
    for _ in job.steps(epochs, "epochs"):
        model.epoch()

    metrics: dict[str, float] = {}
    if tests:
        tested, unknown = tests
        total = job.allreduce(len(tested.users))
        tested = evaluation.with_their_users(job, tested, own_users, len(users))
        evaluation.note_overlap(job, [(clicks.seen, own_users)], tested, total, users, items)
        metrics = evaluation.note_scored(job, scores(model, clicks, tested)) | unknown
    job.show(
        f"Fitted {chosen.rank} factors. `harpist mf-recommend` and `mf-similar` use the model."
    )
    mine, theirs = model.rows()
    return {
        **metrics,
        **mine.files("user", users),
        **theirs.files("item", items),
        **compared,
        "rated": Sparse(clicks.seen.astype(bool), own_users),
        "ratings": count,
        "repeated_pairs": count - distinct,
        "rank": chosen.rank,
        "l2": l2,
        "alpha": clicks.alpha,
        "weight_scale": clicks.weight_scale,
    }


def _climbed(job: Job, start: float, score: Callable[[float], float]) -> float:
    """Multiply a penalty, or else divide it, for as long as its score rises."""
    best, most = start, score(start)
    for ratio, further in ((_SEARCH_RATIO, "higher"), (1 / _SEARCH_RATIO, "lower")):
        for _ in range(_SEARCH_STEPS):
            if not (found := score(best * ratio)) > most:
                break
            best, most = best * ratio, found
        else:
            advice = f"so a {further} one may do better"
            job.note(f"--l2 {best:.3g} is the last of the values tried, {advice}.")
        if best != start:
            break
    return best


def _weighed(job: Job, triples: Triples, users: Numbering, items: Numbering) -> Triples:
    """Give rows without a weight 1, refuse negative weights, and drop those of 0."""
    weights = np.nan_to_num(triples.values, copy=False, nan=1)
    wrong = np.flatnonzero((weights < 0) | (weights > 1e30))
    mine = [(int(triples.users[n]), int(triples.items[n]), weights[n]) for n in wrong[:1]]
    if found := job.allreduce(mine, "concat"):
        user, item, weight = min(found)
        raise UserError(
            f"user {id_of(job, users, user)!r} has the weight {weight:g} for item "
            f"{id_of(job, items, item)!r}, but a weight is a count, from 0 to 1e30. For ratings, "
            "use `harpist mf`. If the weights are in another column, name it with --rating-column."
        )
    zeros, count = job.allreduce((int((weights == 0).sum()), len(weights)))
    if zeros == count:
        raise UserError("every weight is 0, so no user has an item to learn from")
    if zeros:
        job.note(
            f"Rows with a weight of 0, which count as no click: {zeros:,}. A user or an item that "
            "has no others gets scores of 0."
        )
    return triples.where(weights > 0) if zeros else triples


def _read_test(
    job: Job, parsed: Parsed, users: Numbering, items: Numbering
) -> tuple[Triples, dict[str, int]]:
    """Number the test pairs, and count those that cannot be scored. Some user must be known."""
    consequence = "The first are left out of the scores, and the second count as misses."
    unknown = evaluation.count_unknown(job, parsed, users, items, consequence)
    triples = Triples.of(parsed, users, items)
    if not job.allreduce(int((triples.users < len(users)).sum())):
        raise UserError(
            "--test has no user who is in the training pairs, so nothing can be scored. Hold out "
            "some of each user's items, not whole users, and spell the ids alike in both files."
        )
    return triples.where(~(triples.values <= 0)), unknown


def _arranged(job: Job, triples: Triples, edges: list[np.ndarray], alpha: float | None) -> Clicks:
    """Add up repeated pairs, turn weights into confidences, and sort them by user and by item."""
    seen = rows_of(job, edges[0], *triples, int(edges[1][-1]))
    seen.sum_duplicates()
    weights = np.log1p(seen.data)
    count, total = job.allreduce((seen.nnz, float(weights.sum(dtype=np.float64))))
    usual_alpha, usual_l2 = usual_settings(
        max(1, count), int(edges[0][-1]), int(edges[1][-1]), alpha
    )
    scale = count / total if total else 1.0
    weights *= np.float32(usual_alpha * scale)
    weighed = csr_array((weights, seen.indices, seen.indptr), seen.shape)
    return Clicks(seen, Halves.of(job, weighed, *edges), usual_alpha, usual_l2, scale)


def usual_settings(pairs: int, users: int, items: int, alpha: float | None) -> tuple[float, float]:
    """Return alpha, unless it is given, and the penalty that goes with it.

    The fewer clicks a user has, the more each must weigh. The penalty removes the directions whose
    singular values are below it, so it follows the largest that random clicks would have.
    """
    alpha = alpha or float(np.clip(2000 * users / pairs, 10, 80))
    # In a small table, most cells may be clicks, and then little of it is noise.
    density = pairs / (users * items)
    noise = (density * (1 - density) ** 2) ** 0.5 * (users**0.5 + items**0.5)
    return alpha, max(0.1, 1.3 * noise * alpha**0.5)


def _require_memory(job: Job, triples: Triples, users: int, items: int, rank: int) -> None:
    """Check for room for this worker's clicks, its factors, and those that it pulls."""
    clicks = job.allreduce(len(triples.users)) / job.size
    pulled = (min(users, clicks) + min(items, clicks)) * (1 + (job.size > 1) / 2)
    job.require_memory(
        _CLICK_BYTES * clicks + 4 * padded(rank, LANES) * (2 * (users + items) / job.size + pulled),
        f"a model of rank {rank}",
        "Lower --rank, or use more machines.",
    )


def _saved(numbers: np.ndarray, factors: np.ndarray) -> Snapshot:
    """Have checkpoints save this worker's factors, and restore them in place."""
    return Snapshot(
        lambda: Table.from_rows(numbers, factors),
        lambda table: np.copyto(factors, table.rows.reshape(factors.shape)),
    )
