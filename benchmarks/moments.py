"""Moments against Polars, DuckDB and daal4py. Writes about 4 GB of data on its first run."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars
from harness import (
    CORES,
    HARPIST,
    HERE,
    begin,
    duration,
    faster,
    from_memory,
    generated,
    medians,
    peak_memory,
    row,
    run,
)

import harpist

COLUMNS = 50


def table(name: str, size: float, decimals: int | None) -> Path:
    """Normal values; with `decimals` None, as many digits as tell a double apart, up to 17."""

    def write(path: Path) -> None:
        random = np.random.default_rng(0)
        with path.open("wb") as file:
            while file.tell() < size:
                frame = polars.DataFrame(random.normal(0, 10, (20_000, COLUMNS)))
                frame.write_csv(file, include_header=not file.tell(), float_precision=decimals)
                file.flush()

    return generated(name, write)


def whole_command(work: str, path: Path, target: str) -> None:
    peers = {
        name: partial(run, sys.executable, HERE / "peers/moments.py", name, path, CORES)
        for name in ("Polars", "DuckDB")
    }
    with tempfile.TemporaryDirectory() as folder:
        ours = partial(run, HARPIST, "moments", path, "-o", folder, "--overwrite")
        seconds, *theirs = medians(ours, *peers.values(), runs=3)
        variances = harpist.load(folder)["moments"]["variance"]
    for (name, peer), peer_seconds, goal in zip(
        peers.items(), theirs, [target, "report"], strict=True
    ):
        np.testing.assert_allclose(variances, json.loads(peer()), rtol=1e-9)
        faster(work, seconds, name, peer_seconds, goal, from_memory(seconds, path.stat().st_size))


def kernel() -> None:
    import daal4py

    from harpist.kernels.statistics import ColumnSummary

    daal4py.daalinit(1)
    values = np.random.default_rng(0).normal(size=(2_000_000, COLUMNS))
    methods = ("defaultDense", "singlePassDense")
    ours, reading, *theirs = medians(
        lambda: ColumnSummary.empty().add(values).statistics(COLUMNS),
        values.max,
        *(lambda m=m: daal4py.low_order_moments(method=m).compute(values) for m in methods),
    )
    work = "Kernel, 2M x 50 in memory, one thread"
    faster(work, ours, "daal4py", min(theirs), "1.5x", f"{ours / reading:.2f}x one thread's read")


def memory(small: Path, large: Path) -> None:
    less, more = (
        peak_memory(HARPIST, "moments", path, "-q", "-n", CORES) for path in (small, large)
    )
    row(
        "Peak memory of a worker, 2 GB",
        f"{more:.0f} MB",
        f"on 0.2 GB {less:.0f} MB",
        f"{more / less:.2f}x",
        "under 400 MB, flat",
    )


def start_up() -> None:
    tiny = generated("tiny.csv", lambda path: path.write_text("a,b\n1,2\n3,4.5\n"))
    commands = [partial(run, HARPIST, "moments", tiny, "-n", workers) for workers in (1, 2)]
    floor, *ours = medians(partial(run, sys.executable, "-c", "import numba"), *commands, runs=9)
    for workers, seconds, target in zip((1, 2), ours, ("within 3x", "within 5x"), strict=True):
        peer = f"`import numba` {duration(floor)}"
        ratio = f"{seconds / floor:.2f}x the time"
        row(f"Tiny file, warm, `-n {workers}`", duration(seconds), peer, ratio, target)


if __name__ == "__main__":
    begin("polars", "duckdb", "scikit-learn-intelex", "numba")
    short = table("short.csv", 2e9, 4)
    whole_command("2 GB CSV, 50 columns, 4 decimals", short, "1.5x, toward 2x")
    whole_command(
        "2 GB CSV, 50 columns, up to 17 digits", table("long.csv", 2e9, None), "1x, toward 2x"
    )
    kernel()
    memory(table("short-tenth.csv", 2e8, 4), short)
    start_up()
