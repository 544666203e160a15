"""The `als` command."""

from typing import Annotated

from harpist import Chunks, Formerly, Job, Outputs, Pairs, Range, plugin
from harpist.algorithms.recommenders.comparison import candidates
from harpist.algorithms.recommenders.model import MAX_RANK, Recommender
from harpist.algorithms.recommenders.report import METRICS, sections


@plugin(
    steps="epochs",
    model=Recommender,
    predictor="mf-predict",
    report=sections,
    title="A model of clicks",
    metrics=METRICS,
)
def als(
    job: Job,
    pairs: Annotated[Chunks[Pairs], "rows of user and item, perhaps with a count or a weight"],
    *,
    rank: Annotated[
        int | list[int],
        "factors for each user and item; give several to compare them",
        Range(1, MAX_RANK),
    ] = 128,
    epochs: Annotated[int, "how often to solve for the users and then the items", Range(1)] = 12,
    l2: Annotated[
        float | list[float] | None,
        "the L2 penalty on each row; give several to compare them (default: from the data)",
        Range(1e-6, 1e9),
    ] = None,
    alpha: Annotated[
        float | None,
        "how much more a click weighs than its absence (default: from the data)",
        Range(1e-6, 1e6),
    ] = None,
    test: Annotated[Chunks[Pairs] | None, "pairs that are only scored, never trained on"] = None,
    top: Annotated[int, "the length of the lists that recall and nDCG score", Range(1, 1000)] = 20,
    exact_ids: Annotated[bool, "keep ids such as 7.0 and 7 apart", Formerly(True)] = False,
) -> Outputs:
    """Learn what to recommend from clicks, plays or purchases (alternating least squares)."""
    from harpist.algorithms.recommenders.als.fitting import fit

    return fit(job, pairs, test, candidates(rank, l2), epochs, alpha, top, exact_ids)
