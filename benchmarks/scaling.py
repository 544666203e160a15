"""Checks the cost model of docs/scaling.md against measured steps, and prints what it predicts."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import corpora
import flight
import numpy as np
import ratings
from harness import begin, duration, generated, header, row, sized

import harpist
from harpist import Job

NODE_WORKERS, LINK_BYTES, LINK_SECONDS = 16, 1.25e9, 30e-6  # Assumed for the predictions.
COPY_BYTES = 5e9  # A second, between the workers of one node. This is assumed too.


class Model(NamedTuple):
    """The cost of one step, from the input's size n and the number of workers p."""

    run: Callable[..., harpist.Result]  # From a number of steps and options.
    steps: int  # So many are measured.
    size: float  # Of the measured input.
    large: float  # The size of the predicted input.
    sent: Callable[[float, int], float]  # By the busiest worker.
    rounds: Callable[[int], float]  # Of messages, one after another.
    tiny: Callable[..., harpist.Result] | None = None  # If it rotates, `run` on next to no data.


def models() -> dict[str, Model]:
    """Return each algorithm's model, by its name in the table."""

    def runner(plugin: str, path: Any, steps: str, **fixed: Any) -> Callable[..., harpist.Result]:
        return lambda count, **options: harpist.run(
            plugin, path, **{steps: count}, **fixed, **options, quiet=True
        )

    text = corpora.counts("5M generated tokens")
    sizes = harpist.run("corpus", text, quiet=True).metrics
    rows = generated(
        "rows.npy",
        lambda path: np.save(
            path, np.random.default_rng(0).random((sized(500_000, 5000), 65), np.float32)
        ),
    )
    return {
        "LDA, K = 96": Model(
            runner("lda", text, "iterations", topics=96, sampler="dense", fixed_priors=True),
            30,
            sizes["tokens"],
            1e10,
            lambda n, p: (2 if n == sizes["tokens"] else 4) * 96 * sizes["words"],
            lambda p: 2 * p,
            runner(
                "lda",
                {"text": ["apple pear plum fig"] * 4},
                "iterations",
                topics=1,
                fixed_priors=True,
            ),
        ),
        "`mf`, rank 32": Model(
            runner("mf", ratings.as_array(), "epochs", rank=32),
            40,
            1e7,
            1e10,
            lambda n, p: 10_000 * (4 * 32 + 16),
            lambda p: 2 * p,
            runner(
                "mf",
                ratings.draw(*sized((200, 20, 20), (20_000, 2000, 2000)), 0),
                "epochs",
                rank=32,
            ),
        ),
        "`linear`, 64 features": Model(
            runner("linear", rows, "epochs", target="65"),
            100,
            5e5,
            1e10,
            lambda n, p: 8 * 65,
            lambda p: 2 * math.log2(p),
        ),
        "Flocking, 48 dimensions": Model(
            runner("flock", flight.documents(20_000), "generations"),
            200,
            2e4,
            1e8,
            lambda n, p: 12 * n**0.5 * (24 + 4 * 48),
            lambda p: 2 * math.log2(p),
        ),
    }


def step(model: Model, workers: int) -> tuple[float, float]:
    """Return a step's seconds and the busiest worker's bytes, from a short run and a long one."""

    def totals(count: int) -> np.ndarray:
        profile = model.run(count, workers=workers).profile
        return np.array(
            [profile[0]["compute"] + profile[0]["communicate"], max(w["bytes"] for w in profile)]
        )

    steps = sized(model.steps, 3)
    short = totals(2)
    seconds, sent = (totals(2 + steps) - short) / steps
    return seconds, sent


def hop(job: Job) -> dict[str, float]:
    """Time one round of messages. A rotation on two workers has four."""
    table = harpist.Table.from_rows([2 * job.rank, 2 * job.rank + 1], np.zeros((2, 1)))
    start, rotations = time.perf_counter(), sized(500, 5)
    for _ in range(rotations):
        all(job.rotation(table))
    return job.broadcast({"seconds": (time.perf_counter() - start) / (4 * rotations)})


def round_seconds(model: Model, plain: float) -> float:
    """What a round costs. In a rotation that includes the algorithm's own code for each slice."""
    if model.tiny is None:
        return plain
    tiny = model._replace(run=model.tiny, steps=3000)
    return (step(tiny, 2)[0] - step(tiny, 1)[0]) / 3  # Two workers take four slices, and one one.


def predicted(model: Model, work: float, size: float, workers: int, each: float) -> float:
    """The seconds of a step whose computing takes `work`, if a round takes `each`."""
    sent, rounds, nodes = model.sent(size, workers), model.rounds(workers), workers // NODE_WORKERS
    if model.tiny is None:
        return work + rounds * each + (sent / LINK_BYTES + rounds * LINK_SECONDS) * bool(nodes)
    crossing = (sent / LINK_BYTES + 2 * nodes * LINK_SECONDS) * bool(nodes)
    return max(work + rounds * each + sent / COPY_BYTES, crossing)


if __name__ == "__main__":
    begin("numba", columns=("Work", "Measured", "Cost model", "Ratio"))
    overhead = harpist.run(f"{__file__}:hop", workers=2, quiet=True)["seconds"]
    predictions = []
    row("One round of messages", f"{1e6 * overhead:.0f} µs")
    for name, model in models().items():
        model.run(1, workers=2)  # Compile the kernels.
        (alone, _), (seconds, two), (_, four) = (step(model, workers) for workers in (1, 2, 4))
        each = round_seconds(model, overhead)
        if model.tiny:
            row(f"{name}: a round with its own code", f"{1e6 * each:.0f} µs")
        expected = predicted(model, alone / 2, model.size, 2, each)
        row(
            f"{name}: a step on 2 workers",
            duration(seconds),
            duration(expected),
            f"{seconds / expected:.2f}x",
        )
        for workers, sent in ((2, two), (4, four)):
            expected = model.sent(model.size, workers)
            row(
                f"{name}: bytes a step, {workers} workers",
                f"{sent:,.0f}",
                f"{expected:,.0f}",
                f"{sent / expected:.2f}x",
            )
        cells = []
        for workers in (NODE_WORKERS * nodes for nodes in (16, 64, 256)):
            work = alone * model.large / model.size / workers
            total = predicted(model, work, model.large, workers, each)
            cells.append(f"{duration(total)} ({work / total:.0%})")
        predictions.append([f"{name}, n = {model.large:.0e}", *cells])
    print()
    header("Predicted step (efficiency)", "16 nodes", "64 nodes", "256 nodes")
    for cells in predictions:
        row(*cells)
