"""Moments of a real table, in the forms that it is kept in, against Polars and DuckDB."""

import gzip
import json
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import (
    CORES,
    HARPIST,
    HERE,
    PUBLIC,
    duration,
    faster,
    generated,
    medians,
    row,
    run,
    run_parts,
    sized,
    time_of,
)

import harpist

KEYS = ["carrier", "origin"]


def flights() -> pa.Table:
    """Return the flights 30 times over: 10M rows of 14 columns of numbers and 5 of text."""
    once = pq.read_table(PUBLIC / "tables/flights.parquet")
    return sized(pa.concat_tables([once] * 30), once[:5000])


def as_parquet() -> Path:
    """Return them in a Parquet file, as pyarrow and pandas write one by default."""
    return generated("flights.parquet", lambda path: pq.write_table(flights(), path))


def as_csv() -> Path:
    """Return them in a CSV file."""
    import polars

    return generated("flights.csv", lambda path: polars.from_arrow(flights()).write_csv(path))


def as_gzip() -> Path:
    """Return that file compressed, at the level of the `gzip` command."""

    def write(path: Path) -> None:
        with as_csv().open("rb") as plain, gzip.open(path, "wb", 6) as packed:
            shutil.copyfileobj(plain, packed)

    return generated("flights.csv.gz", write)


def race(work: str, path: Path, keys: list[str]) -> None:
    """Time each side's whole command, check that the answers agree, and name the faster peer."""
    answers, peers = {}, ["Polars", "DuckDB"]

    def peer(name: str) -> None:
        answers[name] = run(sys.executable, HERE / "peers/flights.py", name, path, CORES, *keys)

    with tempfile.TemporaryDirectory() as folder:
        by = ["--by", ",".join(keys)] if keys else []
        ours = partial(run, HARPIST, "moments", path, *by, "-o", folder, "--overwrite")
        ours()
        firsts = {name: time_of(partial(peer, name)) for name in peers}
        # A first run may be slow by chance, so only a peer that is far behind is left out.
        close = [name for name in peers if firsts[name] < 1.4 * min(firsts.values())]
        seconds, *others = medians(ours, *(partial(peer, n) for n in close), runs=3, warm_up=False)
        theirs, best = min(zip(others, close, strict=True))
        result = harpist.load(folder)
        variances, distinct = result["moments"]["variance"], result["text_columns"]["distinct"]
    for answer in map(json.loads, answers.values()):
        np.testing.assert_allclose(variances, np.array(answer["variances"], float), 1e-9, 1e-9)
        assert keys or distinct.tolist() == answer["distinct"]
    faster(work, seconds, best, theirs)


def whole() -> None:
    """Summarise every column."""
    for form, path in {"CSV": as_csv(), "Parquet": as_parquet(), "gzip": as_gzip()}.items():
        race(f"`moments`, {form}", path, [])


def groups() -> None:
    """Summarise the numbers of each carrier at each airport."""
    for form, path in {"CSV": as_csv(), "Parquet": as_parquet()}.items():
        race(f"By carrier and origin, {form}", path, KEYS)


def threads() -> None:
    """Compare two threads of one worker with one."""
    command = HARPIST, "moments", as_csv(), "--quantiles", "0.25,0.5,0.75", "-n", 1
    ways = [partial(run, *command, "--threads", n) for n in (1, 2)]
    one, two = medians(*ways, runs=3, warm_up=False)
    ratio = f"{one / two:.2f}x as fast"
    row("Quartiles of the CSV, two threads", duration(two), f"one {duration(one)}", ratio)


if __name__ == "__main__":
    run_parts([whole, groups, threads], [], "polars", "duckdb", "pyarrow", "isal")
