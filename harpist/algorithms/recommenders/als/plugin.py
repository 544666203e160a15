"""The `als` command."""

from pathlib import Path
from typing import Annotated, Literal

from harpist import Chunks, Formerly, Job, Outputs, Pairs, Range, Result, UserError, plugin
from harpist.algorithms.recommenders.als.settings import USUAL_EPOCHS, AlsSettings
from harpist.algorithms.recommenders.comparison import candidates
from harpist.algorithms.recommenders.model import MAX_RANK, Recommender
from harpist.algorithms.recommenders.report import METRICS, sections

_USUAL_RANK = 128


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
    pairs: Annotated[Chunks[Pairs], "rows of user and item, perhaps with a count and a time"],
    *,
    rank: Annotated[
        int | list[int],
        "factors for each user and item; give several to compare them",
        Range(1, MAX_RANK),
    ] = _USUAL_RANK,
    epochs: Annotated[
        int | None,
        "how often to solve for the users and then the items (default: 12; fewer in an update)",
        Range(1),
        Formerly(USUAL_EPOCHS),
    ] = None,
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
    time_column: Annotated[
        str | None,
        "the column of the events' times, or none (default: one of dates or timestamps)",
        Formerly("none"),
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, "whether the day or the month comes first in 01/02/2024"
    ] = None,
    event_column: Annotated[
        str | None,
        "the column of the kinds of event, or none (default: one so named)",
        Formerly("none"),
    ] = None,
    event_weights: Annotated[
        list[str] | None, "how much each kind of event counts, like view=1,buy=5"
    ] = None,
    item_names: Annotated[
        Path | None, "a table of the items' ids and names, a column of the log, or none"
    ] = None,
    update: Annotated[Result | None, "an earlier model, which goes on with these events"] = None,
    holdout: Annotated[
        float | None,
        "the share of the rows to score on (default: with times and no --test, the latest 0.1)",
        Range(0, 0.9),
    ] = None,
    test: Annotated[Chunks[Pairs] | None, "pairs that are only scored, never trained on"] = None,
    top: Annotated[int, "the length of the lists that recall and nDCG score", Range(1, 1000)] = 20,
    exact_ids: Annotated[bool, "keep ids such as 7.0 and 7 apart", Formerly(True)] = False,
) -> Outputs:
    """Learn what to recommend from clicks, plays or purchases (alternating least squares)."""
    from harpist.algorithms.recommenders.als.events import Layout
    from harpist.algorithms.recommenders.als.fitting import fit

    tried = candidates(rank, l2)
    if update is not None:
        update.require("als", package="harpist")
        if len(tried) > 1 or holdout:
            raise UserError(
                "an update compares no settings and holds out no rows. To score it, use --test."
            )
        if tried[0].rank not in (_USUAL_RANK, update.metrics["rank"]):
            raise UserError(f"an update keeps the rank {update.metrics['rank']}; leave out --rank")
    settings = AlsSettings(tried, epochs, alpha, holdout, top, exact_ids, item_names)
    layout = Layout(time_column, date_order, event_column, event_weights)
    return fit(job, pairs, test, update, layout, settings)
