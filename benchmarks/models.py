"""One text's topics against tomotopy, one user's list against implicit, and the service."""

import http.client
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import corpora
import numpy as np
import pandas
import ratings
from harness import HARPIST, generated, medians, row, run, run_parts, sized

import harpist

CALLS, CLIENTS, REQUESTS = sized(500, 5), 16, sized(20_000, 160)
ROUNDS = sized(4, 2)  # Of the worst requests.


def race(work: str, ours: Callable, peer: str, theirs: Callable, inputs: list) -> None:
    """Print the mean time of one call on each side."""
    loops = (lambda f=f: [f(each) for each in inputs] for f in (ours, theirs))
    mine, other = (1e6 * seconds / len(inputs) for seconds in medians(*loops, runs=3))
    row(work, f"{mine:,.0f} µs", f"{peer} {other:,.0f} µs", f"{other / mine:.2f}x as fast")


def clicks_model() -> Path:
    """Return a result of `als` on MovieLens 10M."""
    train = ratings.movielens("train", as_clicks=True)
    return generated("clicks-model", lambda path: run(HARPIST, "als", train, "-o", path))


def topics() -> None:
    """We start from raw text. The peer is handed the words that our cleaning keeps."""
    import tomotopy

    for name, count in (("bbc", 20), ("bbc", 100), ("agnews", 20)):
        texts = pandas.read_csv(corpora.texts(f"{name}.csv.gz"))["text"].tolist()
        train, new = texts[CALLS:][: sized(None, 200)], texts[:CALLS]
        result = harpist.run("lda", {"text": train}, topics=count, iterations=100, quiet=True)
        corpus, peer = harpist.Corpus.pipeline_of(result), tomotopy.LDAModel(k=count, seed=0)
        vocabulary = np.array(corpus.vocabulary, object)
        words = [
            vocabulary[np.repeat((c := corpus.counts_of([t])).indices, c.data)].tolist()
            for t in new + train
        ]
        for document in filter(None, words[len(new) :]):
            peer.add_doc(document)
        peer.train(100, workers=1)
        race(
            f"One text of {name}, {count} topics",
            lambda pair, model=result.model: model.transform([pair[0]]),
            "tomotopy's `infer`",
            lambda pair, peer=peer: peer.infer(peer.make_doc(pair[1]), workers=1),
            [pair for pair in zip(new, words, strict=False) if pair[1]],
        )


def lists() -> None:
    """Both sides have the same factors, and leave out what the user has clicked."""
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")
    result, peer = harpist.load(clicks_model()), AlternatingLeastSquares(num_threads=1)
    peer.user_factors, peer.item_factors = result["user_factors"], result["item_factors"]
    clicks, ids = csr_matrix(result["rated"], dtype=np.float32), result["users"]["id"]
    race(
        "One user's top 10, MovieLens 10M",
        lambda user: result.model.recommend([ids[user]]),
        "implicit's `recommend`",
        lambda user: peer.recommend(user, clicks[user]),
        np.random.default_rng(0).integers(len(ids), size=4 * CALLS).tolist(),
    )
    code = "import harpist, sys; harpist.load(sys.argv[1]).model.recommend('1')"
    [seconds] = medians(partial(run, sys.executable, "-c", code, clicks_model()))
    row("Starting Python, loading that model, and one list", f"{seconds:.2f} s")


def service() -> None:
    """The clients, the server and the job that replaces the model all share the two cores."""
    train = corpora.texts("agnews.csv.gz")
    texts = pandas.read_csv(train)["text"].tolist()
    with tempfile.TemporaryDirectory() as folder:
        fit = partial(
            run,
            HARPIST,
            "lda",
            train,
            "-n",
            1,
            "--iterations",
            50,
            "-o",
            folder,
            "--overwrite",
            "--topics",
        )
        fit(20)
        with _serving(folder) as (pid, port), ThreadPoolExecutor(CLIENTS + 1) as pool:
            send = partial(_requests, port, texts)
            list(pool.map(send, [range(20)] * CLIENTS))
            before, swap, start = _memory(pid), pool.submit(fit, 21), time.perf_counter()
            replies = np.vstack(list(pool.map(send, np.array_split(range(REQUESTS), CLIENTS))))
            rate = REQUESTS / (time.perf_counter() - start)
            swap.result()
            after = _memory(pid)
            list(pool.map(send, np.array_split(range(REQUESTS), CLIENTS)))
            last = _memory(pid)
    median, tail = np.percentile(1000 * replies[:, 0], [50, 99])
    old, new = ((replies[:, 1] == topics).sum() for topics in (20, 21))
    row(
        "Service, 16 clients, a text each",
        f"median {median:.1f} ms, 99th percentile {tail:.1f} ms",
        "",
        f"{rate:,.0f} a second",
    )
    row(
        "Its replies",
        f"{old:,} by the old model, {new:,} by the new",
        "",
        f"{REQUESTS - old - new} failed",
    )
    row(
        "Its memory",
        f"{after:.0f} MB after those, {last:.0f} MB after as many again",
        f"before {before:.0f} MB",
    )


def worst() -> None:
    """The costliest requests that the limits allow, all sent at once, and then again."""
    random, rows, room = np.random.default_rng(0), sized(10_000, 100), sized(8_300_000, 10_000)
    customer = {"plan": "basic", "months": 3, "bill": 41.5, "calls": 4}

    def words(length: int) -> str:
        letters = random.integers(ord("a"), ord("z") + 1, room, np.uint8)
        letters[length :: length + 1] = ord(" ")
        return letters.tobytes().decode()

    def of_tables() -> list[tuple[str, dict]]:
        return [
            ("apply", {"rows": [customer | {f"stray {n}": 1} for n in range(rows)]}),
            ("apply", {"rows": [customer | dict.fromkeys(range(5 * rows), 0)]}),
            (
                "apply",
                {"rows": [customer | {"plan": words(room)[: room // 2]}] + [{}] * (rows - 1)},
            ),
            ("apply", {"rows": [[0.5] * (room // 5)]}),
        ]

    def of_texts() -> list[tuple[str, dict]]:
        return [
            ("apply", {"rows": [words(6)]}),
            ("apply", {"rows": [words(room)]}),
            ("transform", {"texts": ["oil prices " * (room // rows // 12)] * rows}),
        ]

    def of_clicks() -> list[tuple[str, dict]]:
        return [
            ("recommend", {"users": [*range(rows)], "top": 20}),
            ("recommend", {"users": [words(room)], "top": 1000}),
        ]

    for plugin, data, requests in (
        ("linear", "sample:labelled", of_tables),
        ("lda", "sample:text", of_texts),
        ("als", "sample:ratings", of_clicks),
    ):
        model = generated(f"served-{plugin}", partial(run, HARPIST, plugin, data, "-o"))
        with _serving(model) as (pid, port), ThreadPoolExecutor(CLIENTS) as pool:
            before, peaks, start = _memory(pid), [], time.perf_counter()
            for _ in range(ROUNDS):
                statuses = list(pool.map(partial(_posted, port), requests() * 2))
                assert max(statuses) < 500, statuses
                peaks.append(_memory(pid, "VmHWM"))
            each = (time.perf_counter() - start) / (ROUNDS * len(statuses))
        row(
            f"Its peak memory under the worst requests, `{plugin}`",
            f"{peaks[ROUNDS // 2 - 1]:.0f} MB, and {peaks[-1]:.0f} MB after as many again",
            f"before {before:.0f} MB",
            f"{each:.1f} s each",
        )


def scoring() -> None:
    """Four workers score 2,000 pairs. A page that they share counts once."""
    users, random = sized(1_800_000, 2000), np.random.default_rng(0)

    def pairs(count: int) -> pandas.DataFrame:
        columns = {
            "user": random.permutation(users),
            "item": random.integers(users // 18, size=users),
        }
        return pandas.DataFrame(columns | {"rating": random.integers(1, 6, users)})[:count]

    def train(path: Path) -> None:
        harpist.run("mf", pairs(users), epochs=1, keep_state=False, quiet=True, output=path)

    model = generated("large-model", train)
    asked = generated("pairs.csv", lambda path: pairs(2000).to_csv(path, index=False))
    size = sum(path.stat().st_size for path in model.glob("*_factors.npy")) / 1e6
    command = [HARPIST, "predict", model, asked, "-q", "-n", "4"]
    run(*command)
    peak = 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as job:
        while job.poll() is None:
            peak = max(peak, _proportional(job.pid))
            time.sleep(0.02)
    row(
        "Memory of four workers that score 2,000 pairs",
        f"{peak:,.0f} MB",
        f"the factors {size:.0f} MB",
        f"{peak / size:.1f}x",
    )


def _proportional(pid: int) -> float:
    """The memory of a process and all below it in MB, with shared pages divided among them."""
    try:
        words = Path(f"/proc/{pid}/smaps_rollup").read_text().split()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0  # It just ended.
    own = int(words[words.index("Pss:") + 1]) * 1024 / 1e6 if words else 0
    return own + sum(map(_proportional, map(int, children)))


def _requests(port: int, texts: list[str], numbers: range) -> list[tuple[float, int]]:
    """Send texts over one connection. Return each reply's seconds, and its topics or 0."""
    connection, replies = http.client.HTTPConnection("127.0.0.1", port, timeout=60), []
    for number in numbers:
        start = time.perf_counter()
        connection.request(
            "POST", "/transform", json.dumps({"texts": [texts[number % len(texts)]]}).encode()
        )
        reply = json.load(connection.getresponse())
        replies.append((time.perf_counter() - start, len(reply.get("result", [[]])[0])))
    connection.close()
    return replies


@contextmanager
def _serving(model: object) -> Iterator[tuple[int, int]]:
    """Serve a model, and yield the process's id and its port."""
    command = [HARPIST, "serve", model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.pid, int(server.stdout.readline().split(":")[-1].strip("/\n"))
        finally:
            server.terminate()


def _posted(port: int, request: tuple[str, dict]) -> int:
    """Call a method with some arguments, read the reply, and return its status."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST", f"/{request[0]}", json.dumps(request[1]).encode())
        (reply := connection.getresponse()).read()
        return reply.status


def _memory(pid: int, kind: str = "VmRSS") -> float:
    """A process's resident memory in MB, or with `VmHWM` the most that it has had."""
    words = Path(f"/proc/{pid}/status").read_text().split()
    return int(words[words.index(f"{kind}:") + 1]) * 1024 / 1e6


if __name__ == "__main__":
    run_parts(
        [topics, lists, service, worst, scoring], [], "tomotopy", "implicit", "starlette", "uvicorn"
    )
