"""The documents' shares of all topics, as a table for a later job."""

from collections.abc import Iterator

import numpy as np

from harpist import Frame, Result, UserError

_BATCH_CELLS = 1 << 20


def mixture_rows(result: Result) -> Iterator[Frame]:
    """Give each document's id and kept columns, and then `topic_0`, `topic_1` and so on."""
    if "mixtures" not in result:
        raise UserError(
            f"{result.path} lists only each document's main topics. For a table of all its shares, "
            "run `harpist predict MODEL DOCUMENTS -o FOLDER`, and pass that folder."
        )
    stored, alpha, first = result["mixtures"], result["alpha"], 0
    step = max(1, _BATCH_CELLS // len(alpha))
    for batch in result.batches("documents"):
        for start in range(0, len(batch), step):
            documents = batch[start : start + step]
            shares = stored[first : (first := first + len(documents))].toarray().astype(float)
            # A topic that is not stored has only its prior's part of what the others leave.
            priors = alpha * (shares == 0)
            rest = (1 - shares.sum(axis=1)).clip(0) / np.maximum(priors.sum(axis=1), 1e-300)
            shares += priors * rest[:, None]
            labels = {n: documents[n] for n in documents if n not in ("tokens", "held_out")}
            yield Frame(labels | {f"topic_{n}": column for n, column in enumerate(shares.T)})
