"""What checks and checkpoints cost, what rotation hides, and what nomad gains.

The part `link` needs root.
"""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import corpora
import numpy as np
from harness import CORES, HARPIST, HERE, duration, row, run, run_parts, sized

import harpist
from harpist import Corpus, Job, Partition

FIXED = {"fixed_priors": True, "alpha": 0.1, "quiet": True}
SWEEPS = sized(200, 5)


def overhead() -> None:
    """Count the cost of checks from one run's trace, as two runs would differ by more in noise."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"topics": 100, "iterations": SWEEPS, "workers": CORES, "trace": True}
        result = harpist.run(
            "lda", corpora.counts("20 newsgroups"), output=folder, **options, **FIXED
        )
        events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event.get("tid") == 1 and event["ph"] == "X"]
    saving = next(span["dur"] for span in spans if span["name"] == "write") / 1e6
    calls = sum(
        sums["calls"]
        for name, sums in result.profile[0]["collectives"].items()
        if name != "running_sum"
    )
    each = harpist.run(f"{__file__}:check_costs", workers=CORES, quiet=True).metrics
    total = result.timings["total"] - result.timings["compile"]
    cost = saving + calls * each["meeting"] + total / 0.5 * each["beat"]
    work = "Checks, heartbeats and saving the last state; 20 newsgroups, K = 100"
    row(work, duration(cost), f"the whole run {duration(total)}", f"{cost / total:.1%}")


def check_costs(job: Job) -> dict[str, float]:
    """Time one check that the workers are in the same call and, generously, one heartbeat."""
    import faulthandler
    import pickle
    import traceback

    start, meetings = time.perf_counter(), sized(2000, 20)
    for _ in range(meetings):
        job.barrier()
    middle = time.perf_counter()
    for _ in range(200):
        faulthandler.dump_traceback_later(60)
        pickle.dumps(traceback.format_stack())
    faulthandler.cancel_dump_traceback_later()
    return job.broadcast(
        {"meeting": (middle - start) / meetings, "beat": (time.perf_counter() - middle) / 200}
    )


def link() -> None:
    """Measure how much of the transfers rotation hides, between two hosts on a throttled link."""
    sys.path.append(str(HERE.parent / "tests"))
    from namespaces import ip, linked_hosts

    with tempfile.TemporaryDirectory() as folder, linked_hosts(Path(folder)) as hosts:
        throttle = ["tbf", "rate", "1gbit", "burst", "256kb", "latency", "50ms"]
        for name in hosts.names:
            ip("netns", "exec", name, "tc", "qdisc", "add", "dev", "wire", "root", *throttle)
        flags = "--hosts", ",".join(hosts.names[:2]), "--interface", "wire", "-o", f"{folder}/out"
        run(
            "env",
            *(f"{k}={v}" for k, v in hosts.env.items() if k.startswith(("HYDRA", "UCX", "FI_"))),
            *hosts.prefix,
            HARPIST,
            "run",
            f"{__file__}:laps",
            corpora.counts("5M generated tokens"),
            *flags,
        )
        found = harpist.load(f"{folder}/out").metrics
    hidden = 1 - (found["both"] - found["sampling"]) / found["sending"]
    ours = f"{duration(found['both'])} a sweep, {duration(found['sampling'])} of it sampling"
    row(
        "Rotation on a 1 Gbit/s link, 5M generated tokens, K = 100",
        ours,
        f"transfers alone {duration(found['sending'])}",
        f"{hidden:.0%} hidden",
    )


def laps(job: Job, corpus: Corpus) -> dict[str, float]:
    """Time a rotation of the model without sampling, and then with it."""
    from harpist.algorithms.lda.priors import Priors
    from harpist.algorithms.lda.sampling.chain import Chain

    chain, priors, found = Chain(job, corpus, 100, "dense"), Priors(np.full(100, 0.1), 0.01), {}
    chain.sweep(priors)
    for name, lap in {
        "sending": lambda: all(job.rotation(chain._word_topic)),
        "both": lambda: chain.sweep(priors),
    }.items():
        job.barrier()
        start, computed = time.perf_counter(), job.parts.clock.seconds()["compute"]
        for _ in job.steps(20):
            lap()
        found[name], found["sampling"] = (
            (time.perf_counter() - start) / 20,
            (job.parts.clock.seconds()["compute"] - computed) / 20,
        )
    return {name: job.allreduce(seconds, "max") for name, seconds in found.items()}


def paused(job: Job, corpus: Corpus, *, sync: str, pause: float) -> dict[str, float]:
    """Time the training of `lda`. In each sweep a random worker sleeps, at a random point."""
    from harpist.algorithms.lda.priors import Priors, log_likelihood
    from harpist.algorithms.lda.sampling.chain import Chain
    from harpist.algorithms.lda.sampling.training import train
    from harpist.algorithms.lda.settings import LdaSettings

    workers, points = np.divmod(job.random().random(SWEEPS) * job.size, 1)
    due = ((np.arange(SWEEPS) + points)[workers == job.rank] * corpus.lengths.sum()).tolist()
    visit, sampled = Chain._visit, 0

    def slowed(chain: Chain, words: Partition, priors: Priors | None, *rest: Any) -> None:
        nonlocal sampled
        sampled += np.diff(chain._layout.visits[words.id].bounds).sum() * (priors is not None)
        while due and due[0] < sampled:
            due.pop(0)
            time.sleep(pause)
        visit(chain, words, priors, *rest)

    settings = LdaSettings(SWEEPS, 0, 0.1, 0.01, True, "auto", sync, False)
    train(job, corpus, 100, settings._replace(iterations=1))  # Load the kernels.
    job.barrier()
    Chain._visit, start = slowed, time.perf_counter()
    chain, state = train(job, corpus, 100, settings)
    seconds = job.allreduce(time.perf_counter() - start, "max")
    likelihood = log_likelihood(job, chain.tally(), Priors(state.alpha, state.beta))
    return {"seconds": seconds, "likelihood": likelihood}


def megabytes_a_sweep(corpus: str, workers: int, sync: str, collective: str) -> float:
    """Average the bytes sent over ten sweeps, of which the first only counts the topics."""
    options = {"sync": sync, "workers": workers, "topics": 100, "iterations": 9}
    profile = harpist.run("lda", corpora.counts(corpus), **options, **FIXED).profile
    return sum(worker["collectives"][collective]["bytes"] for worker in profile) / 1e7


def nomad() -> None:
    """Compare nomad with rotation, in time and in bytes sent."""
    path = corpora.counts("AP")
    for pause in sized((0, 0.01), (0.01,)):
        train = partial(
            harpist.run, f"{__file__}:paused", path, pause=pause, workers=CORES, quiet=True
        )
        runs = [[train(sync=sync) for sync in ("nomad", "rotate")] for _ in range(sized(3, 1))]
        ours, theirs = (
            sorted(results, key=lambda result: result["seconds"])[len(runs) // 2]
            for results in zip(*runs, strict=True)
        )
        gain = ours["likelihood"] - theirs["likelihood"]
        row(
            f"Nomad, AP, K = 100, 200 sweeps, pauses of {1000 * pause:.0f} ms",
            f"{duration(ours['seconds'])}, likelihood {gain:+.3f}",
            f"rotation {duration(theirs['seconds'])}",
            f"{theirs['seconds'] / ours['seconds']:.2f}x as fast",
        )
    for name in sized(("AP", "20 newsgroups"), ("AP",)):
        routed = megabytes_a_sweep(name, 4, "nomad", "mailbox")
        all_round = megabytes_a_sweep(name, 4, "rotate", "rotation")
        row(
            f"Nomad's bytes a sweep, {name}, K = 100, 4 workers",
            f"{routed:.1f} MB",
            f"rotation {all_round:.1f} MB",
            f"{1 - routed / all_round:.0%} saved",
        )


if __name__ == "__main__":
    run_parts([overhead, link, nomad], [], "mpich", "numba")
