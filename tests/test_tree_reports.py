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


def test_a_date_shows_its_seasons_and_a_column_of_mostly_zeros_still_gets_a_curve(report):  # noqa: F811
    days = np.datetime64("2024-01-01") + RANDOM.integers(700, size=400)  # It is a Monday.
    gain = np.where(np.arange(400) % 10, 0, RANDOM.uniform(1, 9, 400))
    target = 5 * ~np.is_busday(days) + gain + 0.5
    page, result = report("forest", {"day": days.astype(str), "gain": gain, "y": target}, trees=9)
    effects = result["effects"][result["effects"]["column"] == "day:weekday"]
    assert effects["value"][effects["effect"] > 0].tolist() == ["Saturday", "Sunday"]
    assert page.locator("#effects figure", has_text="gain").locator("circle").count() > 10
    expect(page.locator("#effects figure", has_text="trend")).to_contain_text("2025")
