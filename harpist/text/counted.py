"""The contents of a corpus, and how they are read back from a result that saved them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harpist.errors import UserError
from harpist.io.data.frame import Frame
from harpist.runtime.job.job import Job
from harpist.runtime.result import Result
from harpist.text.cleaning import Cleaning

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SAVED = ("counts", "documents", "vocabulary", "pipeline", "document_count")


class Counted(NamedTuple):
    """The fields of a `Corpus`, as the stages of the pipeline pass them on."""

    values: csr_array
    documents: Frame
    vocabulary: list[str]
    cleaning: Cleaning | None
    spellings: list[str] | None = None
    word_forms: list[str] | None = None
    unknown: np.ndarray | None = None


def read_saved(job: Job, result: Result) -> Counted:
    """Read this worker's rows of a saved corpus. Each worker gets about equally many."""
    if absent := [name for name in _SAVED if name not in result]:
        raise UserError(
            f"{result.path} is a result of {result.plugin}, not a saved corpus: "
            f"it has no {absent[0]!r}"
        )
    rows = np.array_split(np.arange(int(result.metrics["document_count"])), job.size)[job.rank]
    table = result.take("documents", rows)
    return Counted(
        result.take("counts", rows),
        Frame({name: table[name] for name in table}, order=rows),
        result["vocabulary"],
        Cleaning.saved_in(result),
        result.get("spellings"),
        result.get("word_forms"),
        result.take("unknown", rows).ravel() if "unknown" in result else None,
    )
