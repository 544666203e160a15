"""What a model knows of its training table, and how it turns any rows into features by that."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np

from harpist.errors import UserError
from harpist.io.data.columns import NumberedColumns
from harpist.io.data.given import Given
from harpist.learn.encoder.features import Features
from harpist.learn.encoder.numbers import Numbers
from harpist.learn.encoder.seasons import DateRule
from harpist.learn.encoder.target import Target
from harpist.learn.encoder.texts import Texts
from harpist.learn.encoder.translator import Translator
from harpist.runtime.result import Result
from harpist.text.corpus import Corpus


@dataclass(frozen=True)
class Encoder:
    """Turns rows into features, in training and ever after.

    The features are the numeric columns, the durations in seconds and each date's trend in years;
    then the categories, and each date's seasons; and then the words of each column of prose.

    Attributes:
        numbers: The numeric columns, whose names are in `numbers.names`.
        means: The mean in training of each numeric feature.
        texts: The other columns. `texts.categories` has the known values of each column of those.
        layouts: As `Roles.layouts` gives them. A sparse table has none.
        target: What the model predicts, or None if it learnt without a target.
        id_column: The column that named the rows in training, or None.
        kept: The columns that `harpist predict` copies, unless it is told others.
    """

    numbers: Numbers
    means: np.ndarray
    texts: Texts = field(default_factory=Texts)
    layouts: Sequence[Sequence[str]] = ()
    target: Target | None = None
    id_column: str | None = None
    kept: Sequence[str] = ()

    @staticmethod
    def saved_in(result: Result) -> Encoder:
        """Load the encoder that a result stored.

        Args:
            result: The result of a plugin that returned `**encoder.files()`.

        Returns:
            The encoder.
        """
        saved, means = result["encoder"], result["means"]
        numbers = saved["numbers"] | {"ranges": result.get("ranges")}
        numbers |= {} if saved["layouts"] else {"names": NumberedColumns(len(means))}
        texts = dict(saved["texts"])
        texts["dates"] = {name: DateRule(*rule) for name, rule in texts["dates"].items()}
        if texts["prose"]:
            texts |= {"words": Corpus.pipeline_of(result), "rarity": result["rarity"]}
        target = saved["target"] and Target(**saved["target"])
        rest = saved["layouts"], target, saved["id_column"], saved["kept"]
        return Encoder(Numbers(**numbers), means, Texts(**texts), *rest)

    def files(self) -> dict[str, object]:
        """Give the files that a plugin must return for `saved_in` to find the encoder.

        Returns:
            `encoder` and `means`, and if it has them, `ranges` and the files of a vocabulary.
        """
        numbers, texts = self.numbers, self.texts
        saved = {
            "numbers": _some(
                numbers, "unused ticks missing decimal units first_index indices keeps_gaps"
            )
            | {"names": list(numbers.names) if self.layouts else []},
            "texts": _some(texts, "durations categories prose is_forgiving ranges")
            | {"dates": {name: list(rule) for name, rule in texts.dates.items()}},
            "target": self.target and asdict(self.target),
            **_some(self, "layouts id_column kept"),
        }
        files = {"encoder": saved, "means": self.means}
        if numbers.ranges is not None:
            files["ranges"] = numbers.ranges
        if texts.words is not None:
            files |= {**texts.words.pipeline(), "rarity": texts.rarity}
        return files

    @property
    def inputs(self) -> Sequence[str]:
        """The columns that the features come from, in the order that rows without names have."""
        return self.layouts[0] if self.layouts else self.numbers.names

    @property
    def needed(self) -> Sequence[str]:
        """Those of them that new rows must have: all that were neither constant nor blank."""
        return [*self.numbers.used, *self.texts.names] if self.layouts else self.numbers.names

    def given(self, rows: object) -> Given:
        """Find the model's columns in some rows.

        Args:
            rows: As for `encode`, which also takes what this returns.

        Returns:
            The rows.
        """
        return rows if isinstance(rows, Given) else Given(rows, self.inputs, self.layouts[1:])

    def encode(self, rows: object) -> Features:
        """Turn new rows into features. What looks doubtful in them gives a `DataWarning`.

        Args:
            rows: A data frame of any library, a dict of columns or a list of dicts, whose columns
                are found by name. Or an array, a SciPy matrix or a list, in the order of training.

        Returns:
            The features, with the rows' ids.
        """
        # A service asks about one row at a time, and finding its columns would take most of it.
        if type(rows) is np.ndarray and self._are_features(rows):
            none, ids = np.empty((len(rows), 0), np.int32), np.arange(len(rows))
            return Features(rows.astype(float, "C"), none, None, self.means, self.texts.sizes, ids)
        given, names = self.given(rows), self.texts.names
        if given.is_sparse and names:
            raise UserError(f"the model needs the column {names[0]!r}, which sparse rows lack")
        numbers, columns = self.numbers.of(given), [*map(given.coded, names)]
        missing = given.parsed.missing if given.parsed else self.numbers.missing
        are_typed = not (given.parsed and given.parsed.is_written)
        translator = Translator(
            self.texts, self.means, [c.texts.tolist() for c in columns], missing, are_typed
        )
        codes = [column.codes for column in columns]
        translator.doubt(codes, True, self.numbers.keeps_gaps)
        return replace(translator.features(numbers, codes), ids=given.ids(self.id_column))

    def feature_names(self) -> Iterator[str]:
        """Name the features, as in `age`, `city=Paris`, `day:trend` or `review:great`.

        Yields:
            Each one's name, in the order of `Features.matrix`.
        """
        first, names = self.numbers.first_index, self.numbers.names
        is_indexed = first is not None and self.target
        yield from map(str, range(first or 0, (first or 0) + len(names))) if is_indexed else names
        yield from (start + end for _, start, ends in self.texts.runs() for end in ends)

    def sources(self) -> tuple[list[str], np.ndarray]:
        """Trace the features back to the user's columns.

        Returns:
            The columns' names, and for each feature the position of its column among them.
        """
        count = len(self.numbers.names)
        places = {name: place for place, name in enumerate(self.texts.names, count)}
        runs = (np.full(len(ends), places[name]) for name, _, ends in self.texts.runs())
        names = [*islice(self.feature_names(), count), *places]
        return names, np.concatenate([np.arange(count), *runs])

    def example(self) -> dict[str, object] | list[float]:
        """Make up a typical row.

        Returns:
            A cell for each column that the model needs. For a sparse table, a list of numbers.
        """
        if not self.layouts:
            return self.means.tolist()
        texts, names = self.texts, [*self.numbers.names, *self.texts.durations, *self.texts.dates]
        means = dict(zip(names, self.means.tolist(), strict=True))
        row: dict[str, object] = {
            **means,
            **dict.fromkeys(texts.prose, " ".join(texts.vocabulary[:3])),
        }
        row |= {name: f"{int(means[name]):04}-07-01" for name in texts.dates}
        row |= {name: next(iter(known), "") for name, known in texts.categories.items()}
        for name in (name for name, unit in (self.numbers.units or {}).items() if unit == "%"):
            row[name] = f"{means[name]:f}%".replace(".", self.numbers.decimal)
        return {name: row[name] for name in self.inputs}

    def _are_features(self, rows: np.ndarray) -> bool:
        """Whether an array holds a few rows of features, with nothing to convert or to doubt."""
        fits = rows.dtype.kind in "fi" and rows.shape[1:] == self.means.shape
        return fits and self._takes_only_numbers and self.numbers.are_beyond_doubt(rows)

    @cached_property
    def _takes_only_numbers(self) -> bool:
        """Whether the inputs are the numeric columns, in their order."""
        return self.inputs == self.numbers.names


def _some(record: object, fields: str) -> dict[str, object]:
    """Take some of a record's fields by name."""
    return {name: getattr(record, name) for name in fields.split()}
