"""The `mf`, `mf-predict` and `mf-recommend` commands."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from harpist import Chunks, Frame, Job, Outputs, Pairs, Range, Ratings, Result, plugin
from harpist.algorithms.sgd.mf.recommender import Recommender
from harpist.algorithms.sgd.mf.report import sections
from harpist.algorithms.sgd.mf.settings import MAX_RANK, MfSettings
from harpist.spill import SpillStore


@plugin(steps="epochs", model=Recommender, report=sections)
def mf(
    job: Job,
    ratings: Annotated[Chunks[Ratings], "rows of user, item and rating, or Matrix Market"],
    *,
    rank: Annotated[int, "factors for each user and item", Range(1, MAX_RANK)] = 40,
    epochs: Annotated[
        int | None, "passes over the ratings (default: 40, or more for a small set)", Range(1)
    ] = None,
    learning_rate: Annotated[
        float | None,
        "the first epoch's step size, on standardised ratings (default: 0.04)",
        Range(above=0),
    ] = None,
    l2: Annotated[
        float, "the L2 penalty on the factors, applied at each rating", Range(0, 10)
    ] = 0.03,
    shrinkage: Annotated[
        float,
        "a further penalty that holds back users and items with few ratings",
        Range(0, 10),
    ] = 1.0,
    non_negative: Annotated[bool, "keep the factors at zero or above"] = False,
    sync: Annotated[
        Literal["rotate", "average"],
        "whether workers pass the items' factors around, or average copies of them",
    ] = "rotate",
    stop_early: Annotated[
        bool, "hold out 5% of the ratings, and stop once their error no longer falls"
    ] = False,
    test: Annotated[
        Chunks[Ratings] | None, "ratings that are only scored, never trained on"
    ] = None,
    memory: Annotated[
        str | None, "each worker's memory for ratings, like 2GB; the rest are read from disk"
    ] = None,
) -> Outputs:
    """Learn to predict ratings (matrix factorisation)."""
    from harpist.algorithms.sgd.mf.fitting import fit

    settings = MfSettings(
        rank, epochs, learning_rate, l2, shrinkage, non_negative, sync, stop_early
    )
    return fit(job, ratings, test, SpillStore.within(memory), settings)


def mf_predict(
    job: Job,
    model: Annotated[Result, "a result of `harpist mf`"],
    pairs: Annotated[Chunks[Pairs], "rows of user and item, with or without a rating"],
) -> Outputs:
    """Predict the ratings of pairs of a user and an item."""
    from harpist.algorithms.sgd.mf.prediction import predict

    model.require("mf", package="harpist")
    return predict(job, model, Pairs.read_like(pairs, model).whole())


def mf_recommend(
    job: Job,
    model: Annotated[Result, "a result of `harpist mf`"],
    *,
    top: Annotated[int, "how many items to list for each user", Range(1)] = 10,
    users: Annotated[
        list[str] | None, "the ids of the users to recommend to (default: all)"
    ] = None,
    users_file: Annotated[Path | None, "a file of such user ids, one on each line"] = None,
    include_rated: Annotated[bool, "also offer items that the user has rated"] = False,
) -> Outputs:
    """The items that each user would rate highest."""
    from harpist.algorithms.sgd.mf.prediction import note_unknown
    from harpist.algorithms.sgd.rating_checks import note_constant_training
    from harpist.text import read_lines

    recommender, wanted = Recommender(model), users
    if users_file:
        wanted = [*(users or ()), *filter(None, read_lines(users_file, "--users-file"))]
    everyone = (
        model["users"]["id"] if wanted is None else np.array(list(dict.fromkeys(wanted)), object)
    )
    mine = np.array_split(everyone, job.size)[job.rank]
    best = recommender.recommend(mine, top, include_rated)
    note_constant_training(job, model.metrics["lowest"], model.metrics["highest"])
    rows = recommender.users.rows(mine)
    if unknown := job.allreduce(int((rows < 0).sum())):
        job.note(f"Unknown users: {unknown:,}. They got the items with the highest bias.")
        note_unknown(job, "user", recommender.users, mine, rows)
    first = job.scan(len(best))
    return {
        "recommendations": Frame(
            {name: best[name] for name in best}, order=first + np.arange(len(best))
        ),
        "user_count": len(everyone),
        "unknown": unknown,
    }
