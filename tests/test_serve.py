"""`harpist serve`, on the loopback address."""

import subprocess
import time
from contextlib import contextmanager

import numpy as np
import pytest
import requests
from playwright.sync_api import expect
from support import BIN, ROOT, refusal
from test_models import NEW, TABLE, TEXTS, X, Y, run

import harpist
from harpist.models.serve.server import warning_for

pytestmark = pytest.mark.slow

HOSTILE = "</pre><b>x"
CLICKS = {
    "user": [f"u{n % 9}" for n in range(60)],
    "item": [f"{HOSTILE}{n % 20}" for n in range(60)],
}
OWN = """
from pathlib import Path
import numpy as np
import harpist

class Model:
    def __init__(self, result):
        self.by = result["by"]
    def scaled(self, rows: np.ndarray, negate=False):
        return rows * self.by * (-1 if negate else 1)
    def save(self, to: Path):
        to.write_text("")
    def _hidden(self):
        return 1

@harpist.plugin(model=Model)
def own(job: harpist.Job):
    return {"by": 2}
"""


@contextmanager
def serving(*words):
    command = [BIN / "harpist", "serve", *words, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            yield url
        finally:
            server.terminate()
        assert server.wait(30) == 0


def post(url, status=200, **body):
    reply = requests.post(url, timeout=30, **body)
    assert reply.status_code == status, reply.text
    return reply.json()["result" if status == 200 else "error"]


@pytest.fixture(scope="module")
def recommender():
    result = run("als", CLICKS, rank=4, epochs=3)
    with serving(result.path) as url:
        yield url, result.model


def test_a_recommender_answers_as_in_python(recommender):
    url, model = recommender
    assert (
        post(f"{url}recommend", json={"users": ["u1"], "top": 3})
        == model.recommend(["u1"], 3).records()
    )
    liked = {f"{HOSTILE}3": 2}
    assert (
        post(f"{url}recommend_for", json={"items": liked}) == model.recommend_for(liked).records()
    )
    paths = requests.get(f"{url}openapi.json", timeout=30).json()["paths"]
    assert set(paths) == {
        "/apply",
        "/recommend",
        "/recommend_for",
        "/similar",
        "/predict",
        "/health",
    }


@pytest.mark.parametrize(
    ("route", "body", "status", "words"),
    [
        ("recommend", b'{"users": [', 400, "the body: Invalid JSON"),
        ("recommend", b"[" * 100_000, 400, "the body: Invalid JSON"),
        ("recommend", b"[]", 422, "the body: "),
        ("recommend", b"{}", 422, "users: Field required"),
        ("recommend", b'{"users": null}', 422, "users: "),
        ("recommend", b'{"users": ["u1", []]}', 422, "users[1]: "),
        ("recommend", b'{"users": ["u1"], "top": "5"}', 422, "top: "),
        ("recommend", b'{"users": ["u1"], "top": 0}', 422, "top: top must be at least 1"),
        ("recommend", b'{"users": ["u1"], "top": 1001}', 422, "top: "),
        ("recommend", b'{"users": ["u1"], "tpo": 1}', 422, "tpo: Extra"),
        (
            "recommend",
            b'{"users": [%b1]}' % (b"1," * 10_000),
            422,
            "users: List should have at most",
        ),
        ("recommend", b'{"users": [%b1], "top": 999}' % (b"1," * 500), 422, "top: times the users"),
        ("recommend", b" " * (9 << 20), 413, "limit of 8 MB"),
        ("similar", b'{"items": ["none"]}', 422, "items: the model does not know"),
        ("scores", b"{}", 404, "POST /recommend"),
        ("__init__", b"{}", 404, "POST /recommend"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_its_field(recommender, route, body, status, words):
    assert words in post(recommender[0] + route, status, data=body)


@pytest.mark.parametrize("width", [390, 1280])
def test_the_page_works_by_keyboard(recommender, browser, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(recommender[0])
    expect(page.locator("select")).to_have_value("apply")
    for key in ("Tab", "ArrowDown", "ArrowDown", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("pre")).to_contain_text(HOSTILE)
    assert page.locator("b").count() == 0 and asked[-1].endswith("/recommend_for")
    assert all(url.startswith(recommender[0]) for url in asked)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_replaced_model_is_picked_up_and_a_worse_one_is_not(tmp_path):
    options, body = {"output": tmp_path / "model", "overwrite": True}, {"texts": NEW}
    first = run("lda", TEXTS, topics=2, iterations=20, **options).model.transform(NEW)
    with serving(options["output"]) as url:
        np.testing.assert_allclose(post(f"{url}transform", json=body), first)
        run("lda", TEXTS, topics=3, iterations=20, **options)
        deadline = time.monotonic() + 60
        while len(post(f"{url}transform", json=body)[0]) == 2:
            assert time.monotonic() < deadline
        run("moments", TABLE, **options)
        time.sleep(1.5)
        assert len(post(f"{url}transform", json=body)[0]) == 3
        assert "texts: " in post(f"{url}transform", 422, json={"texts": [["a"], ["b", "c"]]})


def test_a_classifier_takes_rows_in_three_forms():
    result = run("linear", TABLE, Y)
    with serving(result.path) as url:
        columns = {name: cells[:3].tolist() for name, cells in TABLE.items()}
        for rows in (X[:3].tolist(), columns, harpist.Frame(columns).records()):
            assert post(f"{url}predict", json={"rows": rows}) == post(f"{url}classes") == [*"uvw"]
        assert "column 'b' must hold numbers" in post(
            f"{url}predict", 422, json={"rows": [[1, "x", 3]]}
        )


def test_apply_answers_as_in_python_with_its_doubts_as_notes():
    result = run("linear", TABLE | {"kind": Y}, X @ [1, 2, 3])
    rows = [{"id": "p", "a": 1, "b": "2", "c": None, "KIND": kind} for kind in ("U", "other")]
    with pytest.warns(harpist.DataWarning) as doubts:
        expected = result.model.apply(rows, explain=1).records()
    with serving(result.path) as url:
        reply = requests.post(f"{url}apply", json={"rows": rows, "explain": 1}, timeout=30).json()
    assert reply["result"] == expected and len(doubts) == 2
    assert sorted(reply["notes"]) == sorted(str(doubt.message) for doubt in doubts)


def test_any_plugins_model_is_served_but_for_paths_and_private_names(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    result = run(plugin := f"{tmp_path}/own.py:own")
    with serving(result.path, "--plugin", plugin) as url:
        assert post(f"{url}scaled", json={"rows": [[1, 2]], "negate": True}) == [[-2, -4]]
        post(f"{url}save", 404, json={"to": str(tmp_path / "file")})
        post(f"{url}_hidden", 404)
        port = url.split(":")[-1].strip("/")
        assert "cannot listen" in refusal("serve", result.path, "--plugin", plugin, "--port", port)


def test_what_cannot_be_served_and_what_others_can_reach():
    assert "has no model" in refusal("serve", ROOT / "tests/formats/0.1.0/moments")
    assert "no login" in warning_for("0.0.0.0") and not warning_for("127.0.0.1")
