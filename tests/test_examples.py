"""The examples: against scikit-learn, under `check`, and installed as a package."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from harpist_pca import pca
from sklearn.decomposition import PCA
from support import BIN, ROOT, command, install, run
from workers import on_master, on_workers, run_here

import harpist

POINTS = 1e6 + np.random.default_rng(0).normal(size=(300, 4)) @ np.triu(np.ones((4, 4)))


@on_workers(counts=(3,))
def test_pca_matches_scikit_learn(job, folder):
    on_master(job, lambda: np.save(folder / "p.npy", POINTS))
    result = run_here(job, pca, folder / "p.npy", threads=2)
    peer = PCA(2, svd_solver="full").fit(POINTS)
    np.testing.assert_allclose(result["covariance"], np.cov(POINTS.T), rtol=1e-8)
    assert result["components"]["component_2"] == pytest.approx(peer.components_[1])
    assert result.metrics["explained"] == pytest.approx(peer.explained_variance_ratio_.sum())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plugin", "data"),
    [
        ("pca/harpist_pca.py:pca", POINTS),
        ("lloyd.py:lloyd", POINTS),
        ("pagerank.py:pagerank", POINTS[:, :2].astype(int)),
    ],
    ids=["pca", "lloyd", "pagerank"],
)
def test_it_passes_the_check(plugin, data, check):
    check(f"{ROOT}/examples/{plugin}", data, workers=[1, 2])


@pytest.mark.slow
def test_an_installed_package_gets_all_that_a_built_in_does(tmp_path):
    packages = ROOT / "examples/outliers", ROOT / "examples/pca"
    install(tmp_path / "site", *packages)
    installed = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    assert (
        "explained: 0."
        in command("simple-pca", "sample:table", "--exclude=rain", **installed).stdout
    )
    (tmp_path / "t.csv").write_text("name,x\na,1\nb,2\nfar,90\n")
    words = "outliers", "t.csv", "--id-column", "name", "-o", "out", "--resume"
    command(*words, **installed)
    assert "Resuming after step 30." in command(*words, "--iterations=99", **installed).stderr
    page = Path(command("report", "out", **installed).stdout.strip()).read_text()
    assert '"bars":[["far",88.0]' in page
    program = "import harpist; print(harpist.load('out').model.distances([[7]]).round(6))"
    assert run(sys.executable, "-c", program, **installed).stdout == "[5.]\n"
    assert "The furthest rows" not in harpist.load(tmp_path / "out").report_page()


@pytest.mark.slow
def test_a_plain_mpi_program_borrows_the_collectives():
    shown = run(BIN / "mpiexec", "-n", 3, sys.executable, ROOT / "examples/dice.py").stdout
    throws = [np.random.default_rng(rank).geometric(1 / 6, 10_000) for rank in range(3)]
    np.testing.assert_array_equal(
        np.loadtxt(shown.splitlines()).T, np.unique(throws, return_counts=True)
    )
