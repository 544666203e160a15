"""Reads a log as shops keep it: with guests, returns, kinds of event and times."""

import operator
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from harpist import Job, Names, Numbering, UserError
from harpist.algorithms.recommenders import columns
from harpist.learn.dates import Order, date_order, date_seconds, telling_dates
from harpist.learn.pairs.ids import names_of
from harpist.learn.pairs.log import Log
from harpist.learn.spelling import loosely
from harpist.text import quoted

_NO_IDS = {"NA", "N/A", "NULL", "null", "None", "nan"}  # As databases and programs export a gap.
_RETURN = re.compile("(return|refund|cancel|cancell|cancellation)(s|ed)?")
_MOST_WEIGHT, _SHOWN_KINDS = 1e30, 8
_NOWHERE = np.iinfo(np.int64).max


class Events(NamedTuple):
    """Some rows of a log. A return has a negative weight, and a missing time is -inf."""

    users: np.ndarray
    items: np.ndarray
    weights: np.ndarray
    times: np.ndarray | None

    def where(self, rows: np.ndarray) -> "Events":
        """Pick some of the events."""
        times = None if self.times is None else self.times[rows]
        return Events(self.users[rows], self.items[rows], self.weights[rows], times)


@dataclass(frozen=True)
class Layout:
    """What the user, or an earlier run, says of a log's times and kinds of event."""

    time_column: str | None
    date_order: Order | None
    event_column: str | None
    event_weights: list[str] | None


class Met(NamedTuple):
    """The ids that a worker has met in some rows, each with its count and its first place."""

    texts: list[str]
    counts: np.ndarray
    places: np.ndarray

    def names(self) -> Names:
        """Return them for a `Numbering`, with their positions as their codes."""
        return names_of(*self)[0]


class ReadLog(NamedTuple):
    """This worker's rows that have both ids, which are positions in `users` and `items`."""

    events: Events
    users: Met
    items: Met
    layout: Layout  # With the columns and the order of dates that were found.
    skipped: int  # On all workers.

    def numbered(self, users: Numbering, items: Numbering) -> Events:
        """Give the events the numbers that all workers share. All workers must call."""
        return self.events._replace(
            users=users.of(self.users.names()).astype(np.int32).take(self.events.users),
            items=items.of(self.items.names()).astype(np.int32).take(self.events.items),
        )


def read(job: Job, log: Log, layout: Layout, is_first: bool = True) -> ReadLog:
    """Read a log. One that `is_first` must have every kind of event that is given a weight."""
    time = columns.time_column(log, layout.time_column)
    event = columns.event_column(log, layout.event_column)
    rating = None if log.rating == time else log.rating
    has_dates = time is not None and log.kinds([time]) != ["number"]
    numbers = [c for c in (rating, None if has_dates else time) if c is not None]
    coded = log.user, log.item, event, time if has_dates else None
    texts = {column: Names() for column in coded if column is not None}
    cells, places = _columns(log, numbers, texts)

    weights = np.ones(len(places)) if rating is None else np.nan_to_num(cells[rating], False, 1)
    if event is not None:
        of_kinds = _event_weights(job, log, event, texts[event], layout.event_weights, is_first)
        factors = of_kinds[cells[event]]
        weights = np.where(factors < 0, abs(weights), weights) * factors
    elif layout.event_weights:
        raise UserError(f"--event-weights: {log.path} needs a column of kinds; see --event-column")
    times, order = None, layout.date_order
    if time is not None:
        if has_dates:
            seconds, order = _seconds(job, texts[time].texts(), log.columns[time], order)
            cells[time] = seconds[cells[time]]
        times = _times(job, log, time, cells[time], is_given=bool(layout.time_column))
        time = None if times is None else time

    ids = {column: texts[column].texts() for column in (log.user, log.item)}
    is_kept = _with_ids(job, log, ids, cells)
    events = Events(cells[log.user], cells[log.item], weights, times)
    if not is_kept.all():
        events, places = events.where(is_kept), places[is_kept]
    users, user_codes = _met(ids[log.user], events.users, places)
    items, item_codes = _met(ids[log.item], events.items, places)
    events = events._replace(users=user_codes, items=item_codes)
    _require_counts(job, events, users, items)
    found = (columns.NONE if column is None else log.columns[column] for column in (time, event))
    layout = replace(layout, time_column=next(found), event_column=next(found), date_order=order)
    return ReadLog(events, users, items, layout, job.allreduce(len(is_kept) - len(places)))


def _columns(
    log: Log, numbers: list[int], texts: dict[int, Names]
) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """Read each column's numbers or codes, and for each row a place that follows the input."""
    pieces = {c: [np.empty(0, np.int32 if c in texts else float)] for c in (*numbers, *texts)}
    places = [np.empty(0, np.int64)]
    for chunk in log.chunks(numbers, texts):
        assert chunk.codes is not None
        for column, cells in zip(pieces, [*chunk.values.T, *chunk.codes.T], strict=True):
            pieces[column].append(cells)
        places.append(np.arange(chunk.place, chunk.place + len(chunk)))
    return {column: np.concatenate(parts) for column, parts in pieces.items()}, np.hstack(places)


def _with_ids(
    job: Job, log: Log, ids: dict[int, list[str]], cells: dict[int, np.ndarray]
) -> np.ndarray:
    """Mark the rows that have a user and an item, and count the others."""
    marks, is_kept = log.missing_marks | _NO_IDS, np.ones(len(cells[log.user]), bool)
    for column, what in ((log.user, "a user"), (log.item, "an item")):
        is_lacking = np.array([id in marks for id in ids[column]], bool)[cells[column]] & is_kept
        is_kept ^= is_lacking
        if count := job.allreduce(int(is_lacking.sum())):
            job.note(f"Skipped rows of {log.path} without {what}: {count:,}.")
    if not job.allreduce(int(is_kept.sum())):
        user, item = (quoted(log.columns[column]) for column in ids)
        raise UserError(f"{log.path} has no row with both a user in {user} and an item in {item}")
    return is_kept


def _met(texts: list[str], codes: np.ndarray, places: np.ndarray) -> tuple[Met, np.ndarray]:
    """Keep the ids that some rows have, and return the rows' positions among those."""
    counts, firsts = np.bincount(codes, minlength=len(texts)), np.full(len(texts), _NOWHERE)
    np.minimum.at(firsts, codes, places)
    if counts.all():
        return Met(texts, counts, firsts), codes
    used, positions = np.flatnonzero(counts), np.cumsum(counts > 0, dtype=np.int32) - 1
    return Met([texts[n] for n in used.tolist()], counts[used], firsts[used]), positions[codes]


def _require_counts(job: Job, events: Events, users: Met, items: Met) -> None:
    """Refuse a weight that is too large to be summed."""
    wrong = events.where(np.flatnonzero(abs(events.weights) > _MOST_WEIGHT)[:1])
    mine = [(users.texts[u], items.texts[i], w) for u, i, w in zip(*wrong[:3], strict=True)]
    if found := job.allreduce(mine, "concat"):
        user, item, weight = min(found)
        raise UserError(
            f"user {quoted(user)} has the weight {weight:g} for item {quoted(item)}, but a weight "
            "is a count of at most 1e30. If the weights are in another column, name it with "
            "--rating-column."
        )


def _seconds(
    job: Job, dates: list[str], column: str, order: Order | None
) -> tuple[np.ndarray, Order | None]:
    """Read a column's distinct dates, in the order of day and month that is given or shown."""
    order = order or date_order(job.allreduce(telling_dates(dates), operator.or_), column)
    return date_seconds(dates, order), order


def _times(job: Job, log: Log, column: int, times: np.ndarray, is_given: bool) -> np.ndarray | None:
    """Say where the times are and how many rows lack one. If all do, there are no times."""
    name, (lacking, rows) = (
        quoted(log.columns[column]),
        job.allreduce((int(np.isnan(times).sum()), len(times))),
    )
    if lacking == rows and is_given:
        raise UserError(
            f"--time-column: {name} has no date or number that can be read. Write times like "
            "2024-01-31 14:05, or pass --time-column none."
        )
    if lacking == rows:
        return None
    job.note(f"Times are in {name}{', which is no weight' * (column == log.rating)}.")
    if lacking:
        job.note(f"Rows without a time that can be read: {lacking:,}. They count as the oldest.")
    return np.fmax(times, -np.inf)


def _event_weights(
    job: Job, log: Log, column: int, kinds: Names, given: list[str] | None, is_first: bool
) -> np.ndarray:
    """Give each kind of event its weight, and tell the user."""
    weights, texts = _parsed_weights(given or []), kinds.texts()
    spellings = sorted(job.allreduce({*texts}, operator.or_), reverse=True)
    found = dict(sorted({loosely(text): text for text in spellings}.items()))
    name, shown = quoted(log.columns[column]), [*found.items()][:_SHOWN_KINDS]
    if is_first and (absent := [kind for kind in weights if kind not in found]):
        raise UserError(
            f"--event-weights: column {name} has no kind {quoted(absent[0])}. Its kinds include "
            f"{', '.join(quoted(text) for _, text in shown)}."
        )
    taken_back = -max([1, *weights.values()])
    every = {kind: taken_back if _RETURN.fullmatch(kind) else 1 for kind in found} | weights
    listed = ", ".join(f"{quoted(text)} {every[kind]:g}" for kind, text in shown)
    job.note(
        f"Kinds of event are in {name}, and weigh: {listed}"
        f"{' and so on' * (len(found) > len(shown))}. --event-weights changes that."
    )
    return np.array([every[loosely(text)] for text in texts], float)


def _parsed_weights(entries: list[str]) -> dict[str, float]:
    """Read the entries of --event-weights."""
    weights = {}
    for entry in entries:
        kind, sign, number = entry.rpartition("=")
        try:
            weight = float(number)
        except ValueError:
            weight = np.nan
        if not (sign and abs(weight) <= _MOST_WEIGHT):
            raise UserError(f"--event-weights must be like view=1,buy=5, not {quoted(entry)}")
        weights[loosely(kind)] = weight
    return weights
