"""The `mf` command."""

from pathlib import Path
from typing import Annotated, Literal

from harpist import Chunks, Formerly, Job, Outputs, Range, Ratings, UserError, plugin
from harpist.algorithms.recommenders.comparison import candidates
from harpist.algorithms.recommenders.mf.settings import MfSettings
from harpist.algorithms.recommenders.model import MAX_RANK, Recommender
from harpist.algorithms.recommenders.report import METRICS, sections
from harpist.spill import SpillStore

_USUAL_L2 = 0.03


@plugin(
    steps="epochs",
    model=Recommender,
    predictor="mf-predict",
    report=sections,
    title="A model of ratings",
    metrics=METRICS,
)
def mf(
    job: Job,
    ratings: Annotated[Chunks[Ratings], "rows of user, item and rating, or Matrix Market"],
    *,
    rank: Annotated[
        int | list[int],
        "factors for each user and item; give several to compare them",
        Range(1, MAX_RANK),
    ] = 40,
    solver: Annotated[
        Literal["sgd", "gibbs"], "gibbs is slower and more accurate, and has no penalties to tune"
    ] = "sgd",
    epochs: Annotated[
        int | None, "passes over the ratings (default: from their number)", Range(1)
    ] = None,
    learning_rate: Annotated[
        float | None,
        "the first epoch's step size, on standardised ratings (default: from the data)",
        Range(above=0),
    ] = None,
    l2: Annotated[
        float | list[float],
        "the L2 penalty on the factors, applied at each rating; give several to compare them",
        Range(0, 10),
    ] = _USUAL_L2,
    shrinkage: Annotated[
        float,
        "a further penalty that holds back users and items with few ratings",
        Range(0, 10),
    ] = 1.0,
    non_negative: Annotated[bool, "keep the factors at zero or above"] = False,
    sync: Annotated[
        Literal["rotate", "nomad", "average"],
        "how workers share the items: in step, (nomad) as each is ready, or by averaging copies",
    ] = "rotate",
    stop_early: Annotated[
        bool, "hold out 5% of the ratings, and stop once their error no longer falls"
    ] = False,
    test: Annotated[
        Chunks[Ratings] | None, "ratings that are only scored, never trained on"
    ] = None,
    top: Annotated[int, "the length of the lists that recall and nDCG score", Range(1, 1000)] = 20,
    memory: Annotated[
        str | None, "each worker's memory for ratings, like 2GB; the rest are read from disk"
    ] = None,
    item_names: Annotated[
        Path | None, "a table of the items' ids and names, a column of the input, or none"
    ] = None,
    exact_ids: Annotated[bool, "keep ids such as 7.0 and 7 apart", Formerly(True)] = False,
) -> Outputs:
    """Learn to predict ratings (matrix factorisation)."""
    from harpist.algorithms.recommenders.mf.fitting import fit

    of_sgd = {"learning-rate": learning_rate, "l2": l2 != _USUAL_L2, "shrinkage": shrinkage != 1}
    of_sgd |= {"non-negative": non_negative, "sync": sync != "rotate", "stop-early": stop_early}
    for flag, is_given in (of_sgd | {"memory": bool(memory)}).items():
        if is_given and solver == "gibbs":
            raise UserError(f"--{flag} applies only to --solver sgd")
    settings = MfSettings(
        candidates(rank, l2), epochs, learning_rate, shrinkage, non_negative, sync, stop_early
    )
    store = SpillStore.within(memory)
    return fit(job, ratings, test, store, settings, solver, top, exact_ids, item_names)
