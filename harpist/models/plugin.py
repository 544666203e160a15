"""The `predict` command, for models whose plugin declares no predictor of its own."""

from dataclasses import dataclass
from typing import Annotated, Literal

from harpist import DocumentOptions, Documents, File, Job, Outputs, Result, load, plugin
from harpist.learn.report import answer_sections
from harpist.learn.scorecard import METRICS
from harpist.models.applying import Answers
from harpist.models.new_rows import NewRowOptions, NewRows
from harpist.models.plain import model_of, plain_chunks
from harpist.models.supervised import SupervisedModel
from harpist.runtime.plugins.options import OptionValue


@dataclass(frozen=True, kw_only=True)
class Options(DocumentOptions):
    """The options for documents, those for a table, and where the model's class is."""

    format: Annotated[str | None, "the input's format, if it is not detected"] = None  # type: ignore[assignment]
    first_index: Annotated[
        Literal[0, 1] | None, "whether the columns of a LIBSVM file count from 0 or from 1"
    ] = None
    plugin: Annotated[str | None, "FILE.py:FUNCTION, if that made the model"] = None


@dataclass(frozen=True)
class Unopened:
    """An input that only the model can tell to be documents or a table."""

    files: list[File]
    options: Options

    @classmethod
    def read(cls, job: Job, files: list[File], options: Options) -> "Unopened":
        """Keep the files and the options for later."""
        return cls(files, options)


@plugin(
    title="Predictions",
    report=answer_sections,
    metrics={**METRICS, "rows": "the rows or documents that were read"},
)
def predict(
    job: Job,
    model: Annotated[Result, "a result that holds a model"],
    rows: Annotated[Unopened, "texts or a table, like those that the model was trained on"],
    **options: OptionValue,
) -> Outputs:
    """Apply any model to new rows or texts.

    A model may bring more flags, which `harpist predict MODEL --help` shows.
    """
    found = model_of(load(model.path, rows.options.plugin) if rows.options.plugin else model)
    if isinstance(found, SupervisedModel):
        table = NewRows(job, rows.files, NewRowOptions.like(rows.options))
        return found.predict_table(job, table, **options)
    answers = Answers(job, found, **options)
    if found.takes_texts:
        answers.add_documents(Documents(job, rows.files, DocumentOptions.like(rows.options)))
    else:
        table = NewRows(job, rows.files, NewRowOptions.like(rows.options))
        chunks = table.chunks(found.encoder) if "encoder" in model else plain_chunks(found, table)
        answers.add_all(chunks)
    frame = answers.frame()
    return {**found.files(frame), "rows": job.allreduce(len(frame))}
