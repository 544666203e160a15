"""What `kmeans` takes: a table, or documents."""

from dataclasses import dataclass
from typing import Annotated, Literal

from harpist import Corpus, File, Formerly, Job, RawTable, TableOptions, UserError
from harpist.learn.numeric import NumericTable
from harpist.learn.roles import ColumnOptions
from harpist.text import CorpusOptions


@dataclass(frozen=True, kw_only=True)
class SourceOptions(CorpusOptions):
    """The text options, and those for a table."""

    holds: Annotated[
        Literal["text", "numbers"] | None, "what the input holds, if detection is in doubt"
    ] = None
    columns: Annotated[list[str] | None, "of a table, read only these columns"] = None
    exclude: Annotated[list[str] | None, "of a table, leave out these columns"] = None
    categories: Annotated[
        list[str] | None, "of a table, columns of codes, which only describe the clusters"
    ] = None
    numbers: Annotated[
        list[str] | None, "of a table, columns that are numbers, though they look like ids or codes"
    ] = None
    detect_roles: Annotated[
        bool, "look for ids and codes among a table's columns", Formerly(False)
    ] = True


@dataclass(frozen=True)
class Source:
    """Either a table that is still to be read, or a corpus."""

    table: NumericTable | None = None
    corpus: Corpus | None = None

    @classmethod
    def read(cls, job: Job, files: list[File], options: SourceOptions) -> "Source":
        """Open the input as a table if it has numeric columns and none named `text`."""
        table = _table(job, files, options)
        if table is None:
            return Source(corpus=Corpus.read(job, files, options))
        return Source(NumericTable(job, table, ColumnOptions.like(options)))


def _table(job: Job, files: list[File], options: SourceOptions) -> RawTable | None:
    """Open the input as a table, or return None if it holds texts."""
    if options.holds == "numbers" or options.columns:
        return RawTable(job, files, TableOptions.like(options))
    is_text = options.holds or options.text_column or options.document
    if is_text or options.format not in (None, "csv", "parquet", "jsonl", "orc"):
        return None
    if any(file.name == "result.json" or ".ldac" in file.name for file in files):
        return None
    is_named_table = any(kind in files[0].name.lower() for kind in (".csv", ".tsv", ".parquet"))
    try:
        table = RawTable(job, files, TableOptions.like(options))
    except UserError:
        if is_named_table:
            raise
        return None
    if table.is_sparse:
        return table
    if "text" in (name.strip().lower() for name in table.columns):
        if others := [name for name in table.columns if name.strip().lower() not in ("text", "id")]:
            job.note(
                f"Only the text is clustered, and not {', '.join(others[:20])}. "
                "For a table's numbers, pass --holds numbers."
            )
        return None
    texts = len(table.text_columns(range(len(table.columns))))
    return table if is_named_table or 2 * texts <= len(table.columns) else None
