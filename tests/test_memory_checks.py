"""A check of memory comes before the allocation, and is near the measured peak."""

import re
import sys
import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
from scipy.sparse import random_array

import harpist
from harpist import Job, UserError
from harpist.kernels.statistics import ColumnSummary
from harpist.runtime import machine


def wide(folder, width, classes=2):
    path = folder / f"{width}.svm"
    path.write_text("".join(f"{n} {n + 1}:1 {width}:{n + 2}\n" for n in range(classes)))
    return path


def resident(name):
    with open("/proc/self/status") as status:
        return 1024 * int(re.search(rf"{name}:\s+(\d+)", status.read())[1])


@pytest.mark.parametrize("plugin", ["moments", "linear"])
def test_the_widest_sparse_table_is_refused_before_memory_is_taken(plugin, tmp_path):
    harpist.run(plugin, wide(tmp_path, 9), in_process=True)
    tracemalloc.start()
    try:
        with (
            patch.object(machine, "free_memory", lambda: 1e9),
            pytest.raises(UserError, match=r"33,554,432 co\w+ needs about \d\.\d GB"),
        ):
            harpist.run(plugin, wide(tmp_path, 2**25), in_process=True)
        assert tracemalloc.get_traced_memory()[1] < 30e6  # Under a byte for each column.
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
@pytest.mark.parametrize("plugin", ["linear", "mf"])
def test_the_estimate_is_within_a_factor_of_one_and_a_half_of_the_peak(plugin, tmp_path):
    def data(size):
        ids = np.arange(size // 16)
        ratings = {"user": ids, "item": ids % 100, "rating": ids % 5}
        return wide(tmp_path, size) if plugin == "linear" else ratings

    def measuring(job, size, purpose, advice):
        machine.return_freed_memory()
        with open("/proc/self/clear_refs", "w") as file:
            file.write("5")  # Resets the peak.
        checks.append((size, resident("VmRSS")))

    checks, options = [], {"epochs": 1} | ({"rank": 256} if plugin == "mf" else {})
    with patch.object(Job, "require_memory", measuring):
        for size in (160, 800_000):  # The first run loads the kernels.
            output = tmp_path / f"out-{size}"
            harpist.run(plugin, data(size), in_process=True, output=output, **options)
    estimate, before = checks[-1]
    assert 1 / 1.5 < (resident("VmHWM") - before) / estimate < 1.5


def test_a_table_that_is_summed_only_after_the_check_has_the_right_moments(tmp_path):
    with patch("harpist.algorithms.moments.summing._UNCHECKED_COLUMNS", 4):
        found = harpist.run("moments", wide(tmp_path, 5), in_process=True)
    assert found["moments"]["mean"].tolist() == [0.5, 0.5, 0, 0, 2.5] and found.metrics["rows"] == 2


def test_summaries_of_different_widths_merge_across_blocks_of_columns():
    narrow, broad = (random_array((4, n), density=0.5, rng=n).tocsr() for n in (20_000, 40_000))
    summary = ColumnSummary.empty().add(narrow).merge(ColumnSummary.empty().add(broad))
    rows = np.zeros((8, 50_000))
    rows[:4, :20_000], rows[4:, :40_000] = narrow.toarray(), broad.toarray()
    np.testing.assert_allclose(summary.statistics(50_000)["variance"], rows.var(axis=0, ddof=1))
    np.testing.assert_array_equal(summary.stored_cells(50_000), np.count_nonzero(rows, axis=0))
