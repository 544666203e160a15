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
    generated,
    medians,
    peak_memory,
    row,
    run,
    sized,
)

import harpist

COLUMNS = 50


def table(name: str, size: float, decimals: int | None) -> Path:
    """Return a CSV file of normal values. With `decimals` None, they have up to 17 digits."""

    def write(path: Path) -> None:
        random = np.random.default_rng(0)
        with path.open("wb") as file:
            while file.tell() < sized(size, 1):
                frame = polars.DataFrame(random.normal(0, 10, (sized(20_000, 2000), COLUMNS)))
                frame.write_csv(file, include_header=not file.tell(), float_precision=decimals)
                file.flush()

    return generated(name, write)


def tiny() -> Path:
    """Return a CSV file of two rows."""
    return generated("tiny.csv", lambda path: path.write_text("a,b\n1,2\n3,4.5\n"))


def whole_command(work: str, path: Path) -> None:
    """Time each side's whole command, and check that their variances agree."""
    answers = {}

    def peer(name: str) -> None:
        answers[name] = run(sys.executable, HERE / "peers/moments.py", name, path, CORES)

    with tempfile.TemporaryDirectory() as folder:
        ours = partial(run, HARPIST, "moments", path, "-o", folder, "--overwrite")
        seconds, *theirs = medians(ours, partial(peer, "Polars"), partial(peer, "DuckDB"), runs=3)
        variances = harpist.load(folder)["moments"]["variance"]
    for (name, answer), peer_seconds in zip(answers.items(), theirs, strict=True):
        np.testing.assert_allclose(variances, json.loads(answer), rtol=1e-9)
        faster(work, seconds, name, peer_seconds)


def kernel() -> None:
    """Compare our kernel with the faster of daal4py's two methods, on one thread."""
    import daal4py

    from harpist.kernels.statistics import ColumnSummary

    daal4py.daalinit(1)
    values = np.random.default_rng(0).normal(size=(sized(2_000_000, 2000), COLUMNS))
    methods = ("defaultDense", "singlePassDense")
    ours, *theirs = medians(
        lambda: ColumnSummary.empty().add(values).statistics(COLUMNS),
        *(lambda m=m: daal4py.low_order_moments(method=m).compute(values) for m in methods),
    )
    work = "Kernel, 2M x 50 in memory, one thread"
    faster(work, ours, "daal4py", min(theirs))


def memory(small: Path, large: Path) -> None:
    """Show whether a worker's memory grows with the file."""
    less, more = (
        peak_memory(HARPIST, "moments", path, "-q", "-n", CORES) for path in (small, large)
    )
    row(
        "Peak memory of a worker, 2 GB",
        f"{more:.0f} MB",
        f"on 0.2 GB {less:.0f} MB",
        f"{more / less:.2f}x",
    )


def start_up() -> None:
    """Compare a whole command on a tiny file with importing Numba."""
    commands = [partial(run, HARPIST, "moments", tiny(), "-n", workers) for workers in (1, 2)]
    floor, *ours = medians(partial(run, sys.executable, "-c", "import numba"), *commands, runs=9)
    for workers, seconds in zip((1, 2), ours, strict=True):
        peer = f"`import numba` {duration(floor)}"
        ratio = f"{seconds / floor:.2f}x the time"
        row(f"Tiny file, warm, `-n {workers}`", duration(seconds), peer, ratio)


if __name__ == "__main__":
    begin("polars", "duckdb", "scikit-learn-intelex", "numba")
    short = table("short.csv", 2e9, 4)
    whole_command("2 GB CSV, 4 decimals", short)
    whole_command("2 GB CSV, up to 17 digits", table("long.csv", 2e9, None))
    kernel()
    memory(table("short-tenth.csv", 2e8, 4), short)
    start_up()
