"""`harpist serve`, on the loopback address."""

import json
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import numpy as np
import pytest
import requests
from served import HOSTILE, RELEASED, serving
from support import BIN, ROOT, eventually, refusal
from test_models import NEW, TABLE, TEXTS, X, Y, run

import harpist
from harpist.models.serve.live import LiveModel
from harpist.models.serve.server import warning_for

pytestmark = pytest.mark.slow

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
    def room(self, rows: np.ndarray):
        return rows.nbytes
    def save(self, to: Path):
        to.write_text("")
    def _hidden(self):
        return 1

@harpist.plugin(model=Model)
def own(job: harpist.Job):
    return {"by": 2}
"""


@contextmanager
def served_by_command(*words):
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
    with serving(result) as url:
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
        ("recommend", b'{"users": ["%b"], "top": 99}' % (b"x" * 8_000_000), 422, "over 128 MB"),
        ("apply", b'{"rows": [[%b[]]]}' % (b"[]," * 250_000), 413, "250,000 lists and objects"),
        (
            "apply",
            json.dumps({"rows": [dict.fromkeys(range(60_000), 0)]}),
            422,
            "rows: they have over 50,000 different keys",
        ),
        ("recommend_for", json.dumps({"items": dict.fromkeys(range(20_000), 1)}), 422, "items: "),
        ("scores", b"{}", 404, "POST /recommend"),
        ("__init__", b"{}", 404, "POST /recommend"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_its_field(recommender, route, body, status, words):
    assert words in post(recommender[0] + route, status, data=body)


def test_a_score_stands_beside_its_baselines():
    result = run(
        "als", CLICKS, rank=4, epochs=3, test={"user": ["u0", "u1"], "item": CLICKS["item"][2:4]}
    )
    with serving(result) as url:
        recall, *others = requests.get(f"{url}openapi.json", timeout=30).json()["x-model"]["scores"]
    assert recall["value"] == result.metrics[recall["name"]]
    assert recall["baselines"] == {"popular baseline": result.metrics["test_popular_recall"]}
    assert not any("popular" in score["name"] for score in others)


def test_brackets_in_a_text_are_no_lists(recommender):
    name = '[{\\"' * 150_000
    assert post(f"{recommender[0]}recommend", json={"users": [name], "top": 1})[0]["user"] == name


def test_a_long_reply_comes_whole(recommender):
    url, model = recommender
    users = [f"u{n % 9}" for n in range(5000)]
    found = post(f"{url}recommend", json={"users": users, "top": 3})
    assert len(found) == 15_000 and found == model.recommend(users, 3).records()


def test_a_wide_model_takes_fewer_rows_at_a_time():
    wide = {f"c{n}": X[:, n % 3] + n for n in range(1000)}
    with serving(run("pca", wide, components=2)) as url:
        rows = [dict.fromkeys(wide, 1), *[{}] * 5000]
        assert "takes 5,000 at a time" in post(f"{url}transform", 422, json={"rows": rows})
        assert len(post(f"{url}transform", json={"rows": rows[:10]})) == 10


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:9", "Origin": "http://[::1]:9"}, 200),
        ({"Host": "Proxy.example", "Origin": "https://Proxy.example"}, 200),
        ({"Origin": "https://proxy.example:8443"}, 200),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "[broken"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
    ],
    ids=str,
)
def test_a_foreign_host_or_origin_is_refused(recommender, headers, status):
    found = post(f"{recommender[0]}recommend", status, json={"users": ["u1"]}, headers=headers)
    assert status == 200 or "--allow-host" in found


@contextmanager
def connected(url, sent):
    with socket.create_connection(("127.0.0.1", int(url.split(":")[-1].strip("/"))), 60) as client:
        with suppress(ConnectionError):
            client.sendall(sent)
        yield client


def received(client):
    """Read until the service ends the connection."""
    found = b""
    with suppress(ConnectionError):
        while piece := client.recv(1 << 20):
            found += piece
    return found


def posted(route, body, missing=0):
    return b"POST /%b HTTP/1.1\r\nContent-Length: %d\r\n\r\n%b" % (route, len(body) + missing, body)


def test_a_client_that_stalls_is_dropped_and_one_that_hangs_up_is_no_error(
    recommender, monkeypatch
):
    url, logged = recommender[0], []
    monkeypatch.setattr("logging.Logger.error", lambda *words, **_: logged.append(words))
    with connected(url, posted(b"recommend", b"{", missing=9)):
        pass
    with connected(url, b"GET / HTTP/1.1\r\nX: " + b"x" * (2 << 20) + b"\r\n\r\n") as client:
        assert received(client) == b""
    monkeypatch.setattr("harpist.models.serve.connections._LOOK_SECONDS", 0.005)
    for start in (b"", b"POST /recommend HT", posted(b"recommend", b"{", missing=9)):
        with connected(url, start) as client:
            assert received(client) == b""
    body = json.dumps({"users": ["x" * 2_000_000], "top": 20}).encode()
    with connected(url, posted(b"recommend", body)) as client:
        eventually(lambda: is_cut(client))
        assert len(received(client)) < 40_000_000
    assert not logged


def is_cut(client):
    """Whether the service has closed its end, which then answers a blank line with a reset."""
    try:
        client.send(b"\r\n")
    except ConnectionError:
        return True


def test_a_replaced_model_is_picked_up_while_requests_go_on(tmp_path):
    options, body = {"output": tmp_path / "model", "overwrite": True}, {"texts": NEW[:1]}

    def has_the_stored_checksum():
        stored = json.loads((tmp_path / "model/result.json").read_text())["crc32"]
        return requests.get(f"{url}health", timeout=30).json()["checksum"] == stored

    first = run("lda", TEXTS, topics=2, iterations=20, **options).model.transform(NEW[:1])
    with served_by_command(options["output"]) as url:
        np.testing.assert_allclose(post(f"{url}transform", json=body), first)
        assert has_the_stored_checksum()
        run("lda", TEXTS, topics=3, iterations=20, **options)
        eventually(lambda: len(post(f"{url}transform", json=body)[0]) == 3)
        assert has_the_stored_checksum()
        assert "texts: " in post(f"{url}transform", 422, json={"texts": [["a"], ["b", "c"]]})


@pytest.mark.parametrize("damaged", ["coefficients.csv", "result.json"])
def test_a_damaged_model_is_told_once_and_picked_up_when_repaired(tmp_path, monkeypatch, damaged):
    monkeypatch.setattr("harpist.models.serve.live._REST", 0)
    live = LiveModel(str(shutil.copytree(RELEASED / "linear_hinge", tmp_path / "model")), None)
    old, options = live.current, {"output": tmp_path / "model", "overwrite": True}
    run("moments", TABLE, **options)
    assert "has no model" in live.look()
    run("linear", TABLE, X[:, 0], **options)
    assert "lacks /classes" in live.look() and not live.look()
    run("linear", TABLE, Y, **options)  # It has `predict_proba` too, which is no harm.
    whole = (file := tmp_path / "model" / damaged).read_bytes()
    file.write_bytes(whole.replace(b"1", b"2"))
    said = live.look()
    assert damaged in said and str(tmp_path / "model") in said
    assert not live.look() and live.current is old
    file.write_bytes(whole)
    assert "Serving the new model" in live.look() and "predict_proba" in live.current.methods


def test_apply_names_every_class_and_each_row():
    result = run("linear", TABLE, Y)
    row = {"id": "first", **{name: cells[0] for name, cells in TABLE.items()}}
    with serving(result) as url:
        [found] = post(f"{url}apply", json={"rows": [row]})
        [short] = post(f"{url}apply", json={"rows": [row], "all_probabilities": False})
        assert "explain: " in post(f"{url}apply", 422, json={"rows": [row] * 1001, "explain": 1})
        about = requests.get(f"{url}openapi.json", timeout=30).json()
    assert (found["id"], found["prediction"]) == ("first", Y[0])
    assert [found[f"probability_{c}"] for c in "uvw"] == result.model.predict_proba([row])[
        0
    ].tolist()
    assert [short] == result.model.apply([row]).records()
    assert "u, v, w" in about["info"]["description"]


def test_a_classifier_takes_rows_in_three_forms():
    result = run("linear", TABLE, Y)
    with serving(result) as url:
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
    with serving(result) as url:
        reply = requests.post(f"{url}apply", json={"rows": rows, "explain": 1}, timeout=30).json()
    assert reply["result"] == expected and len(doubts) == 2
    assert sorted(reply["notes"]) == sorted(str(doubt.message) for doubt in doubts)


def test_any_plugins_model_is_served_but_for_paths_and_private_names(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    result = run(plugin := f"{tmp_path}/own.py:own")
    with served_by_command(result.path, "--plugin", plugin) as url:
        assert post(f"{url}room", json={"rows": ["x" * 10_000] + ["y"] * 999}) <= 8 * 1000
        assert "--allow-host" in post(f"{url}scaled", 403, headers={"Host": "other.example"})
        assert post(f"{url}scaled", json={"rows": [[1, 2]], "negate": True}) == [[-2, -4]]
        post(f"{url}save", 404, json={"to": str(tmp_path / "file")})
        post(f"{url}_hidden", 404)
        port = url.split(":")[-1].strip("/")
        assert "cannot listen" in refusal("serve", result.path, "--plugin", plugin, "--port", port)


def test_what_cannot_be_served_and_what_others_can_reach():
    assert "has no model" in refusal("serve", ROOT / "tests/formats/0.1.0/moments")
    with pytest.raises(harpist.UserError, match="/flock is of release"):
        LiveModel(str(ROOT / "tests/formats/0.1.0/flock"), None)
    assert "no login" in warning_for("0.0.0.0") and not warning_for("127.0.0.1")
