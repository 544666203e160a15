"""harpist run examples/pagerank.py:pagerank links.csv"""

from typing import Annotated

import numpy as np

from harpist import Dense, Job, Outputs, Range, Table, UserError, plugin


@plugin(steps="iterations")
def pagerank(
    job: Job,
    links: Annotated[Dense, "two columns of page numbers: from, to"],
    *,
    damping: Annotated[float, "the chance of following a link", Range(0, 1)] = 0.85,
    iterations: Annotated[int, "power iterations", Range(1)] = 50,
) -> Outputs:
    """PageRank. Links stay where they were read; ranks are pulled to them and pushed back."""
    ends = links.values
    if ends.shape[1] != 2 or not ((ends == np.round(ends)) & (abs(ends) < 2**53)).all():
        raise UserError("the links must be two columns of whole numbers, each below 2**53")
    sources, targets = ends.astype(np.int64).T
    is_source = np.repeat([1.0, 0.0], len(links))
    degrees = job.regroup(Table.from_rows(np.concatenate([sources, targets]), is_source))
    pages, count = degrees.ids, job.allreduce(len(degrees))
    state = job.state(ranks=Table.from_rows(pages, np.full(len(pages), 1 / count)))

    for _ in job.steps(iterations):
        ranks = state.ranks.rows
        shares = job.pull(sources, Table.from_rows(pages, ranks / np.maximum(degrees.rows, 1)))
        flow = Table.from_rows(targets, damping * shares.rows[np.searchsorted(shares.ids, sources)])
        stranded = job.allreduce(ranks[degrees.rows == 0].sum())  # On pages without links.
        jump = np.full(len(pages), (1 - damping + damping * stranded) / count)
        state.ranks = job.push(flow, into=Table.from_rows(pages, jump))
        job.report(change=job.allreduce(np.abs(state.ranks.rows - ranks).sum()))

    return {"ranks": state.ranks, "pages": count}
