"""Continues a stored model: its clicks join the new events, and its factors are the start."""

from dataclasses import replace
from typing import Any

import numpy as np

from harpist import Job, Names, Result, UserError
from harpist.algorithms.recommenders.als.clicks import Clicks, Edges, with_their_users
from harpist.algorithms.recommenders.als.events import Events, Layout, Met
from harpist.algorithms.recommenders.als.settings import USUAL_EPOCHS
from harpist.algorithms.recommenders.als.training import Als
from harpist.algorithms.recommenders.als.trends import Following
from harpist.algorithms.recommenders.als.trials import Recipe
from harpist.algorithms.recommenders.columns import NONE
from harpist.algorithms.recommenders.comparison import Candidate
from harpist.algorithms.recommenders.scoring.side import as_first_read
from harpist.learn.pairs.ids import names_of
from harpist.learn.pairs.log import Log


class Earlier:
    """The model of --update. Its users and items keep their numbers, and new ones follow.

    Attributes:
        result: Its result, with the options by which its first log was read.
        latest: The time of its latest event.
        names: Its items' names, or None.
    """

    def __init__(self, job: Job, result: Result) -> None:
        self._job, self.result = job, as_first_read(result)
        self.latest: float = self.result.options.get("latest", -np.inf)
        self.names = result["items"]["name"] if "name" in result["items"].columns else None

    def recipe(self, given: Candidate) -> Recipe:
        """Return what was chosen in its training. Only the penalty can be given anew."""
        metrics = self.result.metrics
        following = Following(metrics.get("trend_power", 0.0), metrics.get("trend_pull", 0.0))
        fades = bool(metrics.get("fades"))
        return Recipe(int(metrics["rank"]), given.l2 or metrics["l2"], fades, following)

    def epochs(self, rows: int) -> int:
        """Choose the epochs for so many new rows: 1 for a few, and all for half of its own."""
        return min(USUAL_EPOCHS, 1 + int(2 * USUAL_EPOCHS * rows / self.result.metrics["ratings"]))

    def layout(self, given: Layout, log: Log) -> Layout:
        """Fill in what the user did not say again, as far as the new log has those columns."""
        options = self.result.options
        stored: dict[str, Any] = {
            name: value
            for name in ("time_column", "event_column")
            if (value := options.get(name) or NONE) in (NONE, *log.columns)
        }
        stored |= {name: options.get(name) for name in ("date_order", "event_weights")}
        if "times" not in self.result and given.time_column not in (None, NONE):
            raise UserError("--time-column: the model was trained without times, so train it anew")
        return replace(given, **{k: v for k, v in stored.items() if getattr(given, k) is None})

    def joined(self, side: str, new: Met) -> Names:
        """Put this worker's share of its users or its items before the new log's."""
        table = self.result[f"{side}s"]
        mine = np.arange(self._job.rank, len(table), self._job.size)
        texts = [*map(str, table["id"][mine].tolist()), *new.texts]
        counts = np.concatenate([table["ratings"][mine], new.counts])
        return names_of(texts, counts, np.concatenate([mine - len(table), new.places]))[0]

    def with_its_clicks(self, events: Events, edges: Edges) -> Events:
        """Add an event for each pair that it was trained on."""
        clicks = self._clicks(np.arange(*edges.users[self._job.rank : self._job.rank + 2]))
        users, items, weights = clicks.triples()
        times = None
        if clicks.times is not None:
            events = self._unlearned(events, clicks, edges)
            times = np.concatenate([clicks.times, np.asarray(events.times)])
        return Events(
            np.concatenate([users, events.users], dtype=np.int32),
            np.concatenate([items, events.items], dtype=np.int32),
            np.concatenate([weights, events.weights]),
            times,
        )

    def start(self, model: Als) -> None:
        """Give a new model the factors of the users and the items that this one has."""
        users, items = model.rows()
        for side, rows in (("user", users), ("item", items)):
            table = self.result[f"{side}s"]
            known = rows.numbers[rows.numbers < len(table)]
            rows.factors[: len(known)] = self.result.take(f"{side}_factors", known)
            if "trend" in table.columns:
                rows.factors[: len(known)] /= table["trend"][known, None]

    def _clicks(self, users: np.ndarray) -> Clicks:
        """Load the pairs of those of some users, who follow one another, that it has."""
        result, counts = self.result, self.result["users"]["ratings"]
        users = users[users < len(counts)]
        first = counts[: users[0]].sum() if len(users) else 0
        weights = result.take("rated", users).astype(np.float32)
        entries = np.arange(first, first + weights.nnz)
        usual = np.expm1(1 / result.metrics["weight_scale"])  # Equal weights are not stored.
        weights.data[:] = result.take("weights", entries) if "weights" in result else usual
        return Clicks(users, weights, result.take("times", entries) if "times" in result else None)

    def _unlearned(self, events: Events, clicks: Clicks, edges: Edges) -> Events:
        """Give each new event a time, and drop the old ones if it has plainly learned them."""
        job, latest = self._job, self.latest
        if events.times is None:
            job.note("The new rows have no times, so they count as later than all of the model's.")
            return events._replace(times=np.full(len(events.users), np.nextafter(latest, np.inf)))
        events = with_their_users(job, events, edges)
        assert events.times is not None and clicks.times is not None
        is_old = (events.times <= latest) & (events.times > -np.inf)
        if not (old := job.allreduce(int(is_old.sum()))):
            return events
        places = clicks.places_of(events.users[is_old], events.items[is_old])
        is_learned = np.append(clicks.times, -np.inf)[places] >= events.times[is_old]
        if 2 * job.allreduce(int(is_learned.sum())) <= old:  # They only came late.
            job.note(f"Rows that are no later than the model's, but new to it: {old:,}.")
            return events
        # A pair that it lacks is new, or else its purchase and its return cancel again.
        is_old[is_old] = is_learned | ((places >= 0) & (events.weights[is_old] < 0))
        skipped = job.allreduce(int(is_old.sum()))
        job.note(f"Skipped rows of the model's time, as it has learned them: {skipped:,}.")
        return events.where(~is_old)
