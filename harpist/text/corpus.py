"""Documents as counts of words."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from harpist.io.data.frame import Frame
from harpist.io.storage.file import File
from harpist.runtime.inputs.documents import Documents
from harpist.runtime.job.job import Job
from harpist.runtime.result import Result
from harpist.text.cleaning import Cleaning
from harpist.text.options import CorpusOptions


@dataclass(frozen=True)
class Corpus:
    """This worker's documents: a run of the input, with about as many tokens as any other's."""

    values: Any  # A SciPy CSR array of counts, with a row a document and a column a word.
    documents: Frame  # Their `id`, and the columns that were kept.
    vocabulary: list[str]
    cleaning: Cleaning | None  # None for ready counts.
    spellings: list[str] | None = None  # If the vocabulary is of stems: each one's commonest word.

    @classmethod
    def read(cls, job: Job, files: list[File], options: CorpusOptions) -> "Corpus":
        from harpist.text.pipeline import build

        return cls(*build(job, Documents(job, files, options), options))

    def alike(self, job: Job, documents: Documents) -> "Corpus":
        """Other documents, cleaned in the same way and counted over the same vocabulary."""
        from harpist.text.pipeline import apply

        return Corpus(*apply(job, documents, self.vocabulary, self.cleaning))

    @staticmethod
    def pipeline_of(result: Result) -> "Corpus":
        """A corpus without documents, with the vocabulary and cleaning that a result stored."""
        cleaning = Cleaning.saved_in(result)
        return Corpus(
            None,
            Frame({"id": []}, order=[]),
            result["vocabulary"],
            cleaning,
            result.get("spellings"),
        )

    def pipeline(self) -> dict[str, Any]:
        """For a plugin's result, so that `pipeline_of` can read it."""
        files = {"vocabulary": self.vocabulary, "pipeline": self.cleaning and asdict(self.cleaning)}
        return files | ({"spellings": self.spellings} if self.spellings else {})

    def sizes(self, job: Job) -> dict[str, int]:
        """Of the whole corpus, as metrics."""
        mine = len(self), int((self.lengths == 0).sum()), int(self.lengths.sum())
        sizes = dict(
            zip(("document_count", "empty_documents", "tokens"), job.allreduce(mine), strict=True)
        )
        return sizes | {"words": len(self.vocabulary)}

    @property
    def row_ids(self) -> np.ndarray:
        return np.asarray(self.documents.order)

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.values.sum(axis=1, dtype=np.int64)

    def per_row(self, **columns: Any) -> Frame:
        """Values for each document, beside its id and kept columns."""
        kept = {f"{n}_kept" if n in columns else n: self.documents[n] for n in self.documents}
        return Frame(kept | columns, order=self.row_ids)

    def __len__(self) -> int:
        return len(self.documents)

    def __getitem__(self, rows: Any) -> "Corpus":
        return replace(self, values=self.values[rows], documents=self.documents[rows])
