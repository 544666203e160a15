"""What reports say and draw, checked in their data and without a browser."""

import json
from pathlib import Path

import numpy as np
import pytest

import harpist
from harpist import Job
from harpist.algorithms.moments.preview import preview_of
from harpist.learn.report import answer_sections, list_sections

RANDOM = np.random.default_rng(0)
STORED = Path(__file__).parent / "formats" / "0.2.0"


def shown(result, kind):
    """The data of a report's first section of this kind."""
    data = json.loads(result.report_page().split('id="data">')[1].split("</script>")[0])
    return next(section for section in data if section["kind"] == kind)


def said(result):
    return " ".join(shown(result, "conclusion")["sentences"])


def run(plugin, *inputs, **options):
    return harpist.run(plugin, *inputs, in_process=True, **options)


def described(values):
    return preview_of(np.array(values, float)[:, None])["columns"][0]


@pytest.mark.parametrize("points", [2, 7, 31, 50, 100, 365])
@pytest.mark.parametrize("step", [1, 5, 0.1, 1 / 255])
def test_values_on_a_grid_fill_their_bins_evenly(points, step):
    counts = described(np.tile((1900 + step * np.arange(points)).round(4), 9))["counts"]
    assert len(set(counts[:-1])) == 1 and 0 < counts[-1] <= counts[0]
    assert sum(counts) == 9 * points and len(counts) >= min(points, 20)


@pytest.mark.parametrize("rows", [12, 1000])
def test_outliers_are_counted_beside_the_bins_of_the_rest(rows):
    bulk = RANDOM.normal(size=rows)
    found = described([-1e4, *bulk, 1e6 + 0.5] if rows > 12 else [*bulk, 1e6 + 0.5])
    assert found["span"] == [bulk.min(), bulk.max()] and found["outliers"] == [rows > 12, 1]
    assert sum(found["counts"]) == rows and max(found["counts"]) < 0.6 * rows


def test_every_value_of_any_column_is_counted_once():
    random = np.random.default_rng(2)
    awkward = [0, 1, -1, 0.1, -99.99, 999, 5e-324, 1e-310, 1e149, -1e149, 1e9, 1e9 + 1e-7, 2.0**53]
    for rows in [*range(1, 25)] * 8:
        values = random.choice([*random.choice(awkward, 4), *random.normal(size=rows % 7)], rows)
        found = described(values)
        assert sum(found["counts"]) + sum(found["outliers"]) == rows and min(found["counts"]) >= 0


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([*range(300, 400), -99.99], -99.99),
        ([*range(300, 400), *[9999.9] * 3], 9999.9),
        ([*[1, 2, 3, 4, 5] * 20, *[99] * 5], 99),
        ([*range(100), *[-1] * 5], -1),
        ([*range(100), 99, 99, 99], None),
        ([*range(-120, 50), -99, -99, -99], None),
        ([-1, 0, 1] * 30, None),
    ],
)
def test_a_stand_in_is_told_from_an_ordinary_number(values, expected):
    assert (described(values)["stand_in"] or [None])[0] == expected


def test_an_old_result_shows_no_figure_that_left_out_its_stand_in():
    result = harpist.load(STORED / "moments_points")
    stored = result["preview.value.json"]
    stored["columns"][0]["stand_in"] = [-200.0, 0.2]
    column = result["preview"]["columns"][0]
    assert column["outliers"] == [round(sum(column["counts"]) / 4), 0]
    assert column["quantiles"][:4] == [-200, None, None, None]
    assert set(shown(result, "heatmap")["cells"][0]) == {None}
    assert f"--missing={','.join(result.options['missing'])},-200" in said(result)


def test_kmeans_shows_the_curve_and_the_share_of_the_run_that_it_kept():
    rows = RANDOM.normal(size=(300, 25)) + 9 * (np.arange(300) % 3)[:, None] * (np.arange(25) > 21)
    result = run("kmeans", rows, clusters=[2, 3, 6], starts=3)
    assert shown(result, "comparison")["kept"] == 1
    explained = 1 - result["inertia"] / ((rows - rows.mean(axis=0)) ** 2).sum()
    assert f"explain {100 * explained:.1f}".removesuffix(".0") in said(result)
    table = shown(result, "table")
    assert {name[-2:] for name in table["columns"][3:6]} == {"23", "24", "25"}
    assert "5 of the 25 columns are left out" in table["about"]
    for each in (result, harpist.load(STORED / "kmeans_from0")):
        [[_, points]] = shown(each, "curves")["charts"][0]["lines"]
        assert points[-1] == [each["passes"], pytest.approx(each["inertia"], rel=1e-4)]


def test_pca_adds_up_the_shares():
    signs = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    result = run("pca", signs * np.sqrt([5, 4.5, 0.5]))
    labels = [label for *_, label in shown(result, "bars")["bars"]]
    assert labels == ["50% (50%)", "45% (95%)", "5% (100%)"]
    assert "`--components 2` is enough" in said(result)


def test_true_probabilities_lie_on_the_diagonal_and_a_rare_class_gets_a_threshold():
    x = RANDOM.normal(size=20_000)
    is_rare = RANDOM.random(len(x)) < 1 / (1 + np.exp(3 - 1.5 * x))
    result = run("linear", {"x": x, "y": np.where(is_rare, "yes", "no")}, holdout=0.5)
    points = np.array(dict(shown(result, "charts")["charts"][1]["lines"])["the model"])
    assert len(points) > 4 and abs(points[:, 0] - points[:, 1]).max() < 0.08
    assert "about as well on new rows" in said(result) and "`--threshold=0." in said(result)


@pytest.mark.parametrize(
    ("width", "weight", "options", "words"),
    [
        (2, 0, {}, "hardly better than the guess"),
        (120, 5, {"l2": 0}, "fits its training rows better"),
        (2, 1e4, {}, "check that it is known before the target"),
        (2, 1, {"holdout": 0}, "`--holdout 0.2`"),
    ],
)
def test_a_conclusion_names_what_ails_a_model(width, weight, options, words):
    random = np.random.default_rng(1)
    table = {f"x{n}": random.normal(size=300) for n in range(width)}
    table["y"] = weight * table["x0"] + random.normal(size=300)
    assert words in said(run("linear", table, **{"holdout": 0.3} | options))


def test_the_commonest_confusion_comes_first():
    x = np.repeat([0.0, 0, 10, 10, 20], [40, 15, 40, 5, 40])
    table = {"x": x, "y": np.repeat(list("abbcc"), [40, 15, 40, 5, 40])}
    bars = shown(run("linear", table, test=table, holdout=0), "confusions")["bars"]
    assert bars == [["b taken for a", 15, "15 of 55"], ["c taken for b", 5, "5 of 45"]]


def test_answers_and_lists_are_summed_up():
    @harpist.plugin(report=answer_sections)
    def answers(job: Job):
        return {"predictions": harpist.Frame({"prediction": list("abbb")}), "rows": 4}

    @harpist.plugin(report=answer_sections)
    def matrix(job: Job):
        return {"predictions": np.eye(3), "rows": 3}

    @harpist.plugin(report=list_sections)
    def lists(job: Job):
        found = {"rank": [1, 2, 1, 2], "item": list("abca"), "score": [3.0, 1, 2, 1]}
        return {"similar": harpist.Frame(found)}

    assert "Among 4 rows, the commonest prediction is b, with 75%" in said(run(answers))
    assert "predictions.npy (3 rows)" in said(run(matrix))
    text = said(run(lists))
    assert "2 lists of 2 entries" in text and "score of 2.5" in text and "a, is in 100%" in text


def many_loops(job: Job):
    for loop in range(15):
        for step in job.steps(3):
            job.report(train_loss=loop + step, test_loss=loop)


def test_curves_that_are_left_out_are_counted_and_the_time_adds_up():
    result = run(many_loops)
    [chart] = shown(result, "curves")["charts"]
    assert "18 of the 30 curves are left out" in chart["about"]
    assert [[1, 14], [2, 15], [3, 16]] in [points for _, points in chart["lines"]]
    [[_, seconds]] = shown(result, "time")["workers"]
    assert sum(seconds) == pytest.approx(result.timings["total"])
