"""Counts each group's answers in the text columns that hold only yes and no."""

import numpy as np

from harpist import Job
from harpist.algorithms.moments.marks import DOUBTFUL
from harpist.algorithms.moments.texts import TextColumns

_PAIRS = "no/yes n/y false/true f/t nein/ja nee/ja nej/ja non/oui no/sí no/si no/sì não/sim"
_ANSWERS = {word: n for pair in _PAIRS.split() for n, word in enumerate(pair.split("/"))}
_MISSING, _MOST_SPELLINGS = 2, 64


class YesNoColumns:
    """Follows each text column until a text shows that it holds something else."""

    def __init__(self, texts: TextColumns) -> None:
        self._names, self._marks = texts.names, texts.marks | DOUBTFUL
        self._places = {name: place for place, name in enumerate(texts.names, len(texts.keys))}
        # For each group, its rows with no, with yes, and with neither.
        self._counts = {name: np.zeros((0, 3), np.int64) for name in texts.names}
        self._words: dict[str, set[str]] = {name: set() for name in texts.names}

    def add(self, codes: np.ndarray, groups: np.ndarray, count: int) -> None:
        """Count a chunk, whose rows lie in `count` groups so far."""
        for name, counts in list(self._counts.items()):
            if (answers := self._answers(name)) is None:
                del self._counts[name]
                continue
            if count > len(counts):
                self._counts[name] = counts = np.pad(counts, [(0, 2 * count - len(counts)), (0, 0)])
            np.add.at(counts.reshape(-1), 3 * groups + answers[codes[:, self._places[name]]], 1)

    def agreed(self, job: Job, count: int) -> tuple[list[str], np.ndarray]:
        """Name the columns of all workers, and give this one's groups x (no, yes) x columns."""
        shares = job.allgather({name: self._words[name] for name in self._counts})
        names = [
            name
            for name in self._counts
            if all(name in share for share in shares)
            and _are_answers(set().union(*(share[name] for share in shares)))
        ]
        found = np.zeros((count, 2, len(names)), np.int64)
        for column, name in enumerate(names):
            found[..., column] = self._counts[name][:count, :_MISSING]
        return names, found

    def _answers(self, name: str) -> np.ndarray | None:
        """Give each code its answer, or return None if any text is neither answer nor mark."""
        if len(self._names[name]) > _MOST_SPELLINGS:
            return None
        texts = self._names[name].texts()
        words = ["" if text in self._marks else text.strip().casefold() for text in texts]
        self._words[name] = {*words} - {""}
        is_known = self._words[name] <= _ANSWERS.keys()
        return np.array([_ANSWERS.get(word, _MISSING) for word in words]) if is_known else None


def _are_answers(words: set[str]) -> bool:
    """Whether known words are meant as answers. A letter alone, such as F, may be anything."""
    return any(len(word) > 1 for word in words) or words in ({"n", "y"}, {"f", "t"})


def quantiles_of(no: np.ndarray, yes: np.ndarray, shares: list[float]) -> np.ndarray:
    """Give the quantiles of so many zeros and ones, along a new last axis."""
    places = (no + yes - 1)[..., None] * np.array(shares)
    return np.where((no + yes)[..., None], (places - no[..., None] + 1).clip(0, 1), np.nan)
