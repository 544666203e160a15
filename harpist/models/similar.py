"""The `similar` command, for any `DocumentModel`."""

from typing import Annotated

import numpy as np

from harpist import (
    DocumentOptions,
    Documents,
    Frame,
    Job,
    Outputs,
    Range,
    Result,
    UserError,
    load,
    plugin,
)
from harpist.learn.documents.search import MOST_LISTED
from harpist.learn.report import list_sections
from harpist.models.applying import Answers
from harpist.models.documents import DocumentModel
from harpist.models.model import Model
from harpist.models.new_rows import NewRowOptions, NewRows
from harpist.models.plugin import Unopened

_OWN, _SHOWN = ("rank", "row", "score"), 10


class _Searching(Model):
    """Answers for each document with its nearest, or with one row of rank 0 if it has none."""

    def __init__(self, model: DocumentModel, top: int) -> None:
        super().__init__(model.result)
        self._model, self._top = model, top

    def apply(self, rows: object) -> Frame:
        found, lonely = self._model.nearest(rows, self._top)
        queries, zeros = np.append(found["query"], lonely), np.zeros_like(lonely)
        table = Frame({"id": queries} | {name: np.append(found[name], zeros) for name in _OWN})
        return table[np.argsort(queries, kind="stable")]


@plugin(
    report=list_sections,
    title="Similar documents",
    metrics={"queries": "the new documents that were read"},
)
def similar(
    job: Job,
    model: Annotated[Result, "a result that holds a model of documents"],
    documents: Annotated[Unopened, "new documents, like those that the model was trained on"],
    *,
    top: Annotated[int, "how many to list for each", Range(1, MOST_LISTED)] = 10,
) -> Outputs:
    """List the training documents that are nearest to each new one."""
    files, options = documents.files, documents.options
    model = load(model.path, options.plugin) if options.plugin else model
    if not isinstance(own := model.model, DocumentModel):
        raise UserError(f"the model of {model.plugin} cannot find similar documents")
    collected = Answers(job, _Searching(own, top))
    if own.takes_texts:
        collected.add_documents(Documents(job, files, DocumentOptions.like(options)))
    else:
        collected.add_all(NewRows(job, files, NewRowOptions.like(options)).chunks(own.encoder))
    answers = collected.frame()
    count, found = int((answers["rank"] <= 1).sum()), answers[answers["rank"] > 0]
    old = model.take("search_documents", found["row"])
    columns = {
        "query": found.order,
        "rank": found["rank"],
        "id": old["id"],
        "score": found["score"],
    }
    columns |= {f"query_{name}": found[name] for name in found if name not in _OWN}
    columns |= {f"{n}_kept" if n in columns else n: old[n] for n in old if n != "id"}
    table = Frame(columns, found.order)
    job.show(table[:_SHOWN])
    return {"similar": table, "queries": job.allreduce(count)}
