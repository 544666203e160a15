"""Run these with `python -m pytest`."""

import numpy as np
from harpist_outliers.plugin import outliers

import harpist
from harpist.testing import check

POINTS = np.array([[0, 0], [2, 0], [0, 2], [2, 2], [-9, -9], [50, 50]])


def test_far_rows_do_not_move_the_median():
    result = harpist.run(outliers, POINTS, iterations=200)
    np.testing.assert_allclose(result.model.distances([[1, 1], [4, 5]]), [0, 5], atol=1e-6)
    assert "The furthest rows" in result.report_page()


def test_it_works_on_any_workers_and_resumes():
    check(outliers, POINTS, workers=[1, 2], iterations=3)
