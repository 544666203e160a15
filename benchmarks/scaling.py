"""Measures the terms of the cost model in docs/scaling.md, checks it, and prints what it predicts.

A step on P workers of T threads takes the sum of these times:

- The work that threads share, over P T. It is measured on one thread, inside kernels and tasks.
- The serial share: a part over P, and a part that every worker pays in full. They are the rest of
  that step, measured on two sizes of input.
- T times a fixed time for each hand-out to the threads, measured on two, in a kernel and in Python.
- log2 P rounds of messages for each collective, measured on two workers, and the time on the link.
- In a rotation, a fixed time for each of 2 P hops, measured with next to no data.

A rotation takes the longer of the link's time and the rest. Two factors multiply its shared work.
Uneven groups: a round lasts as long as the heaviest group of words or items, dealt by the real
code, on its unluckiest thread. Small blocks: more threads cut the examples into smaller blocks,
which use the cache worse, so the kernel is timed on blocks of the predicted size. The merging of
copies of common words and items is left out.

The part `hosts` needs root. It runs the four algorithms on eight hosts in network namespaces, and
fails unless their hops, collectives and bytes are within 2% of the model's, and the bytes that the
interfaces count are within 15%.
"""

import json
import math
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import corpora
import numpy as np
import ratings
from harness import CORES, HARPIST, HERE, duration, header, row, run, run_parts, sized
from threads import points

import harpist
from harpist import Job, tasks
from harpist.algorithms.kmeans import lloyd
from harpist.algorithms.lda.sampling import dense
from harpist.algorithms.lda.sampling.layout import Slices
from harpist.algorithms.recommenders.mf import kernels, layout
from harpist.collective import collectives
from harpist.kernels import helper, kernel
from harpist.kernels.dealing import deal_by_weight
from harpist.kernels.threads import ThreadPool, spread
from harpist.learn.sharing.grid import Grid

# Assumed for the predictions: a node's cores, a link's bytes a second, and its latency.
NODE_CORES, LINK_BYTES, LINK_SECONDS = 16, 1.25e9, 30e-6
NODES = 16, 64, 256
HOSTS = 8


class Counts(NamedTuple):
    """What one worker does in a step, besides computing."""

    sent: float  # Bytes.
    collectives: float  # Each takes log2(workers) rounds of messages, and the end of a step is one.
    hops: int = 0  # Of a rotation.
    sums: int = 0  # Collectives inside a rotation, which go on beside its hops.
    in_kernels: int = 0  # Hand-outs to all threads.
    in_python: int = 0
    uneven: float = 1  # The work of the busiest thread of a round, over the mean.
    groups: int = 1  # Into which a thread's examples are cut.
    crossings: int = 1  # Of the link, by each byte. An allreduce scatters, and then gathers.


class Model(NamedTuple):
    """An algorithm on one input."""

    plugin: str
    paths: tuple[Any, Any]  # The input, and a smaller one with the same words, items or columns.
    options: dict[str, Any]
    step_option: str
    steps: int  # So many are measured.
    sizes: tuple[float, float]  # Of the two inputs, in tokens, ratings or rows.
    large: float  # The size of the predicted input.
    counts: Callable[[float, int, int], Counts]  # From a size, the workers and their threads.
    threaded: Callable[[Callable], list]  # Patches that wrap what runs on threads without the GIL.
    tiny: Any = None  # If it rotates, an input of next to nothing,
    cut: Any = None  # and a function that gives a patch for so many slices on one worker.

    def run(self, path: Any, steps: int, **options: Any) -> harpist.Result:
        """Train for so many steps."""
        given = self.options | {self.step_option: steps, "quiet": True, "threads": 1} | options
        return harpist.run(self.plugin, path, **given)


def rotating(examples: np.ndarray, size: float, workers: int, threads: int, row: int) -> Counts:
    """Count a lap, by dealing words or items as the algorithms do. A row has so many bytes."""
    examples = (examples * (size / examples.sum())).astype(np.int64)
    hops = 2 * workers if workers > 1 else 1
    ids = np.arange(len(examples))
    grid = Grid(examples, deal_by_weight(examples, hops), hops, ids, workers, threads)
    shares = np.where(grid.is_copied, examples / grid.threads, examples)
    heaviest = max(
        np.diff(np.append(0, shares[s.members].cumsum())[s.edges]).max() for s in grid.slices
    )
    # Every round is taken to last as long as the heaviest group of all, and its unluckiest thread.
    block = heaviest / (workers * grid.threads)
    longest = hops * grid.threads * (block + math.sqrt(2 * block * math.log(grid.threads)))
    return Counts(
        sent=row * sum(len(each.members) for each in grid.slices) * (workers > 1),
        collectives=0,
        hops=hops * (workers > 1),
        in_kernels=hops * grid.threads * (grid.threads > 1),
        uneven=longest * workers * threads / examples.sum(),
        groups=hops * grid.threads,
    )


def lda() -> Model:
    """LDA with its usual checks: every tenth sweep learns the priors and reports."""
    whole = harpist.run("corpus", path := corpora.counts("5M generated tokens"), quiet=True)[
        "counts"
    ]
    frequencies, part = whole.sum(axis=0), whole[: whole.shape[0] // 4]

    def counts(size: float, workers: int, threads: int) -> Counts:
        cell = 2 if frequencies.max() * size / frequencies.sum() < 2**16 else 4
        lap = rotating(frequencies, size, workers, threads, cell * 96)
        sums = -(-lap.hops // max(1, -(-lap.hops // 64)))
        return lap._replace(sent=lap.sent + 8 * 96 * sums, collectives=2.6, sums=sums, in_python=1)

    def cut(count: int) -> Any:
        homes = np.zeros(count, int)
        return patch.object(Slices, "even", lambda _, f: Slices(deal_by_weight(f, count), homes))

    return Model(
        "lda",
        (path, part),
        {"topics": 96, "sampler": "dense", "warm_up": 0},
        "iterations",
        20,
        (whole.sum(), part.sum()),
        1e10,
        counts,
        lambda timed: [patch.object(dense, "_visit", timed(dense._visit)), *_mapping(timed)],
        {"text": ["apple pear plum fig"] * 4},
        cut,
    )


def mf() -> Model:
    """Factorisation by SGD."""
    paths = ratings.as_array(), ratings.as_array(2_500_000)
    popularity = np.bincount(np.load(paths[0])[:, 1].astype(int))

    def threaded(timed: Callable) -> list:
        built = kernels.kernels_for(32, False)
        wrapped = built._replace(visit=timed(built.visit))
        return [
            patch("harpist.algorithms.recommenders.mf.training.kernels_for", lambda *_: wrapped)
        ]

    return Model(
        "mf",
        paths,
        {"rank": 32},
        "epochs",
        12,
        (popularity.sum(), popularity.sum() / 4),
        1e10,
        lambda *given: rotating(popularity, *given, 4 * 32 + 16)._replace(collectives=4),
        threaded,
        ratings.draw(*sized((200, 20, 20), (20_000, 2000, 2000)), 0),
        lambda count: patch.object(layout, "_slices_a_worker", lambda *_: count),
    )


def als() -> Model:
    """Alternating least squares. More clicks come from more users, of the same items."""
    whole = ratings.draw(4_000_000, 40_000, 10_000, 1)[:, :2].astype(int)
    pairs = np.unique(whole[:, 0] << 32 | whole[:, 1])
    users, items = np.bincount(pairs >> 32), np.bincount(pairs & 0xFFFFFFFF)
    parts = pairs, pairs[pairs >> 32 < len(users) // 4]

    def counts(size: float, workers: int, threads: int) -> Counts:
        growth, missed = size / len(pairs), 1 - 1 / workers  # The odds that a click is elsewhere.
        rows = growth * (1 - missed**users).sum() + (1 - missed ** (items * growth)).sum()
        return Counts(4 * 32 * rows * missed + 2 * 2 * 8 * 32**2, 7, in_python=12)

    return Model(
        "als",
        tuple({"user": part >> 32, "item": part & 0xFFFFFFFF} for part in parts),
        {"rank": 32, "l2": 10},
        "epochs",
        5,
        tuple(map(len, parts)),
        1e10,
        counts,
        _mapping,
    )


def kmeans() -> Model:
    """K-means with all centres on every worker."""
    rows = np.load(points(), mmap_mode="r")
    return Model(
        "kmeans",
        (points(), np.array(rows[: len(rows) // 4])),
        {"clusters": 100, "starts": 1},
        "iterations",
        10,
        (len(rows), len(rows) // 4),
        1e9,
        lambda *_: Counts(8 * 100 * 65, 3, in_python=2, crossings=2),
        lambda timed: [
            patch.object(lloyd, name, timed(getattr(lloyd, name)))
            for name in ("assign", "add_to", "tally")
        ],
    )


MODELS = {
    "LDA, K = 96": lda,
    "`mf`, rank 32": mf,
    "`als`, rank 32": als,
    "K-means, 100 x 64": kmeans,
}


def _mapping(timed: Callable) -> list:
    """Wrap the functions that hand out tasks from Python."""
    return [patch.object(module, "mapped", timed(tasks.mapped)) for module in (tasks, collectives)]


def split_step(model: Model, path: Any, steps: int, *patches: Any) -> np.ndarray:
    """Return a step's seconds on one thread: those that threads would share, and the others."""
    inside, marks, usual = 0.0, [], Job.steps

    def timed(function: Callable) -> Callable:
        def call(*arguments: Any) -> Any:
            nonlocal inside
            start, outcome = time.perf_counter(), function(*arguments)
            inside += time.perf_counter() - start
            return outcome

        return call

    def marked(*arguments: Any) -> Iterator[int]:
        for step in usual(*arguments):
            marks.append((inside, time.perf_counter() - inside))
            yield step

    with ExitStack() as stack:
        for each in [*model.threaded(timed), patch.object(Job, "steps", marked), *patches]:
            stack.enter_context(each)
        model.run(path, steps + 2, in_process=True)
    return np.diff(marks[1:], axis=0).mean(axis=0)  # The first step loads kernels.


def step_seconds(model: Model, path: Any, steps: int, **options: int) -> float:
    """Time a step of a real job, from its trace. The first step and the last are left out."""
    with tempfile.TemporaryDirectory() as folder:
        model.run(path, steps + 2, output=folder, trace=True, **options)
        events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
    spans = [e["dur"] for e in events if e.get("cat") == "step" and e["tid"] == 1]
    return float(np.mean(spans[1 : 1 + steps])) / 1e6


class Costs(NamedTuple):
    """The seconds that do not depend on the algorithm."""

    round: float  # Of messages.
    in_kernel: float  # Of a hand-out, for each thread.
    in_python: float


def fixed_costs(job: Job) -> dict[str, float]:
    """Time a round of messages between two workers, or hand-outs to the threads of one."""
    pool, cells, times = ThreadPool(job.threads), np.zeros((job.threads, 16)), sized(2000, 5)

    def seconds(action: Callable[[], object]) -> float:
        action()
        start = time.perf_counter()
        for _ in range(times):
            action()
        return (time.perf_counter() - start) / times

    if job.size > 1:
        return job.broadcast({"round": seconds(lambda: job.allreduce((1.0, np.zeros(100))))})
    # Tasks of about 50 µs, so that every thread gets one. What they take alone is subtracted.
    alone = seconds(lambda: _rounds(pool.team, 1, cells, 1))
    in_kernel = seconds(lambda: _rounds(pool.team, job.threads, cells, 1))
    in_python = seconds(lambda: pool.each(lambda n, _: _rounds(pool.team, 1, cells[n:], 1), cells))
    extras = {"in_kernel": in_kernel - alone, "in_python": in_python - alone}
    return {name: max(0, extra) / job.threads for name, extra in extras.items()}


@kernel
def _rounds(team: np.ndarray, count: int, cells: np.ndarray, rounds: int) -> None:
    """Hand out so many tasks."""
    for _ in range(rounds):
        spread(team, count, _busy, (cells,))


@helper
def _busy(task: int, cells: np.ndarray) -> None:
    """Compute for a while."""
    value = cells[task, 0]
    for _ in range(20_000):
        value = value * 0.999 + 1
    cells[task, 0] = value


class Terms(NamedTuple):
    """What was measured of one algorithm, in seconds."""

    shared: float  # For each example, the time that threads share,
    serial: float  # and that they do not.
    fixed: float  # Serial too, on every worker, whatever the number of examples.
    hop: float  # With the algorithm's own code for a slice.

    @staticmethod
    def of(model: Model) -> "Terms":
        """Measure them. The serial time of two inputs tells how it grows."""
        steps = sized(model.steps, 2)
        (shared, serial), (_, less) = (split_step(model, path, steps) for path in model.paths)
        slope = np.clip((serial - less) / np.subtract(*model.sizes), 0, serial / model.sizes[0])
        hop = 0.0
        if model.tiny is not None:  # Two workers take four slices, and one takes one.
            two, one = (step_seconds(model, model.tiny, sized(1000, 2), workers=n) for n in (2, 1))
            hop = (two - one) / 3
        return Terms(shared / model.sizes[0], slope, serial - slope * model.sizes[0], hop)


def slowing(model: Model, terms: Terms, block: float) -> float:
    """Measure how much longer the kernel takes on blocks of so many examples.

    The calls of the kernel from Python, which a real job makes only once a hop, are subtracted.
    """
    groups = sized(max(1, round(model.sizes[0] / block)), 4)
    cut, calls = (
        split_step(model, path, sized(3, 2), model.cut(groups))[0]
        for path in (model.paths[0], model.tiny)
    )
    return max(1, (cut - calls) / (terms.shared * model.sizes[0]))


def predicted(
    counts: Counts,
    terms: Terms,
    costs: Costs,
    size: float,
    workers: int,
    threads: int,
    is_far: bool,
) -> float:
    """Return the seconds of a step. Unless the workers `is_far` apart, links cost nothing."""
    latency, link = LINK_SECONDS * is_far, counts.crossings * counts.sent / LINK_BYTES * is_far
    computing = size / workers * (terms.shared * counts.uneven / threads + terms.serial)
    handing = counts.in_kernels * costs.in_kernel + counts.in_python * costs.in_python
    rounds = math.log2(workers) * counts.collectives * (costs.round + latency)
    rounds += math.log2(workers) * counts.sums * latency
    busy = computing + terms.fixed + handing * threads * (threads > 1) + counts.hops * terms.hop
    return rounds + (max(busy, link + counts.hops * latency) if counts.hops else busy + link)


def predictions() -> None:
    """Measure each model's terms, check it on two cores, and predict."""
    found = [
        harpist.run(
            f"{__file__}:fixed_costs", workers=CORES // threads, threads=threads, quiet=True
        )
        for threads in (1, CORES)
    ]
    costs = Costs(found[0]["round"], found[1]["in_kernel"], found[1]["in_python"])
    row("A round of messages", microseconds(costs.round))
    handing = f"{microseconds(costs.in_kernel)}; {microseconds(costs.in_python)}"
    row("A hand-out, for each thread: in a kernel; from Python", handing)
    table = []
    for name, make in MODELS.items():
        model = make()
        model.run(model.paths[1], 1, workers=1, threads=CORES)  # Compile the kernels.
        terms, size = Terms.of(model), model.sizes[0]
        serial = terms.serial * size + terms.fixed
        alone = terms.shared * size + serial
        share = f"{serial / alone:.1%}, of which {duration(terms.fixed)} does not grow"
        row(f"{name}: a step on one thread; its serial share", f"{duration(alone)}; {share}")
        for workers, threads in (CORES, 1), (1, CORES):
            counts = model.counts(size, workers, threads)
            expected = predicted(counts, terms, costs, size, workers, threads, False)
            seconds = step_seconds(
                model, model.paths[0], sized(model.steps, 2), workers=workers, threads=threads
            )
            work = f"{name}: a step on two {'workers' if workers > 1 else 'threads'}"
            row(
                work, duration(seconds), f"model {duration(expected)}", f"{seconds / expected:.2f}x"
            )
        cells, work = [], model.large * (terms.shared + terms.serial)
        for nodes in NODES:
            counts = model.counts(model.large, nodes, NODE_CORES)
            block = model.large / (nodes * NODE_CORES * counts.groups)
            cut = slowing(model, terms, block) if model.cut else 1
            if model.cut and nodes == NODES[1]:
                found = f"{microseconds(terms.hop)}; {counts.uneven:.2f}x; {cut:.2f}x"
                row(f"{name}: a hop; on {nodes} nodes, uneven groups; small blocks", found)
            slowed = terms._replace(shared=terms.shared * cut)
            total = predicted(counts, slowed, costs, model.large, nodes, NODE_CORES, True)
            cells.append(f"{duration(total)} ({work / (nodes * NODE_CORES * total):.0%})")
        table.append([f"{name}, n = {model.large:.0e}", *cells])
    print()
    header("Predicted step (efficiency)", *(f"{nodes} nodes" for nodes in NODES))
    for cells in table:
        row(*cells)


def microseconds(seconds: float) -> str:
    """Format a short time."""
    return f"{1e6 * seconds:.{0 if seconds > 1e-5 else 1}f} µs"


def hosts() -> None:
    """Count a step's calls and bytes on eight hosts, and fail unless the model has them right."""
    sys.path.append(str(HERE.parent / "tests"))
    from namespaces import linked_hosts

    is_right = True
    with tempfile.TemporaryDirectory() as folder, linked_hosts(Path(folder), HOSTS) as made:
        for name, make in MODELS.items():
            model = make()
            path = _as_file(model.paths[0], folder)
            short, long = (_counted(model, path, steps, made, folder) for steps in (10, 20))
            counts = model.counts(model.sizes[0], HOSTS, CORES)
            expected = {
                "hops": counts.hops,
                "collectives": counts.collectives + counts.sums,
                "bytes": counts.sent,
            }
            for what, count in zip(
                [*expected, "bytes on the wire"], (long - short) / 10, strict=True
            ):
                wanted = expected.get(what, counts.crossings * counts.sent)
                if wanted or count:
                    cells = f"{count:,.1f}", f"model {wanted:,.1f}", f"{count / wanted:.2f}x"
                    row(
                        f"{name}: a host's {what} in a step", *(c.removesuffix(".0") for c in cells)
                    )
                    is_right &= abs(count / wanted - 1) < (0.02 if what in expected else 0.15)
    if not is_right:
        sys.exit("The model's counts are wrong.")


def _as_file(data: Any, folder: str) -> Path:
    """Return an input's path, after saving it if it is a dict of columns."""
    if isinstance(data, Path):
        return data
    np.save(path := Path(folder, "pairs.npy"), np.column_stack([*data.values()]))
    return path


def _counted(model: Model, path: Path, steps: int, made: Any, folder: str) -> np.ndarray:
    """Run a job on the hosts. Return its hops, its collectives, and a host's bytes twice over."""
    from namespaces import sent

    options = model.options | {
        model.step_option: steps,
        "threads": CORES,
        "output": f"{folder}/out",
    }
    flags = [
        word for key, value in options.items() for word in (f"--{key.replace('_', '-')}", value)
    ]
    settings = [f"{k}={v}" for k, v in made.env.items() if k.startswith(("HYDRA", "UCX", "FI_"))]
    before = np.mean([*map(sent, made.names)])
    run(
        "env",
        *settings,
        *made.prefix,
        HARPIST,
        model.plugin,
        path,
        *flags,
        *made.flags,
        "--overwrite",
    )
    on_wire = np.mean([*map(sent, made.names)]) - before
    profile = harpist.load(f"{folder}/out").profile
    calls = {name: sums["calls"] for name, sums in profile[0]["collectives"].items()}
    # A lap counts as a call for its meeting, each hop and its end. The meeting is a collective,
    # for which LDA's last call of `running_sum` stands in, as that starts no sum.
    hops = calls.pop("rotation", 0)
    laps = hops / (2 * HOSTS + 2)
    others = sum(calls.values()) + laps * ("running_sum" not in calls)
    return np.array([hops - 2 * laps, others, np.mean([w["bytes"] for w in profile]), on_wire])


if __name__ == "__main__":
    run_parts([predictions], [hosts], "numba")
