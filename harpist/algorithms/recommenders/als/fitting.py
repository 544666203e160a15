"""The stages of `als`, from a log to the result."""

from dataclasses import asdict, replace

import numpy as np

from harpist import (
    Chunks,
    Dense,
    Job,
    Numbering,
    Outputs,
    Pairs,
    Result,
    Snapshot,
    Sparse,
    Table,
    UserError,
)
from harpist.algorithms.recommenders import catalogue, evaluation
from harpist.algorithms.recommenders.als import tuning
from harpist.algorithms.recommenders.als.clicks import Clicks, Edges, summed
from harpist.algorithms.recommenders.als.events import Events, Layout, ReadLog, read
from harpist.algorithms.recommenders.als.settings import USUAL_EPOCHS, AlsSettings
from harpist.algorithms.recommenders.als.training import Als
from harpist.algorithms.recommenders.als.trends import Following
from harpist.algorithms.recommenders.als.trials import Part, Recipe, Trained, Trial
from harpist.algorithms.recommenders.als.updating import Earlier
from harpist.algorithms.recommenders.columns import NONE
from harpist.algorithms.recommenders.comparison import NO_COMPARISON
from harpist.algorithms.recommenders.ids import cut_evenly
from harpist.algorithms.recommenders.pairs import HELD_OUT
from harpist.algorithms.recommenders.solvers import LANES
from harpist.kernels.memory import padded
from harpist.learn.pairs.ids import IdNumbering
from harpist.learn.pairs.log import Log

_ROW_COST = 10  # Solving for a row takes about as long as this many of its clicks do.
_CLICK_BYTES = 40  # At the peak, while they are sorted by item.
_TIMED_CLICK_BYTES = 200  # With the parts that are split off by time.
_READER_OPTIONS = "user_column", "item_column", "rating_column", "missing", "by_position"


def fit(
    job: Job,
    pairs: Chunks[Pairs],
    test: Chunks[Pairs] | None,
    update: Result | None,
    layout: Layout,
    settings: AlsSettings,
) -> Outputs:
    """Read the log, choose how to train, train, and return the files and metrics."""
    earlier = None if update is None else Earlier(job, update)
    if earlier:
        pairs = Pairs.read_like(pairs, earlier.result)
        test = test and Pairs.read_like(test, earlier.result)
        settings = settings._replace(
            exact_ids=earlier.result.options.get("exact_ids", True),
            alpha=settings.alpha or earlier.result.metrics["alpha"],
        )
    log = Log(job, pairs)
    rows = read(job, log, earlier.layout(layout, log) if earlier else layout, not earlier)
    numbering = Numbering if settings.exact_ids else IdNumbering
    users, items = (
        numbering(job, earlier.joined(side, met) if earlier else met.names(), sharded=True)
        for side, met in (("user", rows.users), ("item", rows.items))
    )
    edges = Edges(*(cut_evenly(job, ids, job.size, _ROW_COST) for ids in (users, items)))
    events, layout, skipped = rows.numbered(users, items), rows.layout, rows.skipped
    del rows
    counts = _counted(job, events) | {"skipped_rows": skipped}
    if earlier:
        events = earlier.with_its_clicks(events, edges)
    ranks = [earlier.result.metrics["rank"]] if earlier else [it.rank for it in settings.candidates]
    _require_memory(job, events, len(users), len(items), int(max(ranks)))
    counts["ratings"] = job.allreduce(int((events.weights > 0).sum()))
    timed = None if events.times is None else events
    whole = Part(job, summed(job, events, edges), timed, edges, settings.alpha)
    del events
    counts["repeated_pairs"] = _repeats(job, whole.clicks, counts, len(users), len(items))
    epochs = settings.epochs or USUAL_EPOCHS
    if earlier:
        before = earlier.result.metrics
        for name in ("ratings", "repeated_pairs"):  # Each stored pair came as one event.
            counts[name] += int(before["repeated_pairs"])
        epochs = settings.epochs or earlier.epochs(counts["ratings"] - int(before["ratings"]))
    old_names = earlier.names if earlier else None
    names = catalogue.item_names(job, log, items, settings.item_names, old_names)
    tested = test and _read_test(job, Log(job, test), layout, whole, (users, items), edges)

    if earlier:
        recipe, found = earlier.recipe(settings.candidates[0]), NO_COMPARISON
    else:
        share = HELD_OUT * (timed is not None and test is None)
        share = share if settings.holdout is None else settings.holdout
        recipe, found = _chosen(job, whole, settings, epochs, share)
    model, recipe = _trained(job, whole, recipe, epochs, earlier)
    mine, theirs = model.rows()
    if tested:
        trial, trained = Trial(job, whole, tested[0], settings.top), theirs.everyones(job)
        scores = trial.scores(Trained(mine, trained), recipe.following)
        found = {**found, **evaluation.note_scored(job, scores), **tested[1]}

    job.show(
        f"Fitted {recipe.rank} factors. `harpist mf-recommend` and `mf-similar` use the model."
    )
    are_texts = {"user": log.is_typed_as_text(log.user), "item": log.is_typed_as_text(log.item)}
    if earlier:
        are_texts = {side: earlier.result[f"{side}s"]["id"].dtype.hasobject for side in are_texts}
    more = {} if names is None else {"name": names}
    if whole.trends:
        more |= {"recent": whole.trends.recent, "trend": whole.trends.multipliers(recipe.following)}
    problem, theirs = whole.problem(recipe.fades), whole.followed(theirs, recipe.following)
    return {
        **found,
        **mine.files(job, "user", users, are_texts["user"]),
        **theirs.files(job, "item", items, are_texts["item"], **more),
        **_stored(job, whole.clicks),
        "reading": _reading(job, log, layout, settings, whole, earlier),
        **counts,
        "idle_users": job.allreduce(int((mine.counts == 0).sum())),
        "min_ratings": 1,
        "rank": recipe.rank,
        "l2": recipe.l2,
        "alpha": problem.alpha,
        "weight_scale": problem.weight_scale,
        **(_following(recipe) if whole.trends else {}),
    }


def _chosen(
    job: Job, whole: Part, settings: AlsSettings, epochs: int, share: float
) -> tuple[Recipe, Outputs]:
    """Choose how to train. With a share to hold out, choose without it, and score on it."""
    trial = None
    if share:
        split = whole.split_by_time(share) if whole.trends else whole.split_at_random(share, salt=1)
        trial = Trial(job, *split, settings.top)
        if not trial.users:
            job.note(
                "No user has items both in the rows that were to be held out and in the others, "
                "so the model is not scored on them."
            )
            trial = None
    part = trial.part if trial else whole
    recipe, compared = tuning.tuned(job, part, settings.candidates, epochs, settings.top)
    if not trial:
        return recipe, compared
    model = part.trained(recipe, epochs)
    scores = trial.scores(model, recipe.following)
    held = f"the latest {100 * share:g}% of the rows" if whole.trends else "the held-out pairs"
    job.note(
        f"Scored on {held}, by the items that were new to each of {trial.users:,} users. The model "
        "is then trained on all rows. --holdout 0 skips that."
    )
    if whole.trends:  # These rows are now the latest of training, so they have the last word.
        recipe = tuning.followed(job, trial, model, recipe)
    return recipe, {**compared, **{f"holdout_{name}": score for name, score in scores.items()}}


def _trained(
    job: Job, whole: Part, recipe: Recipe, epochs: int, earlier: Earlier | None
) -> tuple[Als, Recipe]:
    """Train the model that is kept. A resumed job keeps the recipe that it began with."""
    if whole.trends:
        state = job.state(fades=recipe.fades, **recipe.following._asdict())
        recipe = recipe._replace(fades=state.fades, following=Following(state.power, state.pull))
    problem = whole.problem(recipe.fades)
    l2 = job.state(l2=recipe.l2 or problem.usual_l2).l2
    job.note(f"Training with --alpha {problem.alpha:.3g} and --l2 {l2:.3g}.")
    if whole.trends and not earlier:
        job.note(_told(recipe))
    model = Als(job, problem.halves, recipe.rank, l2)
    if earlier:
        earlier.start(model)
    job.state(
        users=_saved(problem.halves.users.numbers, model.users),
        items=_saved(problem.halves.items.numbers, model.items),
    )
    for _ in job.steps(epochs, "epochs"):
        model.epoch()
    return model, recipe._replace(l2=l2)


def _told(recipe: Recipe) -> str:
    """Say what use is made of time."""
    power, pull = recipe.following
    uses = {
        f"scores follow each item's trend, to the power {power:g}": power,
        "items that are popular lately get a bonus": pull,
        "old clicks count less": recipe.fades,
    }
    if not (used := [text for text, is_used in uses.items() if is_used]):
        return "The model makes no use of time, as the latest rows show no clear gain from that."
    return f"As the latest rows show to help: {'; '.join(used)}."


def _following(recipe: Recipe) -> Outputs:
    """The metrics that say what use is made of time."""
    power, pull = recipe.following
    return {"trend_power": power, "trend_pull": pull, "fades": int(recipe.fades)}


def _counted(job: Job, events: Events) -> dict[str, int]:
    """Count the returns, and tell of them and of the rows that weigh nothing."""
    weights = events.weights
    zeros, returns = job.allreduce((int((weights == 0).sum()), int((weights < 0).sum())))
    if zeros:
        job.note(f"Rows with a weight of 0, which count as no click: {zeros:,}.")
    if returns:
        job.note(
            f"Rows with a negative weight: {returns:,}. Each is a return, which takes back as much "
            "of what its user had of the item."
        )
    return {"returns": returns}


def _repeats(job: Job, clicks: Clicks, counts: dict[str, int], users: int, items: int) -> int:
    """Tell the size of the problem, and count the rows that add no pair to it."""
    if not (distinct := job.allreduce(clicks.weights.nnz)):
        raise UserError("every weight is 0 or was taken back, so no user has an item to learn from")
    job.note(f"Pairs: {distinct:,}. Users: {users:,}. Items: {items:,}.")
    if repeats := counts["ratings"] - distinct:
        what = "repeat an earlier user and item" + " or were returned" * bool(counts["returns"])
        job.note(f"Rows that {what}: {repeats:,}. They were added up.")
    return repeats


def _read_test(
    job: Job, log: Log, layout: Layout, whole: Part, ids: tuple[Numbering, Numbering], edges: Edges
) -> tuple[Clicks, dict[str, int]]:
    """Return the pairs that lists should have, and counts of the ids that training lacked."""
    if layout.event_column not in (NONE, *log.columns):
        layout = replace(layout, event_column=None, event_weights=None)
    rows, (users, items) = read(job, log, replace(layout, time_column=NONE), False), ids
    consequence = "The first are left out of the scores, and the second count as misses."
    unknown = evaluation.count_unknown(
        job, rows.users.names(), rows.items.names(), users, items, consequence
    )
    events, width = _with_unknown_items(job, rows, users, items)
    wanted = summed(job, events.where(events.users < len(users)), edges, width)
    wanted = wanted.of_users_in(whole.clicks)
    if not (total := job.allreduce(wanted.weights.nnz)):
        raise UserError(
            "--test has no user who is in the training pairs, so nothing can be scored. Hold out "
            "some of each user's items, not whole users, and spell the ids alike in both files."
        )
    if not whole.trends:
        seen = [(whole.clicks.weights.astype(bool), whole.clicks.users)]
        evaluation.note_overlap(job, seen, wanted.triples(), total, users, items)
        return wanted, unknown
    wanted = wanted.new_after(whole.clicks)
    if again := total - job.allreduce(wanted.weights.nnz):
        job.note(
            f"Test pairs that overlap with training: {again:,} of {total:,}. Only the items that "
            "are new to each user are scored."
        )
    return wanted, unknown


def _with_unknown_items(
    job: Job, rows: ReadLog, users: Numbering, items: Numbering
) -> tuple[Events, int]:
    """Number a test's events so that unknown items stay apart, and return the count of numbers."""
    events, names = rows.numbered(users, items), rows.items.names()
    own = type(items)(job, names, sharded=True)
    apart = len(items) + own.of(names).astype(np.int32).take(rows.events.items)
    numbers = np.where(events.items < len(items), events.items, apart)
    return events._replace(items=numbers), len(items) + len(own)


def _stored(job: Job, clicks: Clicks) -> Outputs:
    """The files of who clicked what and, for an update, of each entry's weight and time."""
    weights = clicks.weights
    entries = job.scan(weights.nnz) + np.arange(weights.nnz)
    files: dict[str, object] = {"rated": Sparse(weights.astype(bool), clicks.users)}
    if clicks.times is not None:
        files["times"] = Dense(clicks.times, entries)
    if clicks.times is not None or job.allreduce(int((weights.data != 1).any())):
        files["weights"] = Dense(weights.data, entries)
    return files


def _reading(
    job: Job, log: Log, layout: Layout, settings: AlsSettings, whole: Part, earlier: Earlier | None
) -> dict[str, object]:
    """The options by which later files are to be read, and the time of the latest event."""
    reading = {name: getattr(log.options, name) for name in _READER_OPTIONS} | asdict(layout)
    if earlier:  # What this log lacks, the next may have again.
        first = earlier.result.options
        reading |= {k: first[k] for k, now in reading.items() if now in (None, NONE) and k in first}
    reading["exact_ids"] = settings.exact_ids
    if whole.events is not None and whole.events.times is not None:
        mine = whole.events.times.max(initial=earlier.latest if earlier else -np.inf)
        reading["latest"] = job.allreduce(float(mine), "max")
    return reading


def _require_memory(job: Job, events: Events, users: int, items: int, rank: int) -> None:
    """Check for room for this worker's clicks, its factors, and those that it pulls."""
    clicks = job.allreduce(len(events.users)) / job.size
    pulled = (min(users, clicks) + min(items, clicks)) * (1 + (job.size > 1) / 2)
    factors = 4 * padded(rank, LANES) * (2 * (users + items) / job.size + pulled)
    job.require_memory(
        (_CLICK_BYTES if events.times is None else _TIMED_CLICK_BYTES) * clicks + factors,
        f"a model of rank {rank}",
        "Lower --rank, or use more machines.",
    )


def _saved(numbers: np.ndarray, factors: np.ndarray) -> Snapshot:
    """Have checkpoints save this worker's factors, and restore them in place."""
    return Snapshot(
        lambda: Table.from_rows(numbers, factors),
        lambda table: np.copyto(factors, table.rows.reshape(factors.shape)),
    )
