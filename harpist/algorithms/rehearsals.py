"""The runs that fill the kernel cache for the built-in plugins.

Numba compiles a kernel once for each type of its arguments, and the types follow from the input,
the options and the workers. So `harpist compile` runs short jobs on samples of the usual kinds.
Beside a first run, one job with the user's options compiles the kernels that come after reading.
"""

import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import harpist
from harpist import Result, Session

_TEXT, _RATINGS = "sample:text", "sample:ratings"
_SHAPES = (1, 1), (2, 2)  # Workers, and the threads of each.
# So many quantiles of so many rows are narrowed down by counting, and not by sorting.
_MANY_ROWS, _PERCENTILES = 1 << 20, [share / 100 for share in range(1, 100)]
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
    run("moments", np.random.default_rng(0).normal(size=(_MANY_ROWS, 2)), quantiles=_PERCENTILES)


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
        named = {} if table is tables.sparse else {"target": "label"}
        run("predict", run("linear", table, **named), table)
        run("linear", table, solver="sgd", epochs=1, **named)
    for target in ("bill", "plan"):  # A number, and more than two classes.
        run("predict", run("linear", tables.mixed, target=target), tables.mixed)
        run("linear", tables.mixed, target=target, solver="sgd", epochs=1)


def _trees(name: str, run: _Run, tables: _Tables) -> None:
    for table in tables:
        named = {} if table is tables.sparse else {"target": "label"}
        run("predict", run(name, table, trees=2, **named), table, explain=1)
    for target in ("bill", "plan"):
        run("predict", run(name, tables.mixed, target=target, trees=2), tables.mixed)


def _boost(run: _Run, tables: _Tables) -> None:
    _trees("boost", run, tables)
    for loss in ("poisson", "quantile"):
        run("boost", tables.mixed, target="calls", loss=loss, trees=2)


def _corpus(run: _Run, tables: _Tables) -> None:
    run("corpus", _TEXT)


def _lda(run: _Run, tables: _Tables) -> None:
    for sampler in ("dense", "ftree"):
        run("predict", run("lda", _TEXT, sampler=sampler, iterations=20, holdout=0.1), _TEXT)
        run("lda", _TEXT, sampler=sampler, iterations=2, sync="nomad")
    run("similar", run("lda", _TEXT, iterations=2), _TEXT)


def _flock(run: _Run, tables: _Tables) -> None:
    for collection in (tables.numbers, _TEXT):
        run("predict", model := run("flock", collection, generations=10), collection)
    run("flock", tables.numbers, generations=2, all_pairs=True)
    run("flock-cut", model, clusters=2)
    run("similar", model, _TEXT)


def _recommender(name: str, run: _Run, tables: _Tables) -> None:
    run("predict", model := run(name, _RATINGS, epochs=2, test=_RATINGS), _RATINGS)
    run("mf-recommend", model)
    run("mf-similar", model)


def _mf(run: _Run, tables: _Tables) -> None:
    _recommender("mf", run, tables)
    run("mf", _RATINGS, solver="gibbs", epochs=2)


_BY_PLUGIN: dict[str, list[Callable[[_Run, _Tables], None]]] = {
    "als": [partial(_recommender, "als")],
    "boost": [_boost],
    "corpus": [_corpus],
    "covariance": [_covariance],
    "forest": [partial(_trees, "forest")],
    "kmeans": [_kmeans],
    "moments": [_moments],
    "pca": [_pca],
    "predict": [_pca, _kmeans, _flock, _lda, _linear, _mf, _boost],
    **{name: [_flock] for name in ("flock", "flock-cut", "similar")},
    **{name: [_lda] for name in ("lda", "lda-infer")},
    **{name: [_linear] for name in ("linear", "linear-predict")},
    **{name: [_mf] for name in ("mf", "mf-predict", "mf-recommend", "mf-similar")},
}


def rehearsal_of(name: str) -> Callable[[object], object] | None:
    """Find what compiles the built-in plugin of this name, and the kernels that apply its model."""
    return (lambda _: [*map(_run_once, _BY_PLUGIN[name])]) if name in _BY_PLUGIN else None


def rehearse_training(name: str, options: dict[str, Any]) -> bool:
    """Train briefly on tiny data that needs no parsing. Returns whether this plugin can."""
    from scipy.sparse import csr_array

    rows = np.random.default_rng(0).normal(size=(100, 8))
    ratings = np.array([[1, 1, 1], [1, 2, 2], [2, 1, 3]])
    jobs: dict[str, tuple[Any, dict[str, Any]]] = {
        "flock": (rows, {"generations": 1, "device": "cpu"}),
        "lda": (csr_array([[1, 2, 0], [0, 1, 3]] * 20), {"iterations": 10, "warm_up": 0}),
        **dict.fromkeys(("als", "mf"), (ratings, {"epochs": 1})),
        **dict.fromkeys(("boost", "forest"), ((rows, rows[:, 0] > 0), {"trees": 2})),
    }
    if name in jobs:
        harpist.run(name, jobs[name][0], in_process=True, **options | jobs[name][1])
    return name in jobs


@cache
def _run_once(jobs: Callable[[_Run, _Tables], None]) -> None:
    """Run the jobs on one worker, and again on several."""
    with tempfile.TemporaryDirectory() as folder:
        tables = _written(Path(folder))
        for workers, threads in _SHAPES:
            with Session(workers, threads=threads, quiet=True) as session:
                jobs(partial(_kept, session, folder), tables)


def _kept(session: Session, folder: str, *arguments: Any, **options: Any) -> Result:
    """Run a job with an output, as only such a job saves its state."""
    return session.run(*arguments, output=tempfile.mkdtemp(dir=folder), **options)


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
