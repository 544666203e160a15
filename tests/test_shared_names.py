"""One `Names` for several columns or tables gives one numbering."""

import numpy as np
import pandas as pd
from workers import on_master, on_workers, run_here

from harpist import Job, Names, Numbering, RawTable

EDGES = pd.DataFrame(np.random.default_rng(0).integers(0, 300, (200, 2)), columns=["from", "to"])
EDGES = "n" + EDGES.astype(str)
NODES = pd.DataFrame({"node": [f"n{number}" for number in range(250, 320)]})


def numbered(job: Job, edges: RawTable, nodes: RawTable):
    names = Names()
    ends = edges.chunks(texts={0: names, 1: names})
    for chunks in (ends, ends, nodes.chunks(texts={0: names})):  # A second pass counts nothing.
        list(chunks)
    numbering = Numbering(job, names)
    return {"ids": numbering.texts(), "counts": numbering.counts}


@on_workers(counts=(1, 3))
def test_columns_that_share_names_are_numbered_in_order_of_first_appearance(job, folder):
    on_master(job, lambda: EDGES.to_csv(folder / "edges.csv", index=False))
    on_master(job, lambda: NODES.to_csv(folder / "nodes.csv", index=False))
    result = run_here(job, numbered, folder / "edges.csv", folder / "nodes.csv", header=True)
    codes, ids = pd.factorize(np.append(EDGES.to_numpy(), NODES["node"]))
    assert result["ids"] == ids.tolist()
    assert result["counts"].tolist() == np.bincount(codes).tolist()
