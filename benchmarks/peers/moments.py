"""`moments.py Polars|DuckDB FILE THREADS`: prints each column's variance.

Each peer computes only what the other statistics follow from: count, minimum, maximum, sum
and variance. It is told that all columns are doubles.
"""

import json
import os
import sys


def with_polars(path: str, names: list[str], threads: str) -> list[float]:
    os.environ["POLARS_MAX_THREADS"] = threads
    import polars as pl

    every = pl.all()
    wanted = {
        "n": every.count(),
        "lo": every.min(),
        "hi": every.max(),
        "sum": every.sum(),
        "var": every.var(),
    }
    query = pl.scan_csv(path, schema=dict.fromkeys(names, pl.Float64)).select(
        statistic.name.suffix(suffix) for suffix, statistic in wanted.items()
    )
    return list(query.collect(engine="streaming").row(0)[-len(names) :])


def with_duckdb(path: str, names: list[str], threads: str) -> list[float]:
    import duckdb

    wanted = ", ".join(f"{f}(columns(*))" for f in ("count", "min", "max", "sum", "var_samp"))
    connection = duckdb.connect(config={"threads": threads})
    connection.execute("set enable_progress_bar = false")
    types = ", ".join(f"'{name}': 'double'" for name in names)
    query = f"select {wanted} from read_csv(?, header = true, columns = {{{types}}})"
    return list(connection.execute(query, [path]).fetchall()[0][-len(names) :])


if __name__ == "__main__":
    peer, path, threads = sys.argv[1:]
    with open(path) as file:
        names = file.readline().strip().split(",")
    print(json.dumps({"Polars": with_polars, "DuckDB": with_duckdb}[peer](path, names, threads)))
