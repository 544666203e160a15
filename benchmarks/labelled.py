"""The public tables with a `label`, as the benchmarks of trees give them to both sides."""

import tempfile
from functools import partial
from pathlib import Path

import pandas
from harness import HARPIST, PUBLIC, generated, run, sized, time_of

import harpist

CLASSES = ["amazon", "bank", "credit", "electricity", "flights", "higgs"]
NUMBERS = ["ames", "california", "diamonds", "protein"]


def path_of(name: str, part: str) -> Path:
    """The file as it was published or, in a smoke run, its start."""
    path = PUBLIC / f"labelled/{name}-{part}.csv.gz"

    def shorten(target: Path) -> None:
        pandas.read_csv(path, dtype=str, na_filter=False).sample(400, random_state=0).to_csv(
            target, index=False
        )

    return path if sized(True, False) else generated(f"{name}-{part}.csv", shorten)


def frames(name: str) -> list[tuple[pandas.DataFrame, pandas.Series]]:
    """The training and the test rows with their labels. Texts are training's categories."""
    train, test = (
        pandas.read_csv(path_of(name, part), keep_default_na=False, na_values=[""])
        for part in ("train", "test")
    )
    for column in train.drop(columns="label").select_dtypes(exclude="number"):
        known = pandas.Index(train[column].fillna("").unique())
        for table in (train, test):
            codes = known.get_indexer(table[column].fillna(""))
            table[column] = pandas.Categorical.from_codes(codes, known)
    return [(table, table.pop("label")) for table in (train, test)]


def on_defaults(plugin: str, name: str) -> tuple[float, dict[str, float]]:
    """Time our whole command on a raw file, with its test. Returns the metrics too."""
    with tempfile.TemporaryDirectory() as folder:
        files = path_of(name, "train"), "--test", path_of(name, "test"), "-o", f"{folder}/model"
        return time_of(partial(run, HARPIST, plugin, *files)), harpist.load(files[-1]).metrics
