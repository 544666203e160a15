"""The `predict` command, for models whose plugin declares no predictor of its own."""

from dataclasses import dataclass
from typing import Annotated, Literal

from harpist import DocumentOptions, File, Job, Outputs, Result, TableOptions, plugin


@dataclass(frozen=True, kw_only=True)
class Options(DocumentOptions):
    """The options for documents, and those for a table."""

    format: Annotated[str | None, "the input's format, if it is not detected"] = None  # type: ignore[assignment]
    first_index: Annotated[
        Literal[0, 1] | None, "whether the columns of a LIBSVM file count from 0 or from 1"
    ] = None


@dataclass(frozen=True)
class Unopened:
    """An input that only the model can tell to be documents or a table."""

    files: list[File]
    options: Options

    @classmethod
    def read(cls, job: Job, files: list[File], options: Options) -> "Unopened":
        """Keep the files and the options for later."""
        return cls(files, options)


@plugin(title="Predictions", metrics={"rows": "the rows or documents that were read"})
def predict(
    job: Job,
    model: Annotated[Result, "a result that holds a model"],
    rows: Annotated[Unopened, "texts or a table, like those that the model was trained on"],
) -> Outputs:
    """Apply any model to new rows or texts.

    A model may bring more flags, which `harpist predict MODEL --help` shows.
    """
    from harpist.models.applying import applied

    kind = DocumentOptions if "vocabulary" in model else TableOptions
    return applied(job, model, rows.files, kind.like(rows.options))
