"""Learns the categories, dates and words of all workers' rows. Every worker calls everything."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harpist.errors import UserError
from harpist.learn.dates import Order, date_order, telling_dates
from harpist.learn.encoder.numbers import FAR
from harpist.learn.encoder.seasons import NAMES, DateRule, season_of, years
from harpist.learn.encoder.target import Label
from harpist.learn.encoder.texts import Texts
from harpist.learn.encoder.translator import times_of
from harpist.learn.roles import Roles
from harpist.learn.roles.guessing import FEWEST_ROWS
from harpist.learn.rounding import is_constant
from harpist.learn.spelling import loosely, spelled
from harpist.runtime.inputs.raw_table import RawTable
from harpist.runtime.job.job import Job
from harpist.text import CorpusOptions, rarity_of, tf_idf
from harpist.text.corpus import Corpus

if TYPE_CHECKING:
    from harpist.io.data.names import Names
    from harpist.runtime.inputs.numbering import Numbering

MAX_CATEGORIES = 10_000_000
# If such a share of a column's cells occur once, it is left out; or only its repeats are kept.
_ALL_ONCE, _MOSTLY_ONCE = 0.9, 0.5
_FAR_YEARS = 5  # A new date is never doubted within so many years of training's.


class Moments(NamedTuple):
    """Some features' means and standard deviations, and the share of rows that store each."""

    means: np.ndarray
    deviations: np.ndarray
    densities: np.ndarray

    @staticmethod
    def of_shares(shares: np.ndarray) -> Moments:
        """Those of features that are 1 in some shares of the rows, and otherwise 0."""
        return Moments(shares, np.sqrt(shares * (1 - shares)), shares)


class TextFitter:
    """Learns the categories, dates and words of the columns whose `names` have been read."""

    def __init__(
        self, job: Job, table: RawTable, roles: Roles, names: Callable[[str], Names], rows: int
    ) -> None:
        from harpist.runtime.inputs.numbering import Numbering

        self._job, self._table, self._roles, self._names, self._rows = (
            job,
            table,
            roles,
            names,
            rows,
        )
        self._numberings: dict[str, Numbering] = {}
        self._ranges: dict[str, list[float]] = {}
        self._fewest = dict.fromkeys(roles.having("category"), 1)  # Rows that a category needs.
        for name in roles.having("category"):
            numbering = Numbering(job, names(name))
            once = self._share_of_singles(name, numbering) if roles.is_detected(name) else 0
            if once >= _ALL_ONCE:
                roles.change(name, "ignored", "its values occur once")
                continue
            if once > _MOSTLY_ONCE:
                roles.change(name, "category", "its values that occur once are left out")
                self._fewest[name] = 2
            self._numberings[name] = _within_limit(numbering, name, MAX_CATEGORIES)

    def size(self) -> tuple[int, int]:
        """Count the categories, and the bytes of their texts, before any worker holds them all."""
        numberings = self._numberings.values()
        return sum(map(len, numberings)), sum(numbering.text_bytes for numbering in numberings)

    def classes(self, most: int) -> list[Label]:
        """List the classes of a target of text. Those of a categorical column may be numbers."""
        from harpist.runtime.inputs.numbering import Numbering

        [name] = self._roles.targets
        numbering = _within_limit(Numbering(self._job, self._names(name)), name, most)
        texts, counts = self._distinct(name, numbering, "class")
        if (singles := int((counts == 1).sum())) >= max(FEWEST_ROWS, _MOSTLY_ONCE * counts.sum()):
            raise UserError(
                f"{self._table.path}: the target {name!r} is no number, and {singles:,} of its "
                f"values occur once, such as {texts[counts.argmin()]!r}, so they are no classes"
            )
        are_whole = all(
            text.removeprefix("-").isdecimal() and str(int(text)) == text for text in texts
        )
        return (
            sorted(map(int, texts))
            if are_whole and not self._roles.is_named_category(name)
            else [*texts]
        )

    def fit(self, order: Order | None) -> tuple[Texts, Moments]:
        """Return what was found, and the moments of its features. `order` is --date-order."""
        roles, numeric, seasons, dates = self._roles, list[Moments](), list[Moments](), {}
        for name in roles.having("duration"):
            seconds = self._together(times_of, self._names(name).texts(), name, self._table.missing)
            numeric.append(self._numeric(name, seconds))
        for name in roles.having("date"):
            dates[name], trend, its_seasons = self._date(name, order)
            numeric.append(trend)
            seasons += its_seasons
        found = {n: self._distinct(n, it, "category") for n, it in self._numberings.items()}
        self._numberings.clear()
        shares = [Moments.of_shares(counts / self._rows) for _, counts in found.values()]
        words, rarity, prose = self._words()
        categories = {name: texts for name, (texts, _) in found.items()}
        texts = Texts(
            roles.having("duration"),
            dates,
            categories,
            roles.having("text"),
            True,
            words,
            rarity,
            self._ranges,
        )
        parts = [Moments.of_shares(np.empty(0)), *numeric, *shares, *seasons, *prose]
        return texts, Moments(*map(np.concatenate, zip(*parts, strict=True)))

    def _share_of_singles(self, name: str, numbering: Numbering) -> float:
        """The share of a column's cells, missing ones apart, whose value no other cell has."""
        if (singles := int((numbering.counts == 1).sum())) < FEWEST_ROWS:
            return 0
        names = self._names(name)
        gaps = names.counts[[text in self._table.missing_marks for text in names.texts()]].sum()
        return singles / max(singles, self._rows - self._job.allreduce(int(gaps)))

    def _distinct(self, name: str, numbering: Numbering, noun: str) -> tuple[list[str], np.ndarray]:
        """Sort and count a column's values. Each is shown in its commonest spelling."""
        table, merges = self._table, self._roles.merges_spellings
        marks = {*table.missing_marks, *(map(spelled, table.missing) if merges else ())}
        texts, counts, shown = numbering.texts(), Counter[str](), dict[str, str]()
        for place in np.argsort(-numbering.counts, kind="stable").tolist():
            key = spelled(texts[place]) if merges else texts[place]
            if key not in marks and texts[place] not in marks:
                key = loosely(key) if merges and noun == "class" and len(key) > 1 else key
                text = shown.setdefault(key, texts[place].strip() if merges else key)
                counts[text] += int(numbering.counts[place])
        known = sorted(text for text, count in counts.items() if count >= self._fewest.get(name, 1))
        if doubtful := [text for text in known if table.is_missing(text)]:
            self._job.note(
                f"In column {name!r}, took {' and '.join(map(repr, doubtful))} as a {noun} of its "
                f"own (rows: {sum(counts[text] for text in doubtful):,}). If it stands for a "
                f"missing value, pass --missing {','.join(doubtful)}."
            )
        return known, np.array([counts[text] for text in known], np.int64)

    def _date(self, name: str, order: Order | None) -> tuple[DateRule, Moments, list[Moments]]:
        """Decide how a column's dates are read, and which seasons vary in it."""
        texts, counts = self._names(name).texts(), self._names(name).counts
        order = order or date_order(self._job.allreduce(telling_dates(texts), operator.or_), name)
        seconds = self._together(times_of, texts, name, self._table.missing, True, order)
        values, shares = {}, []
        for season, labels in NAMES.items():
            mine = np.bincount(season_of(seconds, season) + 1, counts, len(labels) + 1)[1:]
            if len(seen := np.flatnonzero(rows := self._job.allreduce(mine.astype(float)))) > 1:
                values[season] = seen.tolist()
                shares.append(Moments.of_shares(rows[seen] / self._rows))
        return DateRule(order, values), self._numeric(name, years(seconds), _FAR_YEARS), shares

    def _numeric(self, name: str, values: np.ndarray, least_margin: float = 0) -> Moments:
        """Give the moments of a number that each of a column's distinct texts stands for."""
        counts, job = self._names(name).counts * ~np.isnan(values), self._job
        ends = job.allreduce(
            np.array([np.fmax.reduce(sign * values, initial=-np.inf) for sign in (-1, 1)]), "max"
        )
        if np.isfinite(ends).all():
            margin = max(FAR * ends.sum(), least_margin)
            self._ranges[name] = [float(-ends[0] - margin), float(ends[1] + margin)]
        values = np.nan_to_num(values)
        cells, total = job.allreduce((int(counts.sum()), float(counts @ values)))
        mean = total / max(1, cells)
        variance = job.allreduce(float(counts @ (values - mean) ** 2)) / self._rows
        deviation = 0 if is_constant(np.array(mean), np.sqrt(variance)) else variance**0.5
        return Moments(np.array([mean]), np.array([deviation]), np.ones(1))

    def _words(self) -> tuple[Corpus | None, np.ndarray | None, list[Moments]]:
        """Count the words of the prose. A model can weigh down useless ones, so few are dropped."""
        job, columns = self._job, [*map(self._names, self._roles.having("text"))]
        if not columns:
            return None, None, []
        cells = [np.repeat(np.array(names.texts(), object), names.counts) for names in columns]
        options = CorpusOptions(
            stop_words="none", min_length=1, keep_digits=True, min_documents=2, max_share=1
        )
        words = Corpus.of_texts(job, np.concatenate(cells).tolist(), options)
        rarity, moments = rarity_of(job, words.values), []
        for number, own in enumerate(cells):
            weights = tf_idf(words.values[number * len(own) : (number + 1) * len(own)], rarity)
            sums = [np.bincount(weights.indices, weights.data**n, len(rarity)) for n in (0, 1, 2)]
            densities, means, squares = job.allreduce(np.array(sums, float)) / self._rows
            moments.append(Moments(means, np.sqrt((squares - means**2).clip(0)), densities))
        return words[:0], rarity, moments

    def _together(self, function: Callable[..., np.ndarray], *arguments: object) -> np.ndarray:
        """Call a function, and raise any worker's `UserError` on all."""
        try:
            found, problem = function(*arguments), ""
        except UserError as error:
            problem = f"{self._table.path}: {error}"
        if problems := [*filter(None, self._job.allgather(problem))]:
            raise UserError(min(problems))
        return found


def _within_limit(numbering: Numbering, column: str, most: int) -> Numbering:
    """Return a column's numbering, unless it has too many texts."""
    if len(numbering) > most:
        raise UserError(
            f"column {column!r} has {len(numbering):,} different texts, past the limit of {most:,}"
        )
    return numbering
