"""k-means: the kernel against a plain twin, and the command against scikit-learn."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import adjusted_rand_score, calinski_harabasz_score
from workers import on_master, on_workers, resumed, run_here, write

from harpist import Job, UserError
from harpist.algorithms.kmeans.lloyd import Replicated, Rotating
from harpist.algorithms.kmeans.points import of_table
from harpist.learn.numeric import NumericTable
from harpist.spill import SpillStore

_RANDOM = np.random.default_rng(0)
TRUTH = np.arange(900) % 5
BLOBS = _RANDOM.normal(0, 6, (5, 11))[TRUTH] + _RANDOM.normal(size=(900, 11))


def saved(job, path, values):
    on_master(job, lambda: np.save(path, values))
    return path


def beside_a_twin(job: Job, table: NumericTable, *, count: int = 70):
    points = of_table(job, table, SpillStore(), np.float32, False)
    rows = BLOBS - points.means
    for kind in (Replicated, Rotating):
        lloyd, centres = kind(job, points, count, "numba"), rows[:count].copy()
        centres[3] = 1e3  # No row is nearest to this one.
        for _ in range(12):
            moved, inertia = lloyd.step(centres[lloyd.own])
            squares = cdist(rows, centres, "sqeuclidean")
            labels, least = squares.argmin(axis=1), squares.min(axis=1)
            for ids, found in zip(points.row_ids, lloyd.labels, strict=True):
                np.testing.assert_array_equal(found, labels[ids])
            far = iter(rows[np.argsort(-least)])
            groups = (rows[labels == n] for n in range(count))
            centres = np.array([own.mean(axis=0) if len(own) else next(far) for own in groups])
            np.testing.assert_allclose(moved, centres[lloyd.own], atol=1e-5)
            assert inertia == pytest.approx(least.sum(), rel=1e-5)
    return {"count": count}


@on_workers
def test_passes_with_bounds_or_rotation_equal_plain_ones(job, folder):
    for count in (70, 4):
        run_here(job, beside_a_twin, saved(job, folder / "p.npy", BLOBS), count=count)


@on_workers
def test_it_finds_what_scikit_learn_does_in_every_mode(job, folder):
    peer, path = KMeans(5, n_init=10, random_state=0).fit(BLOBS), folder / "p.npy"
    on_master(job, lambda: dump_svmlight_file(BLOBS, TRUTH, str(folder / "p.libsvm")))
    for source, shift, options in (
        (saved(job, path, BLOBS + 1e9), 1e9, {"threads": 2, "memory": "1kB"}),
        (path, 1e9, {"backend": "daal"}),
        (path, 1e9, {"sync": "rotate"}),
        (folder / "p.libsvm", 0, {"clusters": (3, 5, 8)}),
    ):
        result = run_here(job, "kmeans", source, **{"clusters": 5, "starts": 2} | options)
        found = result["assignments"]
        assert adjusted_rand_score(TRUTH, found["cluster"]) == 1
        assert result["inertia"] == pytest.approx(peer.inertia_, rel=1e-5)
        distances = np.linalg.norm(BLOBS + shift - result["centres"][found["cluster"]], axis=1)
        assert found["distance"] == pytest.approx(distances, rel=1e-4)
        assert result.model.predict(BLOBS + shift).tolist() == found["cluster"].tolist()
    scores = result["comparison"]["calinski_harabasz"]
    assert scores[1] == pytest.approx(calinski_harabasz_score(BLOBS, TRUTH))
    assert "The marked setting was kept" in result.report_page()


@on_workers(counts=(1, 3))
def test_texts_gaps_fine_detail_and_bad_input(job, folder):
    texts = ["apples and pears", "rockets in orbit", "pears or plums", "", "an orbit of rockets"]
    result = run_here(job, "kmeans", write(job, folder / "t.txt", "\n".join(texts)), clusters=2)
    found = result["assignments"]["cluster"].tolist()
    assert found[0] == found[2] != found[1] == found[4] and found[3] == -1
    assert result["clusters"]["terms"][found[0]].startswith("pears")
    assert result.model.predict(["plums", "rockets", "zebra"]).tolist() == [*found[:2], -1]

    path = write(job, folder / "t.csv", "name,x,y,z\na,0,1,\nb,0,,\nc,10,3,\nd,10,2,\n")
    result = run_here(job, "kmeans", path, clusters=2, id_column="name", scale=False)
    assert sorted(result["centres"].tolist()) == [[0, 1.5, 0], [10, 2.5, 0]]
    assert result["assignments"]["id"].tolist() == [*"abcd"]
    fine = BLOBS + 1e8 * (TRUTH[:, None] == 0)
    result = run_here(job, "kmeans", saved(job, folder / "p.npy", fine), clusters=5)
    assert adjusted_rand_score(TRUTH, result["assignments"]["cluster"]) == 1
    assert any("as doubles" in note for note in result.notes)
    with pytest.raises(UserError, match="only 4 rows"):
        run_here(job, "kmeans", path, clusters=5)
    with pytest.raises(UserError, match="only 2 distinct rows"):
        run_here(job, "kmeans", path, clusters=3, columns=["x"])


@on_workers(counts=(2,))
def test_it_resumes_exactly(job, folder):
    for sync in ("allreduce", "rotate"):
        path, options = saved(job, folder / "p.npy", BLOBS), {"clusters": 40, "starts": 2}
        whole = run_here(job, "kmeans", path, sync=sync, **options)
        again = resumed(job, folder / sync, "kmeans", path, after=3, sync=sync, **options)
        np.testing.assert_array_equal(again["centres"], whole["centres"])
