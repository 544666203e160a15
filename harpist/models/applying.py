"""Calls a model's `predict` or `transform` on each worker's share of an input."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from harpist import (
    Corpus,
    Dense,
    DocumentOptions,
    Documents,
    File,
    Frame,
    Job,
    Names,
    Outputs,
    RawTable,
    Result,
    TableOptions,
    UserError,
)
from harpist.io.data.columns import name_key
from harpist.io.storage.encoding import decoded
from harpist.text import per_document

Method = Callable[[Any], Any]

_FROM_ZERO = "LIBSVM with indices from 0"  # As the reader describes such a file.


def applied(
    job: Job, result: Result, files: list[File], options: DocumentOptions | TableOptions
) -> Outputs:
    """Return `predictions` if the model gives one value for each row, and otherwise `scores`."""
    model = result.model
    if (method := getattr(model, "predict", getattr(model, "transform", None))) is None:
        raise UserError(f"the model of {result.plugin} has neither `predict` nor `transform`")
    if isinstance(options, DocumentOptions):
        ids, answers = _of_documents(job, result, method, Documents(job, files, options))
    else:
        ids, answers = _of_table(job, result, method, files, options)
    # A worker without rows learns the answers' type and width from the others.
    mine = (ids[0][:0], answers[0][:0]) if answers else None
    no_ids, no_answers = next(each for each in job.allgather(mine) if each is not None)
    rows, values = Frame.concatenate([no_ids, *ids]), np.concatenate([no_answers, *answers])
    count = job.allreduce(len(rows))
    if values.ndim > 1:
        return {"scores": Dense(values, rows.order), "ids": rows, "rows": count}  # type: ignore[arg-type]
    name = getattr(model, "predicts", "prediction")
    return {"predictions": per_document(rows, **{name: values}), "rows": count}


def _of_documents(
    job: Job, result: Result, method: Method, documents: Documents
) -> tuple[list[Frame], list[np.ndarray]]:
    """Pass raw texts as a list, and ready counts as a matrix over the model's vocabulary."""
    documents.use_columns_of(result)
    if documents.has_counts or documents.result is not None:
        corpus = Corpus.pipeline_of(result).alike(job, documents)
        return [corpus.documents], [np.asarray(method(corpus.values))] if len(corpus) else []
    answers = []

    def answer(texts: list[bytes]) -> csr_array:
        answers.append(np.asarray(method([decoded(text) for text in texts])))
        return csr_array((len(texts), 0), dtype=np.int32)

    return [documents.count(answer)[1]], answers


def _of_table(
    job: Job, result: Result, method: Method, files: list[File], options: TableOptions
) -> tuple[list[Frame], list[np.ndarray]]:
    """Pass a table as named columns if it has names, and otherwise as a matrix."""
    # A LIBSVM file may lack the column 0 that showed in training how its columns are numbered.
    if options.first_index is None and any(_FROM_ZERO in note for note in result.notes):
        options = replace(options, first_index=0)
    table = RawTable(job, files, options).read_like(result)
    given: Iterator[tuple[Any, object]]
    if table.is_sparse:
        given = ((chunk, chunk.values) for chunk in table.chunks())
    else:
        given = _dense_rows(table, getattr(result.model, "columns", None))
    ids, answers = [], []
    for chunk, rows in given:
        ids.append(chunk.per_row())
        answers.append(np.asarray(method(rows)))
    return ids, answers


def _dense_rows(table: RawTable, needed: Sequence[str] | None) -> Iterator[tuple[Dense, object]]:
    """Yield each chunk, and its rows for a model that has or has not declared `needed` columns."""
    named_id = next((name for name in table.columns if name.lower() == "id"), None)
    id_name = table.id_column or (named_id if needed and named_id not in needed else None)
    id_column = table.find(id_name, "--id-column") if id_name else None
    chosen = [column for column in table.chosen() if column != id_column]
    keys = {name_key(name) for name in needed or ()}
    numbers = [column for column in chosen if name_key(table.columns[column]) in keys]
    has_needed, texts = bool(numbers) and len(numbers) == len(keys), {}
    if not has_needed:
        text_columns = table.text_columns(chosen)
        numbers = [column for column in chosen if column not in text_columns]
        texts = {} if needed else {column: Names() for column in text_columns}
    for chunk in table.chunks(numbers, texts, id_column):
        if not (table.has_header or texts or has_needed):
            yield chunk, chunk.values
            continue
        rows = dict(zip(chunk.columns, chunk.values.T, strict=True))
        for place, (column, names) in enumerate(texts.items()):
            known = names.texts()
            rows[table.columns[column]] = [known[code] for code in chunk.codes[:, place]]
        yield chunk, rows
