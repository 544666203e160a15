"""What a model knows of its data, in the user's terms. It is saved with the coefficients."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from harpist import Corpus, Outputs, Result
from harpist.algorithms.sgd.linear.columns import Columns, RawRows, Source
from harpist.text import tf_idf

if TYPE_CHECKING:
    from harpist import Names

Label = str | float  # A value of the target.

MISSING, UNKNOWN = -1, -2  # In place of a category's or a class's number.


class Schema(NamedTuple):
    """A model's columns, categories, classes and loss.

    Its features are the numeric columns, then each text column's categories, and then the words.
    """

    columns: Columns
    means: np.ndarray  # One for each numeric column. They stand in for missing cells.
    categories: list[list[str]]
    classes: list[Label] | None  # Texts or numbers, ascending. None for regression.
    loss: str
    is_softmax: bool = False  # Otherwise each of many classes is told from the others.
    words: Corpus | None = None  # The vocabulary and the cleaning rules of the prose.
    rarity: np.ndarray = np.empty(0)

    @staticmethod
    def load(result: Result) -> Schema:
        """Read the schema of a stored model."""
        saved = result["schema"]
        return Schema(
            Columns(**saved["columns"]),
            result["means"],
            saved["categories"],
            saved["classes"],
            saved["loss"],
            saved.get("is_softmax", False),
            Corpus.pipeline_of(result) if "rarity" in result else None,
            result.get("rarity", np.empty(0)),
        )

    def files(self) -> Outputs:
        """Return the outputs from which `load` reads it back."""
        rest = {"categories": self.categories, "classes": self.classes, "loss": self.loss}
        schema = {"columns": self.columns._asdict(), **rest, "is_softmax": self.is_softmax}
        prose = {} if self.words is None else {**self.words.pipeline(), "rarity": self.rarity}
        return {"schema": schema, "means": self.means, **prose}

    def word_features(self, texts: list[str]) -> csr_array:
        """Weigh the words of some prose."""
        assert self.words is not None
        return tf_idf(self.words.counts_of(texts), self.rarity)

    def log_probabilities(self, margins: np.ndarray) -> np.ndarray:
        """Turn rows x outputs into rows x classes."""
        margins = margins if self.outputs > 1 else np.hstack([-margins, margins])
        logs = margins if self.is_softmax else -np.logaddexp(0, -margins)
        logs = logs - logs.max(axis=1, keepdims=True)
        return logs - np.log(np.exp(logs).sum(axis=1, keepdims=True))

    def feature_names(self) -> Iterator[str]:
        """Yield the features' names, in the order of the coefficients."""
        first = self.columns.first_index
        yield from (
            self.columns.numbers
            if first is None
            else map(str, range(first, first + len(self.means)))
        )
        for column, known in zip(self.columns.texts, self.categories, strict=True):
            yield from (f"{column}={text}" for text in known)
        if self.words is not None:
            yield from (f"{self.columns.prose}:{word}" for word in self.words.vocabulary)

    @property
    def outputs(self) -> int:
        """The number of sets of coefficients: one for each target, or for each of many classes."""
        return output_count(self.classes) + len(self.columns.more_targets)


def output_count(classes: list[Label] | None) -> int:
    """Count the sets of coefficients that a model of these classes has."""
    return len(classes) if classes and len(classes) > 2 else 1


def as_label(value: float) -> Label:
    """Turn a target's number into a class, which is an int if it is whole."""
    return int(value) if value % 1 == 0 and abs(value) < 2**53 else value


class Translator:
    """Turns a source's own codes into a schema's numbers. It knows only texts read before it."""

    def __init__(self, schema: Schema, source: Source) -> None:
        self._schema, self._source = schema, source
        self._firsts = np.cumsum([0, *map(len, schema.categories)])
        # For each text column and for the target, the number of each of the source's codes.
        self.category_numbers = [
            self._numbers(*pair) for pair in zip(source.texts, schema.categories, strict=True)
        ]
        self.class_numbers = self._numbers(source.target_texts, schema.classes or [])
        self._words = None if schema.words is None else schema.word_features(source.prose.texts())

    def numbers(self, raw: RawRows) -> np.ndarray | csr_array:
        """Return the numeric features in the schema's width, with means for missing cells."""
        numbers, means = raw.numbers, self._schema.means
        if isinstance(numbers, np.ndarray):
            gaps = np.isnan(numbers)
            return np.where(gaps, means, numbers) if gaps.any() else numbers
        numbers = numbers[:, : len(means)] if numbers.shape[1] > len(means) else numbers
        data = np.where(np.isnan(numbers.data), means[numbers.indices], numbers.data)
        return csr_array((data, numbers.indices, numbers.indptr), (numbers.shape[0], len(means)))

    def categories(self, raw: RawRows) -> tuple[csr_array, int]:
        """Return the features of categories and words, and the cells of an unknown category."""
        numbers = np.empty_like(raw.codes[:, : len(self.category_numbers)])
        for column, known in enumerate(self.category_numbers):
            numbers[:, column] = known[raw.codes[:, column]]
        is_known = numbers >= 0
        indices = (numbers + self._firsts[:-1])[is_known]
        offsets = np.append(0, is_known.sum(axis=1).cumsum())
        ones = csr_array(
            (np.ones(len(indices)), indices, offsets), (len(numbers), self._firsts[-1])
        )
        if self._words is not None:
            ones = hstack([ones, self._words[raw.codes[:, -1]]], "csr")
        return ones, int((numbers == UNKNOWN).sum())

    def targets(self, raw: RawRows) -> np.ndarray:
        """Return the targets as numbers or as indices of classes, with NaN for missing ones."""
        classes = self._schema.classes
        if classes is None or not self._source.has_target:
            return raw.targets
        if self._schema.columns.target_is_text:
            numbers = self.class_numbers[raw.targets]
            return np.where(numbers == MISSING, np.nan, numbers)
        numbers = np.searchsorted(classes, raw.targets).clip(max=len(classes) - 1)
        return np.where(
            np.isnan(raw.targets),
            np.nan,
            np.where(np.take(classes, numbers) == raw.targets, numbers, UNKNOWN),
        )

    def _numbers(self, names: Names, known: Sequence[Label]) -> np.ndarray:
        """Map each code of `names` to its index in `known`, or to MISSING or UNKNOWN.

        A word such as NA is a category if training had it as one, and is otherwise missing.
        """
        numbers = {text: n for n, text in enumerate(known)}
        numbers |= dict.fromkeys(self._source.table.missing_marks, MISSING)
        is_missing = self._source.table.is_missing
        found = (numbers.get(t, MISSING if is_missing(t) else UNKNOWN) for t in names.texts())
        return np.fromiter(found, np.int64, len(names))
