"""The package works when installed outside the checkout."""

import os
import sys

import pytest
from support import ROOT, run

pytestmark = pytest.mark.slow


def test_the_wheel_runs_a_job_from_another_directory(tmp_path):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", ROOT)
    (tmp_path / "where.py").write_text("import harpist\ndef where(job): print(harpist.__file__)")
    installed = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    harpist = tmp_path / "site/bin/harpist"
    assert run(harpist, "run", "where.py:where", **installed).stdout.startswith(str(tmp_path))
    assert "rows: 100000" in run(harpist, "moments", "sample:table", "-n", 2, **installed).stdout
