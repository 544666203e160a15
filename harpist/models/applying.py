"""Calls a model's `apply` on each chunk of a worker's share of an input."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from harpist.io.data.frame import Frame, held
from harpist.io.data.rows import Dense
from harpist.learn.doubts import Doubts, gathered_doubts
from harpist.models.model import Model
from harpist.registry import is_built_in
from harpist.runtime.job.job import Job

if TYPE_CHECKING:
    from harpist.runtime.inputs.documents import Documents
    from harpist.runtime.plugins.options import OptionValue


class Answers:
    """Collects what a model answers for one chunk after another, and its doubts about them.

    Args:
        job: The running job.
        model: The model.
        **options: Keyword arguments for its `apply`.

    Attributes:
        doubts: This worker's doubts so far.
    """

    def __init__(self, job: Job, model: Model, **options: OptionValue) -> None:
        self._job, self._model, self._options = job, model, options
        self._frames, self.doubts = list[Frame](), Doubts()

    def add(self, rows: object, labels: Frame) -> Frame:
        """Apply the model to a chunk.

        The model may answer with one row for each, in order. If it gives another number, its `id`
        must hold the positions in the chunk, as it does for rows that have no ids of their own.

        Args:
            rows: The chunk, as `apply` takes it.
            labels: A row for each: its row id as the `order`, and the columns to write first, such
                as its `id`. They replace the model's `id`.

        Returns:
            What `apply` gave.
        """
        self._frames.append(labelled(answer := self.of(rows), labels))
        return answer

    def add_all(
        self,
        chunks: Iterable[tuple[Any, Frame]],
        score: Callable[[Any, Frame], Any] | None = None,
    ) -> list[Any]:
        """Apply the model to every chunk. Harpist's own models of tables do so on all threads.

        Args:
            chunks: Pairs of what `add` takes.
            score: A function of a chunk's rows and the answer, whose doubts count too.

        Returns:
            What `score` gave for each chunk, if there is one.
        """
        from harpist.kernels.threads import ThreadPool, one_blas_thread

        def answered(chunk: tuple[Any, Frame]) -> tuple[Frame, Any, Doubts]:
            with gathered_doubts() as doubts:
                answer = self._model.apply(chunk[0], **self._options)
                return labelled(answer, chunk[1]), score and score(chunk[0], answer), doubts

        threads = self._job.threads if _is_thread_safe(self._model) else 1
        chunks, scores = iter(chunks), []
        first = map(answered, islice(chunks, 1))  # The model loads what it needs by itself.
        with one_blas_thread() if threads > 1 else nullcontext():
            for frame, value, doubts in chain(first, ThreadPool(threads).stream(answered, chunks)):
                self._frames.append(frame)
                self.doubts.add(doubts)
                scores.append(value)
        return scores

    def of(self, rows: object) -> Frame:
        """Apply the model and keep its doubts, but not its answer.

        Args:
            rows: A chunk.

        Returns:
            What `apply` gave.
        """
        with gathered_doubts(self.doubts):
            return self._model.apply(rows, **self._options)

    def add_documents(self, documents: Documents) -> None:
        """Apply the model to all of this worker's documents. All workers must call.

        Args:
            documents: Texts, which `apply` gets as lists, or counts, which it gets as a matrix.
        """
        from scipy.sparse import csr_array

        from harpist.text.corpus import Corpus

        documents.use_columns_of(result := self._model.result)
        if documents.has_counts or documents.result is not None:
            corpus = Corpus.pipeline_of(result).alike(self._job, documents)
            if len(corpus):
                self.add(corpus.values, corpus.documents)
            return
        answers = []

        def answer(texts: list[bytes]) -> csr_array:
            answers.append((len(texts), self.of([text.decode() for text in texts])))
            return csr_array((len(texts), 0), dtype=np.int32)

        labels, first = documents.count(answer)[1], 0
        for count, found in answers:
            self._frames.append(labelled(found, labels[first : first + count]))
            first += count

    def frame(self) -> Frame:
        """Join the answers, and note all workers' doubts. All workers must call.

        Returns:
            This worker's part of the table, which is written in the input's order.
        """
        self.doubts.note(self._job)
        # A worker without rows learns the columns and their types from the others.
        mine = self._frames[0][:0] if self._frames else None
        no_rows = next(each for each in self._job.allgather(mine) if each is not None)
        return Frame.concatenate([no_rows, *self._frames])


def _is_thread_safe(model: Model) -> bool:
    """Whether it is one of Harpist's own, of a table without prose, whose words it must number."""
    is_ours = "encoder" in model.result and is_built_in(type(model.result.model).__module__)
    return is_ours and not model.encoder.texts.prose


def labelled(answer: Frame, labels: Frame) -> Frame:
    """Put the labels in place of an answer's `id`. A column whose name is taken gets `_kept`."""
    assert labels.order is not None
    if "id" in answer.columns and answer["id"].dtype.kind == "i" and len(answer) != len(labels):
        labels = labels[answer["id"]]
    elif len(answer) != len(labels):
        raise ValueError(f"`apply` gave {len(answer):,} rows for {len(labels):,}")
    own = {name: held(answer, name) for name in answer if name != "id"}
    kept = {f"{name}_kept" if name in own else name: held(labels, name) for name in labels}
    return Frame._of(kept | own, labels.order)  # noqa: SLF001


def score_files(answers: Frame, columns: Sequence[str]) -> dict[str, object]:
    """Write answers of several numbers as a matrix, for a model's `files`.

    Args:
        answers: This worker's answers.
        columns: Those of their columns that hold the numbers.

    Returns:
        `scores`, the matrix, and `ids`, a table of the other columns.
    """
    assert answers.order is not None
    scores = np.column_stack([answers[name] for name in columns])
    others = {name: answers[name] for name in answers if name not in columns}
    return {"scores": Dense(scores, answers.order), "ids": Frame(others, answers.order)}
