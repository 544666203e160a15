"""Reports, in headless Chromium."""

import json
import os
import re
import shlex

import numpy as np
import pytest
from playwright.sync_api import expect
from support import command

import harpist
from harpist import Job
from harpist.report import Section
from harpist.runtime.cli.tools import report_command

pytestmark = pytest.mark.slow

HOSTILE = "</script><b>x"
SUBJECTS = [
    line.split() for line in ("apple pear plum fig", "river lake pond sea", "iron zinc tin lead")
]
RANDOM = np.random.default_rng(0)
TEXTS = {
    "id": [f"{HOSTILE}{n}" for n in range(60)],
    "text": [" ".join(RANDOM.choice(SUBJECTS[n % 3], 20)) for n in range(60)],
}
TABLE = {HOSTILE: [1.0, 2, 3, None] * 9, "wide": [-50.0, 0, 50, 100] * 9, "y": [2.0, 4, 6, 4.5] * 9}
CLIPPED_LABELS = """
[...document.querySelectorAll("svg text")].filter((text) => {
  const [inner, outer] = [text, text.closest("svg")].map((it) => it.getBoundingClientRect());
  return inner.left < outer.left || inner.right > outer.right;
}).map((text) => text.textContent)"""


@pytest.fixture
def report(browser, tmp_path):
    """Opens a job's report at a phone's width, and then checks what must hold at any width."""
    page = browser.new_context(offline=True, viewport={"width": 390, "height": 800}).new_page()
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))

    def opened(plugin, *inputs, **options):
        result = harpist.run(plugin, *inputs, output=tmp_path / "out", in_process=True, **options)
        report_command(result.path)
        page.goto(f"file://{result.path}/report.html")
        return page, result

    yield opened
    assert not problems and page.locator("b").count() == 0
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(CLIPPED_LABELS) == []
    expect(page.locator("#time")).to_contain_text("waiting")
    expect(page.locator("h1 + noscript + #conclusion")).to_contain_text(". ")


def test_moments_sort_and_show_missing_values(report):
    page, _ = report("moments", TABLE)
    expect(page.locator("#ranges tbody tr").first).to_contain_text(f"{HOSTILE}279 (25%)")
    for first in ("wide", HOSTILE):
        page.get_by_role("button", name="maximum").click()
        expect(page.locator("tbody td").first).to_have_text(first)


def test_topics_can_be_compared_picked_and_searched(report):
    page, result = report(
        "lda", TEXTS | {"desk": [HOSTILE, "b"] * 30}, topics=[2, 3], iterations=30, by="desk"
    )
    page.locator("#groups select").select_option(index=1)
    expect(page.locator("#groups .bars")).to_contain_text(re.compile(f"{HOSTILE}.*% of 30"))
    expect(page.locator("#comparison tbody tr")).to_have_count(2)
    kept = page.locator("#comparison [aria-current] td").first
    expect(kept).to_have_text(f"{result['topic_count']} (kept)")
    expect(page.locator("#curves polyline")).to_have_count(1)
    page.locator("#topics tbody tr").nth(1).click()
    expect(page.locator(".detail h3").first).to_contain_text("Topic 1")
    expect(page.locator(".detail h3").first).to_be_in_viewport()
    page.get_by_role("button", name="Back to the topics").press("Enter")
    for key in ("ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".detail h3").first).to_contain_text("Topic 0")
    expect(page.locator(".detail")).to_contain_text(HOSTILE)
    expect(page.locator("#comparison")).to_contain_text("was kept, as it has the highest NPMI")
    page.get_by_role("searchbox").fill("Zin")
    expect(page.get_by_role("status")).to_contain_text("“zin” is not among")
    page.get_by_role("button", name="zinc").press("Enter")
    topic = result["topic_word"].toarray()[:, result["vocabulary"].index("zinc")].argmax()
    expect(page.get_by_role("status")).to_contain_text(f"“zinc” is mostly in topic {topic}")


def test_sgd_shows_both_errors_and_the_coefficients(report):
    page, _ = report("linear", TABLE, test=TABLE, epochs=5)
    expect(page.locator("#curves figure").first.locator("polyline")).to_have_count(2)
    expect(page.locator("#bars")).to_contain_text(HOSTILE)


def test_the_flight_plays_and_names_the_bird_under_the_pointer(report):
    days = ["2023-12-24", "2024-01-31", "2024-03-01"] * 20
    page, result = report("flock", TEXTS | {"day": days}, generations=40, by="day")
    expect(page.locator("#groups svg")).to_contain_text("2024-01")
    page.get_by_text("The shares as a table").press("Enter")
    expect(page.locator("#groups tbody tr")).to_have_count(3)
    documents, canvas = result["documents"], page.locator("canvas")
    scale = canvas.bounding_box()["width"] / result.metrics["sky"]
    bird = (
        np.abs(np.stack([documents["x"], documents["y"]]) - result.metrics["sky"] / 2)
        .max(0)
        .argmin()
    )
    canvas.hover(position={axis: float(documents[axis][bird] * scale) for axis in "xy"})
    expect(page.locator(".chosen")).to_contain_text(f"{documents['id'][bird]}, in cluster")
    canvas.press("ArrowRight")
    expect(page.locator(".chosen")).to_contain_text(TEXTS["text"][(bird + 1) % 60])
    canvas.press("Escape")
    canvas.click(position={axis: float(documents[axis][bird] * scale) for axis in "xy"})
    other = int(np.flatnonzero(documents["cluster"] != documents["cluster"][bird])[0])
    canvas.hover(position={axis: float(documents[axis][other] * scale) for axis in "xy"})
    expect(page.locator(".chosen")).to_contain_text(f"{documents['id'][bird]}, in cluster")
    expect(page.locator("#flight table")).to_contain_text("zinc")
    last = canvas.screenshot()
    page.get_by_role("slider").fill("0")
    assert canvas.screenshot() != last
    page.get_by_role("button", name="Play").click()
    expect(page.locator("output")).not_to_have_text("generation 0")


def test_a_stemmed_model_is_searched_in_the_readers_order(report, tmp_path):
    texts = [f"{text} economies {'economy' * (n % 2)}" for n, text in enumerate(TEXTS["text"])]
    (path := tmp_path / "news.txt").write_text("\n".join(texts))
    page, result = report(
        "lda",
        path,
        topics=8,
        iterations=30,
        stem="english",
        max_share=1,
        alpha=5,
        fixed_priors=True,
    )
    expect(page.locator("h1")).to_have_text("Topics: news.txt")
    expect(page.locator("#facts pre")).to_contain_text(f"harpist lda {path} --topics 8")
    expect(page.locator("#curves")).to_contain_text("the warm-up ends")
    expect(page.locator(".detail")).to_contain_text(texts[result["top_documents"]["id"][0]])
    page.get_by_role("button", name="topic", exact=True).press("Enter")
    having = np.flatnonzero(
        result["topic_word"].toarray()[:, result["vocabulary"].index("economi")]
    )
    for word in ("economies", "Economy"):
        page.get_by_role("searchbox").fill(word)
        expect(page.locator("#topics td:first-child")).to_have_text([str(n) for n in having[::-1]])
    page.get_by_role("searchbox").fill("zincky")  # It only begins like a stem.
    expect(page.get_by_role("status")).to_contain_text("“zincky” is not among the model's words")
    assert "excerpts" not in harpist.run("lda", path, iterations=1, excerpts=False, in_process=True)


def test_a_table_gets_histograms_correlations_and_a_hint_at_a_stand_in(report):
    level = RANDOM.uniform(1e9, 2e9, 30_000)
    twin = np.where(level < 1.1e9, -200, -level + 3e9)
    page, _ = report("moments", {"level": level, "twin": twin})
    expect(page.locator("#histograms")).to_contain_text("from a random sample of")
    expect(page.locator("#conclusion code")).to_have_text("--missing=-200")
    expect(page.locator("#histograms")).to_contain_text("below, down to -200")
    shown = page.locator("#heatmap tbody td").nth(1).inner_text().removeprefix("≈\xa0")
    assert float(shown) == pytest.approx(np.corrcoef(level, twin)[0, 1], abs=0.05)


def test_a_classifier_shows_its_classes_and_its_predictions(report):
    table = {"x": RANDOM.normal(np.arange(60) % 2 * 9), "y": ["ham", HOSTILE] * 30}
    page, result = report("linear", table, test=table)
    expect(page.locator("#heatmap tbody tr").first).to_have_text(f"{HOSTILE}300")
    expect(page.locator("#charts figcaption")).to_have_text(["Shares, by threshold", "Calibration"])
    expect(page.locator("#bars")).to_contain_text("speaks for the class ham")
    expect(page.locator("#figures")).to_contain_text("their right class, on the test data")
    expect(page.locator("#facts")).to_contain_text("input (test)")
    predictions = harpist.run("predict", result, table, in_process=True)
    report_command(predictions.path)
    page.goto(f"file://{predictions.path}/report.html")
    expect(page.locator("#table tbody tr").nth(1)).to_contain_text(HOSTILE)


def test_kmeans_draws_its_clusters(report):
    page, _ = report("kmeans", TABLE, clusters=3)
    expect(page.locator("#scatter circle")).to_have_count(36)


def test_on_a_phone_rows_keep_their_names_and_a_long_one_leaves_room_for_the_map(report):
    table = {f"{'long' * 20}{n}": RANDOM.normal(size=9) for n in range(45)}
    page, _ = report("covariance", table)
    expect(page.locator("#heatmap")).to_contain_text("5 of the 45 columns are left out")
    for section in map(page.locator, ("#heatmap", "#table")):
        box, name = section.locator(".scroll"), section.locator("tbody tr > *").first
        expect(section.locator(".beyond")).to_contain_text("more rows below")
        box.evaluate("box => box.scrollTo(1e6, 0)")
        assert name.bounding_box()["x"] == pytest.approx(box.bounding_box()["x"], abs=1)
        assert name.bounding_box()["width"] < box.bounding_box()["width"] / 2
        assert section.locator("thead").bounding_box()["height"] < box.bounding_box()["height"] / 3
        box.evaluate("box => box.scrollTo(1e6, 1e6)")
        expect(section.locator(".beyond")).to_be_empty()


def test_options_years_and_quantiles_are_spelled_as_people_do_and_the_command_repeats(
    report, tmp_path
):
    (path := tmp_path / "sales.csv").write_text("year,zip,sum\n2007,90210,1\n2008,90210,4\n")
    page, result = report("moments", path, by=["year", "zip"], quantiles=[0.5])
    expect(page.locator("#table tbody tr").first).to_contain_text("200790210sum")
    expect(page.locator("#table th").last).to_have_text("median")
    facts = page.locator("#facts dl").inner_text()
    assert "year, zip" in facts and "sales.csv" in facts and str(tmp_path) not in facts
    command(*shlex.split(page.locator("#facts pre").inner_text())[1:])
    assert harpist.load(f"{result.path}-again")["moments"]["mean"].tolist() == [1, 4]


def test_a_plugins_script_may_use_any_names(browser, tmp_path):
    (script := tmp_path / "own.js").write_text(
        'const percent = "mine"; SECTIONS.own = () => make("p", {}, percent); // No last newline.'
    )

    @harpist.plugin(report=lambda _: [Section("own", "Own", {}, script)])
    def scripted(job: Job):
        return {"answer": 42}

    page = browser.new_page()
    page.set_content(harpist.run(scripted, in_process=True).report_page())
    expect(page.locator("#own p")).to_have_text("mine")


def own(job: Job):
    for step in job.steps(3000):
        job.report(**{HOSTILE: np.nan if step == 5 else 1 / (step + 1)})


def test_any_plugin_gets_curves_in_a_notebook_too_and_overwrite_still_works(report):
    page, result = report(own)
    expect(page.locator("#curves")).to_contain_text(f"{HOSTILE}: ends at 0.000333")
    notebook = page.context.new_page()
    notebook.set_content(result._repr_html_())
    expect(notebook.frame_locator("iframe").locator("polyline")).to_have_count(1)
    assert command("report", result.path).stdout == f"{result.path}/report.html\n"
    said = command("moments", "sample:table", "-o", result.path, "--overwrite").stderr
    assert f"harpist report {result.path}" in said and not os.path.exists(
        f"{result.path}/report.html"
    )


def test_a_page_stays_small_however_large_the_result(tmp_path):
    wide = harpist.run("moments", np.ones((2, 40_000)), in_process=True)
    report_command(wide.path, str(tmp_path / "page"))
    page = (tmp_path / "page").read_text()
    [table] = [
        s
        for s in json.loads(page.split('id="data">')[1].split("</script>")[0])
        if s["kind"] == "ranges"
    ]
    assert len(page) < 1e6 and "5,000 of 40,000" in table["title"]
