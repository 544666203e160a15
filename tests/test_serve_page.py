"""The service's page, in Chromium."""

import json
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect
from served import HOSTILE, RELEASED, serving
from test_models import TABLE, TEXTS, X, Y, run

from harpist import load
from harpist.models.serve.live import LiveModel

pytestmark = pytest.mark.slow

LONG = "a_long_name_" * 12
NASTY = {HOSTILE: X[:, 0], LONG: X[:, 1], "kind": [HOSTILE + label for label in Y]}


@pytest.fixture(scope="module")
def page(browser):
    return browser.new_page()


@contextmanager
def opened(page, model, width=390):
    """Open a model's page, which must raise nothing, make no markup of text and fit the screen."""
    page.set_viewport_size({"width": width, "height": 800})
    with serving(model) as url:
        page.goto(url)
        expect(page.locator("#method")).to_have_value("apply")
        yield
        assert not page.page_errors() and page.locator("b").count() == 0
        page.goto("about:blank")


def sent(page, status=200):
    """Go to the button by keyboard, press it, and return the text of the answer."""
    page.focus("#method")
    while page.evaluate("document.activeElement.id") != "send":
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_contain_text(f"Status {status}")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    expect(page.locator("#answer")).to_be_in_viewport()
    return page.inner_text("#answer")


@pytest.mark.parametrize(
    ("model", "width"),
    [
        ("lda_stems", 390),
        ("flock_texts", 1280),
        ("kmeans_typed", 390),
        ("pca_from0", 1280),
        ("linear_typed", 390),
        ("mf_films", 1280),
        ("als_films", 390),
        ("boost", 390),
        ("forest", 1280),
    ],
)
def test_every_method_of_every_plugin_answers_its_own_form(page, model, width):
    is_new = model in ("boost", "forest")
    result = run(model, NASTY, target="kind", trees=5) if is_new else load(RELEASED / model)
    with opened(page, result, width):
        assert len(page.inner_text("#purpose").partition("It has no score")[0]) > 20
        for _ in page.locator("#method option").all():
            assert (HOSTILE if is_new else "Answer") in sent(page)
            page.focus("#method")
            page.keyboard.press("ArrowDown")


def test_a_text_gets_its_topics_words_and_stays_when_the_method_changes(page):
    with opened(page, run("lda", TEXTS, topics=3, iterations=40)):
        page.get_by_label("Text").fill(text := f"zinc iron lead tins {HOSTILE}")
        assert "zinc" in sent(page)
        page.select_option("#method", "transform")
        assert page.inner_text("#answer") == ""
        assert json.loads(page.input_value("#json")) == {"texts": [text]}
        assert "zinc" in sent(page).split("%")[0]
        page.select_option("#method", "similar")
        assert json.loads(page.input_value("#json"))["texts"] == [text] and "score" in sent(page)


def test_the_form_and_the_json_follow_each_other_and_notes_and_errors_show(page):
    with opened(page, run("linear", NASTY, target="kind"), 1280):
        assert "baseline" in page.inner_text("#scores") and HOSTILE in page.inner_text("#purpose")
        page.get_by_label(LONG).fill("9000")
        assert json.loads(page.input_value("#json"))["rows"][0][LONG] == 9000
        assert f"{HOSTILE}v" in sent(page)
        expect(page.get_by_role("note")).to_contain_text("far outside")
        page.fill("#json", json.dumps({"rows": [{HOSTILE: HOSTILE, LONG: 2}]}))
        expect(page.locator("#fields input").first).to_have_value(HOSTILE)
        sent(page, 422)
        expect(page.get_by_role("alert")).to_contain_text(f"must hold numbers, not '{HOSTILE}'")
        rows = [{"id": 2**60 + n, HOSTILE: 1, LONG: 2} for n in range(3)]
        page.fill("#json", json.dumps({"rows": rows}))
        assert str(2**60 + 1) in sent(page)


def test_no_old_answer_stands_under_a_pending_request(page):
    with opened(page, load(RELEASED / "als_films")):
        page.get_by_label("user", exact=True).fill("someone")
        page.select_option("#method", "recommend")
        assert "someone" in sent(page)
        held = []
        page.route("**/recommend", lambda route: held.append(route))
        page.click("#send")
        expect(page.locator("#status")).to_have_text("Waiting…")
        assert page.inner_text("#answer") == "" and page.is_hidden("#raw")
        page.select_option("#method", "similar")
        page.unroute_all()
        assert "someone" not in sent(page)


def test_the_page_follows_a_replaced_model(page, tmp_path):
    options = {"output": tmp_path / "model", "overwrite": True}
    live = LiveModel(run("linear", TABLE, Y, **options).path, None)
    with opened(page, live):
        page.locator("#fields input").first.fill("7")
        sent(page)
        run("linear", {"a": X[:, 0], "fresh": X[:, 1]}, ["yes", "no"] * 60, **options)
        live.look()
        expect(page.locator("#purpose")).to_contain_text("no, yes")
        assert "replaced" in page.inner_text("#answer")
        [row] = json.loads(page.input_value("#json"))["rows"]
        assert [*row] == ["a", "fresh"] and row["a"] == 7
