"""`flights.py Polars|DuckDB FILE THREADS [KEY...]`: prints the variances of the flights' numbers.

Each peer computes only what the other statistics follow from: count, minimum, maximum, sum and
variance. Without keys, it also counts the distinct values of each text column.
"""

import json
import os
import sys

TEXTS = ["carrier", "tailnum", "origin", "dest", "time_hour"]


def with_polars(path: str, threads: str, keys: list[str]) -> list[tuple]:
    os.environ["POLARS_MAX_THREADS"] = threads
    import polars as pl

    table = (pl.scan_parquet if path.endswith(".parquet") else pl.scan_csv)(path)
    statistics = "count", "min", "max", "sum", "var"
    wanted = [getattr(pl.exclude(TEXTS), f)().name.suffix(f"_{f}") for f in statistics]
    if keys:
        query = table.group_by(keys).agg(wanted).sort(keys).drop(keys)
    else:
        query = table.select(*wanted, pl.col(TEXTS).drop_nulls().n_unique())
    return query.collect(engine="streaming").rows()


def with_duckdb(path: str, threads: str, keys: list[str]) -> list[tuple]:
    import duckdb

    connection = duckdb.connect(config={"threads": threads})
    connection.execute("set enable_progress_bar = false")
    numbers, by = f"columns(* exclude ({', '.join(TEXTS)}))", ", ".join(keys)
    wanted = [f"{f}({numbers})" for f in ("count", "min", "max", "sum", "var_samp")]
    wanted += [] if keys else [f"count(distinct {name})" for name in TEXTS]
    rest = f"group by {by} order by {by}" if keys else ""
    return connection.execute(f"select {', '.join(wanted)} from '{path}' {rest}").fetchall()


if __name__ == "__main__":
    peer, path, threads, *keys = sys.argv[1:]
    rows = {"Polars": with_polars, "DuckDB": with_duckdb}[peer](path, threads, keys)
    width = (len(rows[0]) - (0 if keys else len(TEXTS))) // 5
    variances = [variance for row in rows for variance in row[4 * width : 5 * width]]
    print(json.dumps({"variances": variances, "distinct": rows[0][5 * width :]}))
