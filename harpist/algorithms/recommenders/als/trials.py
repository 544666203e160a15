"""Trains on a part of the clicks and scores on the rest, to choose settings or to judge them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from harpist import Job
from harpist.algorithms.recommenders import evaluation
from harpist.algorithms.recommenders.als.clicks import Clicks, Edges, Problem, summed
from harpist.algorithms.recommenders.als.events import Events
from harpist.algorithms.recommenders.als.training import Als
from harpist.algorithms.recommenders.als.trends import Following, Trends
from harpist.algorithms.recommenders.fitted import Rows
from harpist.algorithms.recommenders.pairs import holdout_seed
from harpist.learn.splits import at_random, held_out

_MOST_USERS = 30_000  # Settings are chosen on a sample of about so many.


class Recipe(NamedTuple):
    """How to train. A penalty of None is to follow from the clicks."""

    rank: int
    l2: float | None
    fades: bool = False
    following: Following = Following()


class Trained(NamedTuple):
    """This worker's users, and all the items before they follow any trend."""

    users: Rows
    items: Rows


class Part:
    """Clicks to train on, with the events that they came from if those have times."""

    def __init__(
        self, job: Job, clicks: Clicks, events: Events | None, edges: Edges, alpha: float | None
    ) -> None:
        self._job, self._edges, self._alpha = job, edges, alpha
        self.clicks, self.events = clicks, events
        self._latest: tuple[bool, Problem] | None = None

    @cached_property
    def trends(self) -> Trends | None:
        """How current its items are, if it has times."""
        return None if self.clicks.times is None else Trends(self._job, self.clicks)

    def problem(self, fades: bool = False) -> Problem:
        """Arrange the clicks for the solver."""
        if self._latest is None or self._latest[0] != fades:
            self._latest, fading = None, self.trends.fading if fades and self.trends else None
            problem = Problem.of(self._job, self.clicks, self._edges, self._alpha, fading)
            self._latest = fades, problem
        return self._latest[1]

    def trained(self, recipe: Recipe, epochs: int) -> Trained:
        """Train a model that is not kept."""
        problem = self.problem(recipe.fades)
        model = Als(self._job, problem.halves, recipe.rank, recipe.l2 or problem.usual_l2)
        for _ in range(epochs):
            model.epoch()
        users, items = model.rows()
        return Trained(users, items.everyones(self._job))

    def followed(self, items: Rows, following: Following) -> Rows:
        """Make some items follow its trends, if it has times."""
        return self.trends.applied(items, following) if self.trends else items

    def split_at_random(self, share: float, salt: int = 0) -> tuple["Part", Clicks]:
        """Hold out a share of the pairs. The rest have no times."""
        clicks = self.clicks._replace(times=None)
        is_held = at_random(holdout_seed(self._job) ^ salt, share, *clicks.triples()[:2])
        kept = Part(self._job, clicks.where(~is_held), None, self._edges, self._alpha)
        return kept, clicks.where(is_held).of_users_in(kept.clicks)

    def split_by_time(self, share: float) -> tuple["Part", Clicks]:
        """Hold out the latest events. Of those, return the known users' new items."""
        job, events = self._job, self.events
        assert events is not None
        is_held = held_out(job, np.arange(len(events.users)), share, times=events.times)
        earlier = events.where(~is_held)
        kept, later = (summed(job, each, self._edges) for each in (earlier, events.where(is_held)))
        part = Part(job, kept, earlier, self._edges, self._alpha)
        return part, later.of_users_in(kept).new_after(kept)


class Trial:
    """A part to train on, and other pairs of its users that a model should list.

    Attributes:
        part: What to train on.
        users: How many users, on all workers, have such pairs.
    """

    def __init__(self, job: Job, part: Part, wanted: Clicks, top: int) -> None:
        self._job, self.part, self._top = job, part, top
        self.users = job.allreduce(int(np.count_nonzero(np.diff(wanted.weights.indptr))))
        self._seen = [(part.clicks.weights, part.clicks.users)]
        pairs = wanted.triples()  # Items that are unknown all get the number after the last.
        self._wanted = pairs._replace(items=pairs.items.clip(max=part.clicks.weights.shape[1]))

    def recalls(self, model: Trained, following: Following) -> np.ndarray:
        """Return the recall of each of this worker's users, or of a sample of very many."""
        job, share = self._job, _MOST_USERS / max(1, self.users)
        wanted = self._wanted.where(at_random(job.seed, share, self._wanted.users))
        items = self.part.followed(model.items, following)
        return evaluation.recalls(job, model.users, items, self._seen, wanted, self._top)

    def scores(self, model: Trained, following: Following) -> dict[str, float]:
        """Return the mean scores of the model and of its baselines."""
        items, trends = self.part.followed(model.items, following), self.part.trends
        recent = trends.recent if trends else None
        return evaluation.ranking_scores(
            self._job, model.users, items, self._seen, self._wanted, self._top, recent=recent
        )
