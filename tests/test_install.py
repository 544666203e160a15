"""The package works when installed outside the checkout."""

import os
import sys

import pytest
from support import ROOT, command, install, refusal, run

pytestmark = pytest.mark.slow


def _files_of(folder):
    """The package's files, but for what Python and Numba have compiled."""
    paths = (path for path in (folder / "harpist").rglob("*.*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in paths}


def test_the_wheel_runs_a_job_from_another_directory(tmp_path):
    install(tmp_path / "site", ROOT)
    (tmp_path / "where.py").write_text("import harpist\ndef where(job): print(harpist.__file__)")
    installed = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    harpist = tmp_path / "site/bin/harpist"
    assert run(harpist, "run", "where.py:where", **installed).stdout.startswith(str(tmp_path))
    shown = run(harpist, "moments", "sample:table", "-n", 2, "-o", "out", **installed).stdout
    assert "rows: 100000" in shown
    assert not _files_of(ROOT) - _files_of(tmp_path / "site")  # Pages, word lists and all.
    run(harpist, "report", "out", **installed)


def test_whatever_needs_an_extra_names_it(tmp_path):
    absent = "daal4py onnx onnxruntime pydantic s3fs sklearn spacy starlette uvicorn"
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys; sys.modules.update(dict.fromkeys({absent.split()}))"
    )
    without = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    command("kmeans", "sample:table", "--starts", 1, "-o", "model", **without)
    command("predict", "model", "sample:table", **without)
    for extra, words in {
        "serve": ["serve", "model"],
        "daal": ["pca", "sample:table", "--backend", "daal"],
        "onnx": ["export", ROOT / "tests/formats/0.2.0/linear_hinge", "-o", "model.onnx"],
        "s3": ["moments", "s3://bucket/rows.csv"],
        "embed": ["flock", "sample:text", "--embed", "."],
        "spacy": ["corpus", "sample:text", "--lemmas", "nouns"],
    }.items():
        assert f"[{extra}]" in refusal(*words, **without)
    assert (
        "[sklearn]"
        in run(sys.executable, "-c", "import harpist.sklearn", status=1, **without).stderr
    )
