"""What training found in the columns that are read as text."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from harpist.learn.encoder.categories import Categories
from harpist.learn.encoder.seasons import NAMES, DateRule
from harpist.text.corpus import Corpus


@dataclass(frozen=True)
class Texts:
    """A model's durations, dates, categories and prose, by the names of their columns."""

    durations: Sequence[str] = ()
    dates: Mapping[str, DateRule] = field(default_factory=dict)
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    prose: Sequence[str] = ()
    is_forgiving: bool = True  # Whether a category is found in another letter case or spacing.
    words: Corpus | None = None  # One vocabulary serves all columns of prose.
    rarity: np.ndarray | None = None
    # For each duration in seconds and each date in years, the bounds past which it is doubted.
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        """The names of all these columns."""
        return [*self.durations, *self.dates, *self.categories, *self.prose]

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many values each column of categories has, and then each season of each date."""
        seasons = (values for rule in self.dates.values() for values in rule.seasons.values())
        return np.array([*map(len, self.categories.values()), *map(len, seasons)], np.int64)

    def numbers(
        self, column: str, texts: Sequence[str], missing: Collection[str], are_typed: bool
    ) -> np.ndarray:
        """Find the category of each of a column's distinct cells."""
        if self.is_forgiving:
            return self._lookups[column].numbers(texts, missing)
        return self._lookups[column].strict_numbers(texts, missing, are_typed)

    @cached_property
    def _lookups(self) -> dict[str, Categories]:
        """What does that, for each column of categories."""
        return {name: Categories(known) for name, known in self.categories.items()}

    @property
    def vocabulary(self) -> list[str]:
        """The words that are features."""
        return [] if self.words is None else self.words.vocabulary

    def category_columns(self) -> Iterator[tuple[str, str, Sequence[str]]]:
        """Yield each of `Features.categories`: the user's column, its own name, and its values."""
        yield from ((name, name, known) for name, known in self.categories.items())
        for name, rule in self.dates.items():
            for season, values in rule.seasons.items():
                yield name, f"{name}:{season}", [NAMES[season][value] for value in values]

    def runs(self) -> Iterator[tuple[str, str, Sequence[str]]]:
        """Yield each run of features: its column, how their names start, and how each ends."""
        yield from ((name, name, [""]) for name in self.durations)
        yield from ((name, name, [":trend"]) for name in self.dates)
        yield from ((name, f"{own}=", known) for name, own, known in self.category_columns())
        yield from ((name, f"{name}:", self.vocabulary) for name in self.prose)
