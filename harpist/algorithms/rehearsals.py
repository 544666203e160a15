"""The runs by which `harpist compile` fills the kernel cache for the built-in plugins.

Numba compiles a kernel once for each type of its arguments, and the types follow from the input,
the options and the workers. So a rehearsal is a few short jobs on samples, of the usual kinds.
"""

import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harpist import Result, Session

_TEXT, _RATINGS = "sample:text", "sample:ratings"
_SHAPES = (1, 1), (2, 2)  # Workers, and the threads of each.
_Run = Callable[..., Result]


class _Tables(NamedTuple):
    """Tables of each kind that is read in its own way. All have a column named `label`."""

    numbers: Path
    parquet: Path
    sparse: Path
    mixed: str = "sample:labelled"


def _moments(run: _Run, tables: _Tables) -> None:
    for table in (*tables, "sample:table"):
        run("moments", table)
    for table in (tables.numbers, tables.parquet, tables.mixed):
        run("moments", table, quantiles=[0.5])
        run("moments", table, by=["label"], quantiles=[0.5])


def _covariance(run: _Run, tables: _Tables) -> None:
    for table in tables:
        run("covariance", table)


def _pca(run: _Run, tables: _Tables) -> None:
    for table in tables:
        run("predict", run("pca", table, components=2), table)


def _kmeans(run: _Run, tables: _Tables) -> None:
    for source in (*tables, _TEXT):
        run("predict", run("kmeans", source, iterations=2), source)


def _linear(run: _Run, tables: _Tables) -> None:
    for table in tables:
        target = {} if table is tables.sparse else {"target": "label"}
        run("predict", run("linear", table, **target), table)
        run("linear", table, solver="sgd", epochs=1, **target)
    for target in ("bill", "plan"):  # A number, and more than two classes.
        run("predict", run("linear", tables.mixed, target=target), tables.mixed)
        run("linear", tables.mixed, target=target, solver="sgd", epochs=1)


def _corpus(run: _Run, tables: _Tables) -> None:
    run("corpus", _TEXT)


def _lda(run: _Run, tables: _Tables) -> None:
    for sampler in ("dense", "ftree"):
        run("predict", run("lda", _TEXT, sampler=sampler, iterations=20, holdout=0.1), _TEXT)


def _flock(run: _Run, tables: _Tables) -> None:
    for collection in (tables.numbers, _TEXT):
        run("predict", model := run("flock", collection, generations=10), collection)
    run("flock-cut", model, clusters=2)


def _recommender(name: str, run: _Run, tables: _Tables) -> None:
    run("predict", model := run(name, _RATINGS, epochs=2, test=_RATINGS), _RATINGS)
    run("mf-recommend", model)
    run("mf-similar", model)


_mf = partial(_recommender, "mf")
_BY_PLUGIN: dict[str, list[Callable[[_Run, _Tables], None]]] = {
    "als": [partial(_recommender, "als")],
    "corpus": [_corpus],
    "covariance": [_covariance],
    "kmeans": [_kmeans],
    "moments": [_moments],
    "pca": [_pca],
    "predict": [_pca, _kmeans, _flock, _lda, _linear, _mf],
    **{name: [_flock] for name in ("flock", "flock-cut")},
    **{name: [_lda] for name in ("lda", "lda-infer")},
    **{name: [_linear] for name in ("linear", "linear-predict")},
    **{name: [_mf] for name in ("mf", "mf-predict", "mf-recommend", "mf-similar")},
}


def rehearse(name: str) -> None:
    """Compile the kernels of the built-in plugin of this name, and those that apply its model."""
    for jobs in _BY_PLUGIN[name]:
        _run_once(jobs)


@cache
def _run_once(jobs: Callable[[_Run, _Tables], None]) -> None:
    """Run the jobs on one worker, and again on several."""
    with tempfile.TemporaryDirectory() as folder:
        tables = _written(Path(folder))
        for workers, threads in _SHAPES:
            with Session(workers, threads=threads, quiet=True) as session:
                jobs(session.run, tables)


def _written(folder: Path) -> _Tables:
    """Write one random table in each format."""
    import pyarrow.csv
    import pyarrow.parquet

    rows = np.random.default_rng(0).normal(size=(2000, 4)).round(3)
    labels = (rows[:, 0] > rows[:, 1] * rows[:, 2]).astype(int)
    tables = _Tables(folder / "rows.csv", folder / "rows.parquet", folder / "rows.svm")
    table = pyarrow.table([*rows.T, labels], [*"abcd", "label"])
    pyarrow.csv.write_csv(table, tables.numbers)
    pyarrow.parquet.write_table(table, tables.parquet)
    np.savetxt(tables.sparse, np.c_[labels, rows], "%d 1:%g 2:%g 5:%g 900:%g")
    return tables
