"""`tables.py WORK FILE`: a peer's whole command on a CSV file of doubles. Prints its answer."""

import json
import os
import sys

os.environ["POLARS_MAX_THREADS"] = "2"

work, path = sys.argv[1:3]
with open(path) as file:
    NAMES = file.readline().strip().split(",")
VALUES = [name for name in NAMES if name != "group"]
QUARTILES = [0.25, 0.5, 0.75]


def scanned(kind="Float64"):
    import polars as pl

    types = {name: pl.Int32 if name == "group" else getattr(pl, kind) for name in NAMES}
    return pl.scan_csv(path, schema=types)


def queried(select, rest=""):
    import duckdb

    connection = duckdb.connect(config={"threads": 2})
    connection.execute("set enable_progress_bar = false")
    types = ", ".join(f"'{n}': '{'int' if n == 'group' else 'double'}'" for n in NAMES)
    query = f"select {select} from read_csv(?, header = true, columns = {{{types}}}) {rest}"
    return connection.execute(query, [path]).fetchall()


def covariance():
    rows = scanned().collect().to_numpy(writable=True)
    rows -= rows.mean(axis=0)
    return rows.T @ rows / (len(rows) - 1)


def numpy_covariance():
    return covariance()[0].tolist()


def numpy_pca():
    import numpy as np

    return np.linalg.eigh(covariance())[0][::-1][:10].tolist()


def polars_quartiles():
    import polars as pl

    found = scanned().select(pl.all().quantile(QUARTILES, "linear")).collect()
    return [quartiles[0] for quartiles in found.row(0)]


def duckdb_quartiles():
    return [quartiles[0] for quartiles in queried(f"quantile_cont(columns(*), {QUARTILES})")[0]]


def polars_groups():
    import polars as pl

    wanted = [
        getattr(pl.col(VALUES), f)().name.suffix(f) for f in ("count", "min", "max", "sum", "var")
    ]
    found = scanned().group_by("group").agg(wanted).sort("group").collect(engine="streaming")
    return found.row(0)[-len(VALUES) :]


def duckdb_groups():
    wanted = [
        f'{f}(columns(* exclude "group"))' for f in ("count", "min", "max", "sum", "var_samp")
    ]
    return queried(", ".join(wanted), 'group by "group" order by "group"')[0][-len(VALUES) :]


def logistic():
    """Takes a solver and its tolerance or epochs too. The features need no scaling."""
    from sklearn.linear_model import LogisticRegression, SGDClassifier

    table, (solver, effort) = scanned("Float32").collect(), sys.argv[3:]
    rows, labels = table[:, :-1].to_numpy(order="c"), table[:, -1].to_numpy()
    if solver == "sgd":
        schedule = {"learning_rate": "constant", "eta0": 0.01, "average": True, "shuffle": False}
        model = SGDClassifier("log_loss", alpha=1e-9, max_iter=int(effort), tol=None, **schedule)
    else:
        model = LogisticRegression(solver=solver, tol=float(effort))
    model.fit(rows, labels)
    return [*model.intercept_.tolist(), *model.coef_[0].tolist()]


print(json.dumps(globals()[work]()))
