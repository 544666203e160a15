"""The model of `flock`, on tables as their owners keep them."""

import numpy as np
import pandas
import pytest
from sklearn.metrics import adjusted_rand_score
from workers import on_master, on_workers, run_here, write

from harpist import DataWarning

_RANDOM = np.random.default_rng(0)
KINDS = np.arange(300) % 3
VECTORS = np.eye(4)[KINDS] + _RANDOM.normal(0, 0.1, (300, 4))
TABLE = pandas.DataFrame(VECTORS, columns=["food", "fuel", "toys", "other"])


@on_workers(counts=(1, 3))
def test_an_id_is_no_feature_and_the_model_keeps_its_missing_marks(job, folder):
    table = TABLE.assign(CustomerID=range(5000, 5300), Kind=KINDS.astype(str))
    table.loc[::2, "Kind"] += ".0"
    table.loc[7, "other"], table.loc[8, "Kind"] = -999, "?"
    path = write(job, folder / "t.csv", table.to_csv(index=False))
    options = {"label_column": "kind", "missing": ["-999"], "generations": 30, "clusters": 3}
    result = run_here(job, "flock", path, **options)
    documents = result["documents"]
    assert adjusted_rand_score(KINDS, documents["cluster"]) == 1
    assert result.metrics["nmi"] == pytest.approx(1)
    assert result["roles"]["role"].tolist() == ["number"] * 4 + ["id", "ignored"]
    with pytest.warns(DataWarning, match="Missing numeric cells: 1, in column 'other'"):
        applied = result.model.apply(table.iloc[:, ::-1])
    for answers in (applied, run_here(job, "predict", result.path, path)["predictions"]):
        assert answers["id"].tolist() == table["CustomerID"].astype(str).tolist()
        assert answers["cluster"].tolist() == documents["cluster"].tolist()


@on_workers(counts=(3,))
def test_a_document_that_cannot_be_placed_is_doubted(job, folder):
    path = write(job, folder / "t.txt", "apples pears\nrockets orbits\niron zinc\n" * 100)
    result = run_here(job, "flock", path, generations=1)
    with pytest.warns(DataWarning, match="unlike every cluster: 1"):
        assert result.model.apply(["unheard of", "zinc"])["cluster"].tolist()[0] == -1
    new = write(job, folder / "new.txt", "unheard of\nzinc\n")
    assert "unlike every cluster: 1" in " ".join(run_here(job, "predict", result.path, new).notes)

    on_master(job, lambda: np.save(folder / "v.npy", VECTORS))
    result = run_here(job, "flock", path, vectors=folder / "v.npy", generations=1)
    found = run_here(job, "predict", result.path, folder / "v.npy")["predictions"]
    assert found["cluster"].tolist() == result["documents"]["cluster"].tolist()
