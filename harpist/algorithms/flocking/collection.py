"""What `flock` takes: documents, or a table with a vector in each row."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

import numpy as np

from harpist import (
    Corpus,
    Documents,
    File,
    Formerly,
    Frame,
    Job,
    Range,
    RawTable,
    TableOptions,
    UserError,
)
from harpist.learn.documents import GroupOptions, Groups
from harpist.learn.roles import ColumnOptions


@dataclass(frozen=True, kw_only=True)
class FlockOptions(GroupOptions):
    """The text options with the defaults of `flock`, and the options for a table of vectors."""

    stem: Annotated[
        str | None,
        "a Snowball stemmer: auto, english, porter, german, ..., or none",
        Formerly("porter"),
    ] = "auto"
    max_share: Annotated[
        float | None, "drop words in a larger share of the documents", Range(above=0, most=1)
    ] = 1.0
    embed: Annotated[
        str | None, "cluster by this sentence-embedding model: a Hugging Face name, or a folder"
    ] = None
    holds: Annotated[
        Literal["text", "vectors"] | None, "what the input holds, if detection is in doubt"
    ] = None
    label_column: Annotated[
        str | None, "a column of known labels, used only to score the clusters"
    ] = None
    columns: Annotated[list[str] | None, "if the input is vectors, read only these columns"] = None
    exclude: Annotated[list[str] | None, "if the input is vectors, leave out these columns"] = None
    numbers: Annotated[
        list[str] | None, "of a table, columns that are numbers, though they look like ids or codes"
    ] = None
    detect_roles: Annotated[
        bool, "look for ids and codes among a table's columns", Formerly(False)
    ] = True


@dataclass(frozen=True)
class Collection:
    """This worker's part of the input, as a corpus, as vectors, or with `--embed` as both."""

    documents: Frame  # Their ids and kept columns, ordered by row id.
    label_column: str | None
    corpus: Corpus | None = None
    vectors: np.ndarray | None = None
    missing_labels: frozenset[str] = frozenset()  # From --missing. A blank one is missing too.
    files: dict[str, object] = field(default_factory=dict)  # How a model gets new rows' vectors.
    detects_roles: bool = True  # For a table that --vectors names.
    groups: Groups | None = None

    @classmethod
    def read(cls, job: Job, files: list[File], options: FlockOptions) -> "Collection":
        """Read the input as vectors if it is a table of numbers, or else as documents."""
        table = _table_of_vectors(job, files, options)
        if table and options.by:
            options = replace(options, by=table.columns[table.find(options.by, "--by")])
        options = options.with_column_kept(job, [] if table else files)
        found = cls._read(job, files, options, table)
        return (
            replace(found, groups=Groups.of(job, found.documents, options)) if options.by else found
        )

    @staticmethod
    def _read(
        job: Job, files: list[File], options: FlockOptions, table: RawTable | None
    ) -> "Collection":
        """Read the table if there is one, or else the files' documents."""
        label, missing = options.label_column, frozenset(options.missing or ())
        if label and label not in (options.keep_columns or ()):
            options = replace(options, keep_columns=[*(options.keep_columns or ()), label])
        if table:
            if options.embed:
                raise UserError("the input is vectors already, so --embed does not apply")
            from harpist.algorithms.flocking.tables import read_vectors

            label = label and table.columns[table.find(label, "--label-column")]
            rows = read_vectors(job, table, ColumnOptions.like(options))
            return Collection(rows.documents, label, None, rows.values, missing, rows.files)
        encoder = None
        if options.embed:
            from harpist.algorithms.flocking.space.sentences import Encoder, embedded

            encoder = Encoder.named(options.embed, job.threads, options.text_rules)
        corpus = Corpus.read(job, files, options)
        if label and label not in corpus.documents.columns:
            raise UserError(f"--label-column: the input has no column {label!r}")
        if not encoder:
            return Collection(
                corpus.documents, label, corpus, None, missing, {}, options.detect_roles
            )
        found = embedded(job, encoder, Documents(job, files, options), corpus.row_ids)
        return Collection(
            corpus.documents, label, corpus, found, missing, {"sentence_model": encoder.record}
        )

    @property
    def row_ids(self) -> np.ndarray:
        """Each document's position in the whole input, from 0."""
        return np.asarray(self.documents.order)


def _table_of_vectors(job: Job, files: list[File], options: FlockOptions) -> RawTable | None:
    """Open the input as a table if it holds vectors, or else return None.

    Unless the options say otherwise, a NumPy array holds vectors, and so does a table of mostly
    numeric columns that has none named `text`.
    """
    is_table = options.format in (None, "csv", "parquet")
    with files[0].open() as stream:
        is_array = stream.read(6) == b"\x93NUMPY"
    if options.holds == "vectors" or is_array:
        return RawTable(job, files, TableOptions.like(options))
    is_named_so = any(kind in files[0].name.lower() for kind in (".csv", ".tsv", ".parquet"))
    if options.holds or options.text_column or options.document or not (is_table and is_named_so):
        return None
    if any(file.name == "result.json" for file in files):
        return None
    table = RawTable(job, files, TableOptions.like(options))
    if table.is_sparse or "text" in (name.strip().lower() for name in table.columns):
        return None
    texts = len(table.text_columns(range(len(table.columns))))
    return table if len(table.columns) - texts > texts else None
