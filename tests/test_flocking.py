"""Flocking: the flight against a plain twin, the vectors, and the clusters."""

import os
import sys
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from sklearn import metrics
from support import ROOT, command, public, refusal, run
from workers import on_master, on_workers, resumed, run_here, write

import harpist
from harpist import Corpus, Dense, Job, Result, UserError
from harpist.algorithms.flocking.flight.all_pairs import AllPairs
from harpist.algorithms.flocking.flight.birds import initial_birds, poses
from harpist.algorithms.flocking.flight.region import Region
from harpist.algorithms.flocking.flight.rules import Rules
from harpist.algorithms.flocking.space.reduction import reduced, unit_rows
from harpist.algorithms.flocking.space.weights import rarities, weighted
from harpist.learn.nearest import Index

PUBLISHED = Rules(300.0, 30.0, 3.0, 0.35, 5.0, 3.0, 3.0, 0.3, False, 10**6)


def blobs(count, subjects=4, width=12):
    random = np.random.default_rng(0)
    labels = np.arange(count) % subjects
    return np.eye(width)[labels] + random.normal(0, 0.2, (count, width)), labels


def started(job, kind, count, rules, *more):
    """Some birds start on one spot, and some on the sky's edges."""
    vectors, ids = blobs(count)[0], np.arange(count)[job.rank :: job.size]
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype("f4")
    birds = initial_birds(job, ids, rules.sky)
    birds["x"][ids < 12], birds["y"][ids < 6], birds["y"][ids == 7] = 0, 0, rules.sky
    return kind(job, birds, vectors[ids], rules, *more), vectors


def all_poses(job, flight):
    return job.allgather(poses(flight.birds)).rows.astype(float)  # An id held twice is an error.


def twin(pose, vectors, rules):
    offsets = (pose[None, :, :2] - pose[:, None, :2] + rules.sky / 2) % rules.sky - rules.sky / 2
    squares, excess = (offsets**2).sum(2), vectors @ vectors.T - rules.similar
    near = (squares < rules.radius**2) & ~np.eye(len(pose), dtype=bool)
    attraction, repulsion = (
        (excess.clip(0), (-excess).clip(0)) if rules.graded else (excess >= 0, 1)
    )
    forces = (
        -np.einsum("ij,ijk->ik", near * repulsion / (squares + 0.01), offsets),
        (near * attraction) @ pose[:, 2:],
        np.einsum("ij,ijk->ik", near * attraction, offsets),
    )
    weights = rules.separation, rules.alignment, rules.cohesion
    desired = sum(
        w * np.exp(1j * np.angle(f @ [1, 1j])) * f.any(1)
        for w, f in zip(weights, forces, strict=True)
    )
    heading = pose[:, 2:] @ [1, 1j]
    heading *= np.exp(
        1j * np.where(desired == 0, 0, np.angle(desired / heading)).clip(-rules.turn, rules.turn)
    )
    heading = np.stack([heading.real, heading.imag], axis=1)
    return np.hstack([(pose[:, :2] + rules.speed * heading) % rules.sky, heading])


@on_workers
def test_a_generation_on_the_grid_equals_all_pairs_and_the_twin(job, folder):
    for count, sky, graded in (
        (700, 300.0, False),
        (300, 100.0, True),
        (90, 70.0, True),
        (3, 20.0, False),
    ):
        rules = PUBLISHED._replace(sky=sky, graded=graded)
        for kind in (Region, AllPairs):
            flight, vectors = started(job, kind, count, rules)
            expected = twin(all_poses(job, flight), vectors, rules)
            flight.advance(0)
            np.testing.assert_allclose(all_poses(job, flight), expected, atol=2e-3)


@on_workers
def test_no_bird_is_lost_or_doubled_and_workers_and_threads_change_no_bit(job, folder):
    rules, found = PUBLISHED._replace(sky=200.0, graded=True, turn=1.0, neighbours=40), []
    with harpist.connect(job.comm.Split(job.rank), threads=3) as alone:
        for workers in (job, alone):
            flight, vectors = started(workers, Region, 1500, rules)
            for seed in range(60):
                flight.advance(seed)
            np.testing.assert_array_equal(
                flight.vectors[flight.birds["slot"]], vectors[flight.birds["id"]]
            )
            found.append(all_poses(workers, flight))
    assert len(found[0]) == 1500
    np.testing.assert_array_equal(*found)


def weights(job: Job, corpus: Corpus, *, reference: Result | None = None):
    return {
        "weights": Dense(
            weighted(corpus.values, rarities(job, corpus, reference)).toarray(), corpus.row_ids
        ),
        "words": corpus.vocabulary,
    }


@on_workers(counts=(1, 3))
def test_vectors_follow_tf_icf_and_the_svd(job, folder):
    path = write(job, folder / "t", "cat cat cat dog\ncat bird\nfish\n")
    reference = run_here(job, "corpus", write(job, folder / "r", "dog\ndog cat\ndog\nmouse\n"))
    for options, (cat, dog) in (
        ({}, (4 / 3, 4 / 2)),
        ({"reference": reference.path}, (5 / 2, 5 / 4)),
    ):
        found = run_here(job, weights, path, **options)
        expected = np.log([4, 2]) * np.log([cat, dog])
        row = dict(zip(found["words"], found["weights"][0], strict=True))
        assert [row["cat"], row["dog"]] == pytest.approx(expected / np.linalg.norm(expected))
    with pytest.raises(UserError, match="--reference was made with --stem none"):
        run_here(job, "flock", path, reference=reference.path)

    rows = np.random.default_rng(0).normal(3, 1, (200, 60)) * 0.8 ** np.arange(60)
    left, sizes, _ = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    exact = left[:, :5] * sizes[:5] / np.linalg.norm(left[:, :5] * sizes[:5], axis=1, keepdims=True)
    found = np.concatenate(
        job.allgather(reduced(job, np.array_split(rows.astype("f4"), job.size)[job.rank], 5))
    )
    np.testing.assert_allclose(found @ found.T, exact @ exact.T, atol=1e-3)


@pytest.mark.slow
@on_workers
def test_planted_clusters_of_vectors_are_found_and_scored_as_by_scikit_learn(job, folder):
    vectors, labels = blobs(600)
    vectors[5], labels[::7] = 0, 0
    frame = (
        pandas.DataFrame(vectors)
        .rename(columns="v{}".format)
        .assign(id=[f"d{n}" for n in range(600)], kind=labels)
    )
    path = write(job, folder / "v.csv", frame.to_csv(index=False))
    for options in ({}, {"all_pairs": True}):
        result = run_here(job, "flock", path, label_column="kind", generations=60, **options)
        documents = result["documents"]
        assert documents.columns == ["id", "cluster", "flock", "x", "y", "kind"]
        assert metrics.adjusted_rand_score(np.arange(600) % 4, documents["cluster"]) > 0.95
    assert result.metrics["clusters"] == len(result["clusters"]) == 4
    assert (documents["cluster"][5], documents["id"][5], result.metrics["empty_documents"]) == (
        -1,
        "d5",
        1,
    )
    assert (
        result["clusters"]["size"].tolist()
        == np.bincount(np.delete(documents["cluster"], 5)).tolist()
    )
    table = metrics.cluster.contingency_matrix(labels, documents["cluster"])
    assert [
        result.metrics[name] for name in ("nmi", "ari", "purity", "nmi_before_merging")
    ] == pytest.approx(
        [
            metrics.normalized_mutual_info_score(labels, documents["cluster"]),
            metrics.adjusted_rand_score(labels, documents["cluster"]),
            table.max(0).sum() / 600,
            metrics.normalized_mutual_info_score(labels, documents["flock"]),
        ]
    )
    assert result.model.predict(vectors).tolist() == documents["cluster"].tolist()
    np.testing.assert_array_equal(result["flight"][-1, :, 0], result["flight_documents"]["x"])
    blind = run_here(job, "flock", path, exclude=["kind"], generations=60, all_pairs=True)
    assert blind["documents"]["cluster"].tolist() == documents["cluster"].tolist()


@pytest.mark.parametrize("kind", [np.array, csr_array])
def test_the_index_finds_the_neighbours_that_all_pairs_give(kind):
    random = np.random.default_rng(0)
    rows = unit_rows((random.random((300, 40)) * (random.random((300, 40)) < 0.2)).astype("f4"))
    cosines, index = rows @ rows.T, Index(kind(rows))
    for before, known in ((None, cosines), (np.arange(300), np.tril(cosines, -1))):
        found = index.nearest(kind(rows), 5, before).toarray()
        np.testing.assert_allclose(np.sort(found)[:, -5:], np.sort(known)[:, -5:], atol=1e-5)
    hasty = index.nearest(kind(rows), 5, budget=100).tocoo()
    assert hasty.data == pytest.approx(cosines[hasty.row, hasty.col], abs=1e-5)


def subjects(count, seed=0):
    """Short texts on six subjects, which have twenty words each and share sixty."""
    random = np.random.default_rng(seed)
    names = np.array([f"z{a}{b}k" for a in "bcdfghjklmnpqrt" for b in "bcdfghjklmnp"])
    own = random.integers(20, size=(count, 5)) + 20 * (np.arange(count) % 6)[:, None]
    return [" ".join(names[row]) for row in np.hstack([own, random.integers(120, 180, (count, 4))])]


@pytest.mark.slow
@on_workers
def test_texts_are_clustered_in_spite_of_repeats_and_the_result_is_cut_and_applied(job, folder):
    texts = [*subjects(600), *(f"buy cheap watches online today friend {n}" for n in range(60)), ""]
    path = write(
        job, folder / "t.csv", "id,text\n" + "".join(f"d{n},{t}\n" for n, t in enumerate(texts))
    )
    result = run_here(job, "flock", path, generations=60)
    found = result["documents"]["cluster"]
    assert metrics.adjusted_rand_score(np.arange(600) % 6, found[:600]) > 0.97
    assert len(set(found[600:660])) == 1 and any("repeats: 59" in note for note in result.notes)
    assert result.model.predict(texts).tolist() == found.tolist()
    assert (result.model.predict(subjects(60, seed=1)) == found[:60]).mean() > 0.9
    assert result.model.predict("unheard of").tolist() == [-1]
    with pytest.raises(UserError, match="takes texts, but row 1 is float"):
        result.model.predict([[1.0]])

    asked = run_here(job, "flock", path, generations=60, clusters=3)
    assert asked.metrics["clusters"] == 3
    for options in ({"clusters": 3}, {"resolution": asked.metrics["resolution"]}):
        cut = run_here(job, "flock-cut", result.path, **options)
        for column in ("id", "cluster"):
            assert cut["documents"][column].tolist() == asked["documents"][column].tolist()
    for ours, theirs in zip(cut["clusters"]["terms"], asked["clusters"]["terms"], strict=True):
        assert set(ours.split()) & set(theirs.split())
    assert run_here(job, "flock", path, generations=1, clusters=200).metrics["clusters"] > 150
    with pytest.raises(UserError, match="only 601 documents are distinct"):
        run_here(job, "flock", path, generations=1, clusters=700)
    with pytest.raises(UserError, match="the tree has only"):
        run_here(job, "flock-cut", result.path, clusters=700)


@pytest.mark.slow
def test_a_sentence_model_groups_texts_that_share_no_word(tmp_path):
    pets = ["a puppy barks", "my dog wags its tail", "the hound howls", "terriers chase balls"]
    money = ["stocks fell", "shares rallied", "the market crashed", "investors sold equities"]
    texts, model = {"text": [*pets, *money, " "]}, "Xenova/all-MiniLM-L6-v2"
    result = harpist.run("flock", texts, embed=model, clusters=2, generations=5, workers=3)
    found = result["documents"]["cluster"].tolist()
    assert found == [found[0]] * 4 + [1 - found[0]] * 4 + [-1]
    assert "puppy" in result["clusters"]["terms"][found[0]]
    assert result.model.predict(["poodles", "bond prices"]).tolist() == [found[0], found[4]]
    with pytest.raises(UserError, match=r"has no model\.onnx\. Name a Hugging Face model"):
        harpist.run("flock", texts, embed=str(tmp_path), in_process=True)


@pytest.mark.slow
@on_workers(counts=(1, 3))
def test_degenerate_inputs(job, folder):
    for text, clusters in {
        "running rivers\n": [0],
        "running rivers\n" * 150: [0] * 150,
        "apples pears\n\napples pears\nthe\nrockets orbits\n": [0, -1, 0, -1, 1],
    }.items():
        for options in ({}, {"all_pairs": True, "dimensions": 0}):
            result = run_here(
                job, "flock", write(job, folder / "t", text), generations=5, **options
            )
            assert result["documents"]["cluster"].tolist() == clusters
            assert any("form one cluster" in note for note in result.notes) == (len(clusters) > 9)
    assert result["clusters"]["terms"].tolist() == ["apples pears", "orbits rockets"]

    vectors = np.array([[1.0, 0], [0, 1], [0, 1], [0, 0], [1e-200, 0]])
    on_master(job, lambda: np.save(folder / "v.npy", vectors))
    found = run_here(job, "flock", folder / "t", vectors=folder / "v.npy")["documents"]["cluster"]
    assert found[0] == found[4] != found[1] == found[2] and found[3] == -1
    vectors[3, 1] = np.nan
    on_master(job, lambda: np.save(folder / "nan.npy", vectors))
    with pytest.raises(UserError, match="row 4 of the vectors holds NaN"):
        run_here(job, "flock", folder / "nan.npy")
    with pytest.raises(UserError, match="5 rows, but there are 1 documents"):
        run_here(job, "flock", write(job, folder / "t", "one river\n"), vectors=folder / "v.npy")


@pytest.mark.slow
@on_workers(counts=(3,))
def test_a_flight_saved_at_two_workers_goes_on_at_three(job, folder):
    vectors = blobs(400, width=16)[0]
    on_master(job, lambda: np.save(folder / "v.npy", vectors))
    for mode in (False, True):
        options = {"generations": 12, "all_pairs": mode}
        whole = run_here(job, "flock", folder / "v.npy", **options)
        again = resumed(job, folder / str(mode), "flock", folder / "v.npy", after=11, **options)
        assert np.median(np.abs(again["flight"] - whole["flight"])[-1]) < 1e-2


@pytest.mark.slow
def test_the_flight_does_the_work_on_bbc():
    def flocked(**options):
        news = public("text/bbc.csv.gz")
        result = harpist.run("flock", news, label_column="label", in_process=True, **options)
        documents, sky = result["documents"], result.metrics["sky"]
        places = np.stack([documents["x"], documents["y"]], axis=1).astype(float) % sky
        neighbours = KDTree(places, boxsize=sky).query(places, 11)[1][:, 1:]
        share = (documents["label"][neighbours] == documents["label"][:, None]).mean()
        assert result.metrics["sky_purity"] == pytest.approx(share, abs=0.01)
        return result, share

    result, share = flocked()
    assert share >= 0.88 and result.metrics["nmi"] >= 0.82
    assert any(
        {"labour", "election"} <= set(terms.split()) for terms in result["clusters"]["terms"]
    )
    assert flocked(generations=0)[1] < 0.23
    finer = harpist.run("flock-cut", result, resolution=0.7, in_process=True)
    assert finer.metrics["clusters"] > 2 * result.metrics["clusters"]


@pytest.mark.slow
def test_the_script_and_the_example_job_run_on_the_sample(tmp_path):
    assert "clusters: " in run(ROOT / "scripts/run-flock.sh", cwd=tmp_path).stdout
    assert "nmi: 0." in command("run", ROOT / "configs/flock.toml", "--generations", 20).stdout


@pytest.mark.slow
def test_without_a_gpu_the_flag_is_a_clear_error():
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert "found no usable GPU" in refusal("flock", "sample:text", "--device", "cuda", env=hidden)


def on_both(job: Job):
    from harpist.algorithms.flocking.flight.gpu import OnGpu, select_gpu

    select_gpu(job)
    rules = PUBLISHED._replace(sky=125.0, neighbours=20)
    for all_pairs, graded in ((False, True), (False, False), (True, True)):
        cpu, _ = started(job, AllPairs if all_pairs else Region, 70, rules._replace(graded=graded))
        gpu, _ = started(job, OnGpu, 70, rules._replace(graded=graded), all_pairs)
        for seed in (1, 2):
            cpu.advance(seed)
            gpu.advance(seed)
        np.testing.assert_allclose(all_poses(job, gpu), all_poses(job, cpu), atol=2e-3)
    return {"compared": 3}


@pytest.mark.parametrize("simulated", [True, False])
@pytest.mark.slow
def test_the_gpu_moves_birds_as_the_cpu_does(simulated, monkeypatch, tmp_path):
    probe = "from numba import cuda; print(cuda.is_available())"
    if not simulated and run(sys.executable, "-c", probe).stdout != "True\n":
        pytest.skip("there is no GPU")
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", str(int(simulated)))
    with harpist.Session(workers=2) as session:
        assert session.run(f"{__file__}:on_both").metrics == {"compared": 3}
        gpu, cpu = (
            session.run("flock", blobs(30)[0], device=d, generations=2) for d in ("cuda", "cpu")
        )
    assert gpu["documents"]["x"] == pytest.approx(cpu["documents"]["x"], abs=1e-2)


@pytest.mark.slow
def test_the_gpu_kernels_compile_to_ptx(monkeypatch):
    from numba import cuda, float32, float64, int32, int64, typeof

    from harpist.algorithms.flocking.flight import gpu_kernels as kernels

    device = SimpleNamespace(compute_capability=(8, 0))  # Numba asks, to compile a device function.
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    floats, ints, rules = float32[:, ::1], int32[::1], typeof(PUBLISHED)
    for kernel, signature in {
        kernels.count_cells: (floats, float64, int64, ints, ints, ints),
        kernels.add_earlier: (ints, int64, ints),
        kernels.fill_cells: (ints,) * 4,
        kernels.order_cells: (ints,) * 4,
        kernels.pair_on_grid: (floats, floats, ints, ints, ints, *[int64] * 4, rules, floats),
        kernels.pair_all: (floats, floats, int64, int64, rules, floats),
        kernels.update: (floats, floats, int64, int64, rules),
    }.items():
        assert ".entry" in cuda.compile_ptx(kernel.py_func, signature, cc=(8, 0))[0]


@pytest.mark.slow
def test_the_threshold_comes_from_a_small_sample_however_many_documents_there_are(monkeypatch):
    sizes, real = [], np.triu_indices
    monkeypatch.setattr("harpist.algorithms.flocking.space.anchors._MOST_DENSE_ANCHORS", 2000)
    monkeypatch.setattr(np, "triu_indices", lambda n, *rest: sizes.append(n) or real(n, *rest))
    rows = np.random.default_rng(0).normal(size=(10_000, 32))
    harpist.run("flock", rows, generations=0, clusters=2, in_process=True)
    assert 800 < sizes[0] < 1200
