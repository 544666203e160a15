"""Steps, history, random numbers, and state that outlives a change of worker count."""

import numpy as np
import pytest
import scipy.sparse
from lloyd import lloyd
from pagerank import pagerank
from scipy.cluster.vq import kmeans2
from workers import on_master, on_workers, resumed, run_here

import harpist
from harpist import Job, Table


def saved(job, path, array):
    on_master(job, lambda: np.save(path, array))
    return path


POINTS = np.random.default_rng(0).normal(size=(400, 2))
LINKS = np.random.default_rng(0).integers(0, [40, 50], (300, 2)) * 1000 - 7000


@on_workers
def test_kmeans_matches_scipy_from_the_same_start(job, folder):
    result = run_here(job, lloyd, saved(job, folder / "p.npy", POINTS), k=4, iterations=100)
    with harpist.connect(job.comm) as fresh:
        start = POINTS[np.sort(fresh.random("seeds").choice(400, 4, replace=False))]
    centres, labels = kmeans2(POINTS, start, 100, minit="matrix")
    np.testing.assert_allclose(result["centres"], centres, rtol=1e-10)
    assert result["labels"]["cluster"].tolist() == labels.tolist()
    assert result["labels"]["id"].tolist() == list(range(400))
    assert [row["step"] for row in result.history] == list(range(1, len(result.history) + 1))


@on_workers
def test_pagerank_matches_the_linear_system(job, folder):
    for links in (LINKS, LINKS[:2]):
        result = run_here(job, pagerank, saved(job, folder / "l.npy", links), iterations=60)
        pages, ends = np.unique(links, return_inverse=True)
        counts = scipy.sparse.coo_array((np.ones(len(links)), ends.T), (len(pages),) * 2).toarray()
        counts[counts.sum(1) == 0] = 1
        system = np.eye(len(pages)) - 0.85 * (counts / counts.sum(1, keepdims=True)).T
        assert result["ranks"]["id"].tolist() == pages.tolist()
        expected = np.linalg.solve(system, np.full(len(pages), 0.15 / len(pages)))
        np.testing.assert_allclose(result["ranks"]["value"], expected, rtol=1e-8)


@on_workers(counts=(3,))
def test_the_examples_saved_at_two_workers_restore_at_three(job, folder):
    for plugin, data, name in ((lloyd, POINTS, "centres"), (pagerank, LINKS, "ranks")):
        path = saved(job, folder / f"{name}.npy", data)
        whole = run_here(job, plugin, path, iterations=6)
        again = resumed(job, folder / name, plugin, path, iterations=6, after=3)
        found, expected = (r[name]["value"] if name == "ranks" else r[name] for r in (again, whole))
        np.testing.assert_allclose(found, expected, rtol=1e-12)
        assert again.history == [pytest.approx(row) for row in whole.history]
        assert [path.name for path in (folder / name).iterdir()] == ["resumed-2"]


def wanderer(job: Job, *, steps: int = 4):
    """Two loops, and a table whose ids and sizes change."""
    ids = np.array_split(np.arange(7), job.size)[job.rank]
    state = job.state(paths=Table.from_rows(ids, ids[:, None] * 1.0, "concat"), log={"draws": ()})
    assert set(ids) <= set(state.paths.ids)
    for _ in job.steps(1):
        state.log["draws"] += (np.float32(job.random().random()),)
    for step in job.steps(steps):
        for id in state.paths.ids:
            state.paths.add(id, job.random(id).random(id % 3))
        if job.rank == 0:
            state.paths.add(100 + step, np.zeros(1))
        state.log["draws"] += (job.random("shared").random(),)
    return {"paths": state.paths, "log": state.log}


@on_workers(counts=(1, 3, 5))
def test_ragged_growing_state_restores_exactly_at_any_worker_count(job, folder):
    whole = run_here(job, wanderer)
    again = resumed(job, folder, wanderer, after=2, first_on=min(3, job.size) - (job.size == 3))
    assert again["paths"].to_pandas().equals(whole["paths"].to_pandas())
    assert again["log"] == whole["log"] and len(set(whole["log"]["draws"])) == 5


@on_workers(counts=(2,))
def test_random_numbers_depend_on_the_seed_the_step_and_the_keys_alone(job, folder):
    draws = []
    for seed in (0, 1):
        with harpist.connect(job.comm, seed=seed) as seeded:
            for _ in seeded.steps(2):
                assert seeded.random(3).random() == seeded.random(np.int64(3)).random()
                draws += [
                    seeded.random(*keys).random() for keys in [(), (0,), (-1,), ("0",), (0, 0)]
                ]
    assert len(set(draws)) == 20 and job.allgather(draws) == [draws, draws]
