"""The stages of a factorisation, from files of ratings to the result."""

from pathlib import Path

from harpist import Chunks, Job, Numbering, Outputs, Ratings, Sparse
from harpist.algorithms.recommenders import catalogue, evaluation, rating_checks
from harpist.algorithms.recommenders.fitted import Trained, fewest_ratings
from harpist.algorithms.recommenders.mf.settings import MfSettings
from harpist.algorithms.recommenders.pairs import Triples
from harpist.algorithms.recommenders.reading import parse
from harpist.learn.pairs.ids import IdNumbering
from harpist.learn.pairs.log import Log
from harpist.spill import SpillStore, read_ahead


def fit(
    job: Job,
    ratings: Chunks[Ratings],
    test: Chunks[Ratings] | None,
    store: SpillStore,
    settings: MfSettings,
    solver: str,
    top: int,
    exact_ids: bool,
    item_names: Path | None,
) -> Outputs:
    """Read the ratings, train on them, and return the model's files and metrics."""
    parsed = parse(job, ratings, store.staging())
    numbering = Numbering if exact_ids else IdNumbering
    users, items = numbering(job, parsed.users, sharded=True), numbering(job, parsed.items)
    scale, count = parsed.scale, int(items.counts.sum())
    job.note(
        f"Ratings: {count:,}, from {scale.lowest:g} to {scale.highest:g}. "
        f"Users: {len(users):,}. Items: {len(items):,}."
    )
    rating_checks.note_constant_training(job, scale.lowest, scale.highest)
    log = Log(job, ratings)
    names = catalogue.item_names(job, log, items, item_names)
    tested, tests, metrics = None, None, {}
    if test is not None:
        tested = parse(job, test, store.staging())
        consequence = "They are predicted by the mean and the bias that is known."
        metrics = evaluation.count_unknown(
            job, tested.users, tested.items, users, items, consequence
        )
        tests = Triples.of(tested, users, items)
        if scale.lowest < scale.highest:
            total = job.allreduce(len(tests.users))
            rating_checks.note_constant_test(job, total, tested.scale.lowest, tested.scale.highest)

    if solver == "gibbs":
        from harpist.algorithms.recommenders.mf.sampling import sample

        model = sample(job, parsed, tested, users, items, settings)
    else:
        from harpist.algorithms.recommenders.mf.descent import descend

        model = descend(job, parsed, tested, users, items, settings, store)

    if repeated := count - job.allreduce(sum(rated.nnz for rated, _ in read_ahead(model.rated))):
        job.note(
            f"Ratings that repeat an earlier user and item: {repeated:,}. Each was trained on."
        )
    rank, fewest = model.users.factors.shape[1], fewest_ratings(job, model.items)
    ranked = {} if tests is None else _ranked(job, model, tests, users, items, top, fewest)
    job.show(
        f"Fitted {rank} factors. `harpist mf-recommend`, `mf-predict` and `mf-similar` use them."
    )
    more = {} if names is None else {"name": names}
    return {
        **model.errors,
        **ranked,
        **model.users.files(job, "user", users, log.is_typed_as_text(log.user)),
        **model.items.files(job, "item", items, log.is_typed_as_text(log.item), **more),
        **model.comparison,
        "rated": (Sparse(*rows) for rows in read_ahead(model.rated)),
        "ratings": count,
        "repeated_pairs": repeated,
        **metrics,
        "mean": scale.mean,
        "deviation": scale.deviation,
        "lowest": scale.lowest,
        "highest": scale.highest,
        "min_ratings": fewest,
    }


def _ranked(
    job: Job,
    model: Trained,
    tests: Triples,
    users: Numbering,
    items: Numbering,
    top: int,
    fewest: int,
) -> dict[str, float]:
    """Warn of test pairs that were trained on, and score the model's lists."""
    total = job.allreduce(len(tests.users))
    tests = evaluation.with_their_users(job, tests, model.users.numbers, len(users))
    evaluation.note_overlap(job, read_ahead(model.rated), tests, total, users, items)
    all_items, seen = model.items.everyones(job), read_ahead(model.rated)
    scores = evaluation.ranking_scores(job, model.users, all_items, seen, tests, top, fewest)
    return evaluation.note_scored(job, scores)
