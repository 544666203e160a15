"""The reports of boosted trees and of forests, in headless Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect
from test_report import HOSTILE, report  # noqa: F401

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
SIZE, KIND = RANDOM.normal(size=400), RANDOM.choice([HOSTILE, "plain"], 400)
SIGNAL = SIZE + 2 * (KIND == HOSTILE) + RANDOM.normal(0, 0.5, 400)


def test_boost_draws_each_columns_effect_and_marks_the_trees_kept(report):  # noqa: F811
    page, result = report("boost", {HOSTILE: SIZE, "kind": KIND, "y": SIGNAL}, trees=40)
    expect(page.locator("#importance")).to_contain_text(HOSTILE)
    curve = page.locator("#effects figure", has=page.locator("svg"))
    expect(curve.locator("figcaption")).to_have_text(HOSTILE)
    heights = [float(point.get_attribute("cy")) for point in curve.locator("circle").all()]
    assert heights[0] > heights[len(heights) // 2] > heights[-1]  # Up is less.
    expect(page.locator("#effects .bars")).to_contain_text(HOSTILE)
    expect(page.locator("#curves")).to_contain_text(f"{result.metrics['trees']} kept")


def test_a_forest_shows_its_classes_and_names_the_one_that_effects_are_about(report):  # noqa: F811
    labels = np.where(SIGNAL > 1, HOSTILE, "ham")
    page, _ = report("forest", {"size": SIZE, "y": labels}, trees=5, positive=HOSTILE)
    expect(page.locator("#effects")).to_contain_text(f"probability of the class {HOSTILE} moves")
    expect(page.locator("#heatmap")).to_contain_text("ham")
