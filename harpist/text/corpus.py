"""Documents as counts of words."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from harpist.errors import UserError
from harpist.io.data.frame import Frame
from harpist.io.data.given import Given
from harpist.io.storage.file import File
from harpist.runtime.inputs.documents import Documents, Openings
from harpist.runtime.inputs.keeping import dataset_of, kept
from harpist.runtime.job.job import Job
from harpist.runtime.result import Result
from harpist.text.cleaning import Cleaning, read_lines
from harpist.text.counted import Counted, read_saved
from harpist.text.options import CorpusOptions

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Corpus:
    """This worker's documents, as counts of words.

    The documents are consecutive in the input, and every worker has about equally many tokens.
    `len(corpus)` is their number, and `corpus[rows]` is a corpus of those that a slice, a mask or
    positions pick.

    Attributes:
        values: A SciPy CSR array of counts, with a row for each document and a column for each
            word.
        documents: The documents' `id`, and the columns that `--keep-columns` named.
        vocabulary: The word of each column, the same on every worker.
        spellings: The commonest word of each stem if the vocabulary holds stems, or else None.
        word_forms: Likewise all the words of each stem, with spaces between, the commonest first.
        unknown: Each document's number of tokens that passed the cleaning but are not in the
            vocabulary. It is None for ready counts, and for what `alike` gives.
    """

    values: csr_array
    documents: Frame
    vocabulary: list[str]
    cleaning: Cleaning | None  # None for ready counts. It is no part of the public API.
    spellings: list[str] | None = None
    word_forms: list[str] | None = None
    unknown: np.ndarray | None = None
    openings: Openings | None = field(default=None, kw_only=True)  # No part of the API either.

    @classmethod
    def read(cls, job: Job, files: list[File], options: CorpusOptions) -> Corpus:
        """Read, clean and count an input. All workers must call this together.

        Harpist calls it for a parameter annotated `Corpus`. A reader of your own may call it too.

        Args:
            job: This worker's job.
            files: The input's files.
            options: How to read, clean and prune them.

        Returns:
            This worker's part of the corpus.
        """
        from harpist.text.pipeline import build

        def read() -> tuple[Counted, Openings | None]:
            documents = Documents(job, files, options)
            return build(job, documents, options), documents.openings

        if not (dataset := dataset_of(files)):
            counted, openings = read()
            return cls(*counted, openings=openings)
        listed = options.vocabulary and read_lines(options.vocabulary, "--vocabulary")
        counted, openings = kept(job, dataset, repr([options, Cleaning.of(options), listed]), read)
        values, documents, words = counted.values.copy(), counted.documents, counted.vocabulary
        documents = documents[np.arange(len(documents))]
        return cls(values, documents, list(words), *counted[3:], openings=openings)

    @staticmethod
    def of_texts(job: Job, texts: Sequence[str], options: CorpusOptions) -> Corpus:
        """Clean and count texts that the workers already hold. All must call this together.

        Args:
            job: This worker's job.
            texts: This worker's texts, which stay here.
            options: How to clean and prune them.

        Returns:
            This worker's part of the corpus. Its ids number the texts in rank order.
        """
        from harpist.text.pipeline import build_here

        return Corpus(*build_here(job, texts, options))

    def alike(
        self, job: Job, documents: Documents, more_words: CorpusOptions | None = None
    ) -> Corpus:
        """Count other documents with this corpus's cleaning rules and vocabulary.

        Words outside the vocabulary are dropped, and a note says how many. All workers must call
        this together.

        Args:
            job: This worker's job.
            documents: The new texts or counts.
            more_words: If given, unknown words that pass its pruning rules are not dropped, but
                join the end of the vocabulary.

        Returns:
            This worker's part of the new documents.
        """
        from harpist.text.pipeline import apply

        counted = apply(job, documents, self.vocabulary, self.cleaning, more_words)
        return Corpus(*counted, openings=documents.openings)

    def excerpts(self, job: Job, row_ids: ArrayLike) -> dict[str, Frame]:
        """Fetch how some documents begin. All workers must call this together.

        Args:
            job: This worker's job.
            row_ids: The documents that this worker asks for.

        Returns:
            The file `excerpts`, with `id` and `excerpt`, or no file if the input held no raw text.
        """
        wanted = job.allreduce(np.asarray(row_ids, np.int64).ravel(), "concat")
        return {} if self.openings is None else {"excerpts": self.openings.of(wanted)}

    def counts_of(self, texts: object, column: str | None = None) -> csr_array:
        """Count texts with this corpus's cleaning rules and vocabulary. It needs no job.

        Args:
            texts: A list of new texts, a data frame with their column, or a SciPy matrix that has
                their counts already.
            column: The name of that column, if it is not `text`.

        Returns:
            A SciPy CSR array with a row for each text, and a column for each word.
        """
        given = Given(texts, [column := column or "text"])
        if not given.is_sparse:
            return self._counter(given.documents(column))
        if not ((counts := given.numbers(self.vocabulary)).data >= 0).all():
            raise UserError("counts of words cannot be negative or missing")
        return counts

    @cached_property
    def _counter(self) -> Callable[[list[str]], csr_array]:
        """What `counts_of` calls."""
        from harpist.text.new_texts import KnownWords

        return KnownWords(self.vocabulary, self.cleaning)

    def counts_and_unknown(
        self, texts: object, column: str | None = None
    ) -> tuple[csr_array, np.ndarray]:
        """Do what `counts_of` does, and also count what it leaves out.

        Args:
            texts: As for `counts_of`.
            column: As for `counts_of`.

        Returns:
            The counts, and each text's `unknown` tokens. A matrix has none.
        """
        given = Given(texts, [column := column or "text"])
        if given.is_sparse:
            return self.counts_of(texts), np.zeros(len(given), np.int32)
        counts = self._counter_of_all(given.documents(column))
        counts.sum_duplicates()
        return counts[:, :-1], counts[:, -1:].toarray().ravel()

    @cached_property
    def _counter_of_all(self) -> Callable[[list[str]], csr_array]:
        """What `counts_and_unknown` calls."""
        from harpist.text.new_texts import KnownWords

        return KnownWords(self.vocabulary, self.cleaning, with_unknown=True)

    @staticmethod
    def pipeline_of(result: Result) -> Corpus:
        """Load the vocabulary and cleaning rules that a result stored.

        Args:
            result: The result of a plugin that returned `**corpus.pipeline()`.

        Returns:
            A corpus without documents, on which to call `alike`.
        """
        cleaning = Cleaning.saved_in(result)
        return Corpus(
            None,
            Frame({"id": []}, order=[]),
            result["vocabulary"],
            cleaning,
            result.get("spellings"),
            result.get("word_forms"),
        )

    def pipeline(self) -> dict[str, object]:
        """Give the files that a plugin must return for `pipeline_of` to read its result.

        Returns:
            `vocabulary`; `pipeline`, a dict of the cleaning options such as `stem`, or None for
            ready counts; and `spellings` and `word_forms` if there are any.
        """
        files: dict[str, object] = {
            "vocabulary": self.vocabulary,
            "pipeline": self.cleaning and asdict(self.cleaning),
        }
        of_stems = {"spellings": self.spellings, "word_forms": self.word_forms}
        return files | {name: words for name, words in of_stems.items() if words}

    def sizes(self, job: Job) -> dict[str, int]:
        """Measure the whole corpus. All workers must call this together.

        Args:
            job: This worker's job.

        Returns:
            The metrics `document_count`, `empty_documents`, `tokens` and `words`.
        """
        mine = len(self), int((self.lengths == 0).sum()), int(self.lengths.sum())
        sizes = dict(
            zip(("document_count", "empty_documents", "tokens"), job.allreduce(mine), strict=True)
        )
        return sizes | {"words": len(self.vocabulary)}

    @property
    def row_ids(self) -> np.ndarray:
        """Each document's position in the whole input, from 0."""
        return np.asarray(self.documents.order)

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each document's number of tokens."""
        return self.values.sum(axis=1, dtype=np.int64)

    def per_row(self, **columns: ArrayLike) -> Frame:
        """Make a table with a row for each document, to be written in input order.

        Args:
            **columns: A value for each document, by column name.

        Returns:
            The documents' ids and kept columns, and then these. A kept column whose name is taken
            gets the suffix `_kept`.
        """
        return per_document(self.documents, **columns)

    def __len__(self) -> int:
        return len(self.documents)

    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> Corpus:
        values, documents = self.values[rows], self.documents[rows]
        unknown = None if self.unknown is None else self.unknown[rows]
        return replace(self, values=values, documents=documents, unknown=unknown)


def per_document(documents: Frame, /, **columns: ArrayLike) -> Frame:
    """Add columns to a table of documents, as `Corpus.per_row` does, but without a corpus.

    Args:
        documents: This worker's ids and kept columns, with their row ids as its `order`.
        **columns: A value for each document, by column name.

    Returns:
        The old columns and then the new. An old one whose name is taken gets the suffix `_kept`.
    """
    old = {f"{name}_kept" if name in columns else name: documents[name] for name in documents}
    return Frame(old | columns, order=documents.order)


def saved_corpus(job: Job, result: Result) -> Corpus:
    """Read the corpus that an earlier job saved, or raise `UserError` if the result holds none.

    Args:
        job: This worker's job.
        result: A result with the files `counts` and `documents`, and with what `Corpus.pipeline`
            and `Corpus.sizes` return.

    Returns:
        This worker's part. The workers get about equally many documents, whatever their lengths.
    """
    return Corpus(*read_saved(job, result))
