"""The `mf-predict`, `mf-recommend` and `mf-similar` commands, for models of `mf` and of `als`."""

from pathlib import Path
from typing import Annotated

import numpy as np

from harpist import Chunks, Frame, Job, Outputs, Pairs, Range, Result, plugin
from harpist.algorithms.recommenders.model import Recommender
from harpist.algorithms.recommenders.report import METRICS
from harpist.algorithms.recommenders.scoring.side import Side, as_first_read
from harpist.learn.doubts import gathered_doubts
from harpist.learn.report import answer_sections, list_sections
from harpist.text import read_lines

_Model = Annotated[Result, "a result of `harpist mf` or `harpist als`"]
_ItemsFile = Annotated[Path | None, "a list or a table of the only items to offer"]
_ExcludedFile = Annotated[Path | None, "a list or a table of items that are not to be offered"]


@plugin(title="Predicted ratings", report=answer_sections, metrics=METRICS)
def mf_predict(
    job: Job,
    model: _Model,
    pairs: Annotated[Chunks[Pairs], "rows of user and item, with or without a rating"],
) -> Outputs:
    """Predict the ratings of pairs of a user and an item."""
    from harpist.algorithms.recommenders.prediction import predict

    model.require("als" if model.plugin == "als" else "mf", package="harpist")
    asked = Pairs.read_like(pairs, as_first_read(model)).whole()
    users, items = asked.user_names.texts(), asked.item_names.texts()
    return predict(job, Recommender(model, job.map, users, items), asked)


@plugin(title="Recommendations", report=list_sections, metrics=METRICS)
def mf_recommend(
    job: Job,
    model: _Model,
    *,
    top: Annotated[int, "how many items to list for each user", Range(1)] = 10,
    users: Annotated[
        list[str] | None, "the ids of the users to recommend to (default: all)"
    ] = None,
    users_file: Annotated[Path | None, "a file of such user ids, one on each line"] = None,
    items_file: _ItemsFile = None,
    exclude_items_file: _ExcludedFile = None,
    include_rated: Annotated[bool, "also offer items that the user has rated"] = False,
    min_ratings: Annotated[
        int | None, "offer only items with so many ratings (default: the model's choice)", Range(0)
    ] = None,
) -> Outputs:
    """The items that each user would rate highest."""
    from harpist.algorithms.recommenders.prediction import note_constant, with_one_type

    wanted = users
    if users_file:
        wanted = [*(users or ()), *filter(None, read_lines(users_file, "--users-file"))]
    recommender = Recommender(model, job.map, wanted)
    everyone = _chosen(wanted, recommender.users)
    among, exclude = _offered(job, recommender.items, items_file, exclude_items_file)
    mine = np.array_split(everyone, job.size)[job.rank]
    with gathered_doubts() as doubts:
        best = recommender.recommend(mine, top, include_rated, among, min_ratings, exclude)
    note_constant(job, model)
    if (
        (fewest := model.metrics.get("min_ratings", 0)) > 1
        and among is None
        and min_ratings is None
    ):
        job.note(f"Offered only items with at least {fewest} ratings. --min-ratings changes that.")
    doubts.note(job)
    return {
        "recommendations": _in_rank_order(job, [with_one_type(job, best)]),
        "user_count": len(everyone),
        "unknown": job.allreduce(int((recommender.users.rows(mine) < 0).sum())),
    }


@plugin(title="Similar items", report=list_sections, metrics=METRICS)
def mf_similar(
    job: Job,
    model: _Model,
    *,
    items: Annotated[
        list[str] | None, "the ids of the items to find others for (default: all)"
    ] = None,
    top: Annotated[int, "how many others to list for each item", Range(1)] = 10,
    items_file: _ItemsFile = None,
    exclude_items_file: _ExcludedFile = None,
) -> Outputs:
    """The items that are most like each item."""
    recommender = Recommender(model)
    everything = _chosen(items, recommender.items)
    among, exclude = _offered(job, recommender.items, items_file, exclude_items_file)
    with gathered_doubts() as doubts:  # Every worker has them all, so they are not added up.
        everything = everything[recommender.items.some_rows(everything) >= 0]
    for note in doubts.notes():
        job.note(note)
    mine = np.array_split(np.array_split(everything, job.size)[job.rank], job.threads)
    found = job.map(lambda some: recommender.similar(some, top, among, exclude), mine)
    return {"similar": _in_rank_order(job, found), "item_count": len(everything)}


def _chosen(wanted: list[str] | None, side: Side) -> np.ndarray:
    """Return the distinct ids that the user asked for, or else all."""
    return side.ids if wanted is None else np.array([*dict.fromkeys(side.find(wanted)[0])], object)


def _offered(
    job: Job, items: Side, only: Path | None, excluded: Path | None
) -> tuple[list[str] | None, list[str] | None]:
    """Read --items-file and --exclude-items-file."""
    from harpist.algorithms.recommenders.catalogue import listed_items

    among = None if only is None else listed_items(job, items, only, "--items-file")
    if excluded is None:
        return among, None
    return among, listed_items(job, items, excluded, "--exclude-items-file", may_be_none=True)


def _in_rank_order(job: Job, frames: list[Frame]) -> Frame:
    """Join this worker's rows, to be written after those of the workers before it."""
    frame = Frame.concatenate(frames)
    frame.order = job.scan(len(frame)) + np.arange(len(frame))
    return frame
