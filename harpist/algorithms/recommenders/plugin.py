"""The `mf-predict`, `mf-recommend` and `mf-similar` commands, for models of `mf` and of `als`."""

from pathlib import Path
from typing import Annotated

import numpy as np

from harpist import Chunks, Frame, Job, Outputs, Pairs, Range, Result, UserError, plugin
from harpist.algorithms.recommenders.model import Recommender
from harpist.algorithms.recommenders.report import METRICS
from harpist.algorithms.recommenders.scoring.side import Side
from harpist.learn.doubts import gathered_doubts
from harpist.text import quoted, read_lines

_Model = Annotated[Result, "a result of `harpist mf` or `harpist als`"]
_ItemsFile = Annotated[Path | None, "a file of the only item ids to offer, one on each line"]


@plugin(title="Predicted ratings", metrics=METRICS)
def mf_predict(
    job: Job,
    model: _Model,
    pairs: Annotated[Chunks[Pairs], "rows of user and item, with or without a rating"],
) -> Outputs:
    """Predict the ratings of pairs of a user and an item."""
    from harpist.algorithms.recommenders.prediction import predict

    model.require("als" if model.plugin == "als" else "mf", package="harpist")
    asked = Pairs.read_like(pairs, model).whole()
    users, items = asked.user_names.texts(), asked.item_names.texts()
    return predict(job, Recommender(model, job.map, users, items), asked)


@plugin(title="Recommendations", metrics=METRICS)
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
    include_rated: Annotated[bool, "also offer items that the user has rated"] = False,
    min_ratings: Annotated[
        int | None, "offer only items with so many ratings (default: the model's choice)", Range(0)
    ] = None,
) -> Outputs:
    """The items that each user would rate highest."""
    from harpist.algorithms.recommenders.prediction import note_constant

    wanted = users
    if users_file:
        wanted = [*(users or ()), *filter(None, read_lines(users_file, "--users-file"))]
    recommender = Recommender(model, job.map, wanted)
    everyone = _chosen(wanted, recommender.users)
    among = _offered(job, recommender, items_file)
    mine = np.array_split(everyone, job.size)[job.rank]
    with gathered_doubts() as doubts:
        best = recommender.recommend(mine, top, include_rated, among, min_ratings)
    note_constant(job, model)
    if (fewest := model.metrics.get("min_ratings")) and among is None and min_ratings is None:
        job.note(f"Offered only items with at least {fewest} ratings. --min-ratings changes that.")
    doubts.note(job)
    return {
        "recommendations": _in_rank_order(job, [best]),
        "user_count": len(everyone),
        "unknown": job.allreduce(int((recommender.users.rows(mine) < 0).sum())),
    }


@plugin(title="Similar items", metrics=METRICS)
def mf_similar(
    job: Job,
    model: _Model,
    *,
    items: Annotated[
        list[str] | None, "the ids of the items to find others for (default: all)"
    ] = None,
    top: Annotated[int, "how many others to list for each item", Range(1)] = 10,
    items_file: _ItemsFile = None,
) -> Outputs:
    """The items that are most like each item."""
    recommender = Recommender(model)
    everything = _chosen(items, recommender.items)
    among = _offered(job, recommender, items_file)
    recommender.items.known_rows(everything)  # So that all workers refuse an unknown one.
    mine = np.array_split(np.array_split(everything, job.size)[job.rank], job.threads)
    found = job.map(lambda some: recommender.similar(some, top, among), mine)
    return {"similar": _in_rank_order(job, found), "item_count": len(everything)}


def _chosen(wanted: list[str] | None, side: Side) -> np.ndarray:
    """Return the distinct ids that the user asked for, or else all."""
    return side.ids if wanted is None else np.array([*dict.fromkeys(side.find(wanted)[0])], object)


def _offered(job: Job, recommender: Recommender, file: Path | None) -> list[str] | None:
    """Read --items-file, and say how many of its ids are unknown."""
    if file is None:
        return None
    ids = list(filter(None, read_lines(file, "--items-file")))
    unknown = [id for id, row in zip(ids, recommender.items.rows(ids), strict=True) if row < 0]
    if len(unknown) == len(ids):
        example = f", such as {quoted(unknown[0])}" if unknown else ""
        raise UserError(f"--items-file: the model knows none of the items in {file}{example}")
    if unknown:
        job.note(f"Unknown items in --items-file: {len(unknown):,}, such as {quoted(unknown[0])}.")
    return ids


def _in_rank_order(job: Job, frames: list[Frame]) -> Frame:
    """Join this worker's rows, to be written after those of the workers before it."""
    frame = Frame.concatenate(frames)
    frame.order = job.scan(len(frame)) + np.arange(len(frame))
    return frame
