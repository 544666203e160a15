"""Generated inputs, so that there is something to try Harpist on."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from harpist.errors import UserError, suggestion
from harpist.folders import cache_folder
from harpist.io.storage.base import explained
from harpist.registry import SAMPLES, loaded, registered
from harpist.version import __version__

if TYPE_CHECKING:
    import ast

    _Documented = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef

PREFIX = "sample:"


def _table(folder: Path, random: np.random.Generator) -> None:
    """Write weather readings in four files, with a text column and some missing values."""
    rows = 25_000
    for part, station in enumerate(["north", "east", "south", "west"]):
        temperature = random.normal(8 + 3 * part, 6, rows)
        humidity = np.clip(random.normal(80 - temperature, 10), 5, 100)
        pressure = random.normal(1013, 9, rows)
        rain = np.where(random.random(rows) < 0.02, np.nan, random.gamma(0.3, 6, rows))
        with open(folder / f"part-{part}.csv", "w") as file:
            file.write("station,temperature,humidity,pressure,rain\n")
            readings = np.stack([temperature, humidity, pressure, rain], axis=1)
            np.savetxt(file, readings, fmt=f"{station},%.1f,%.0f,%.1f,%.2f")


def _text(folder: Path, random: np.random.Generator) -> None:
    """Write the longer docstrings of Python's standard library, labelled by package."""
    import ast
    import csv
    import sysconfig

    root = Path(sysconfig.get_path("stdlib"))
    documented = ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef
    with open(
        folder / "docstrings.csv", "w", newline="", encoding="utf-8", errors="replace"
    ) as file:
        writer = csv.writer(file)
        writer.writerow(["id", "label", "text"])
        for path in sorted([*root.glob("*.py"), *root.glob("[a-z]*/*.py")]):
            module = path.relative_to(root).with_suffix("").parts
            if module[0] in ("test", "site-packages", "dist-packages", "pydoc_data", "encodings"):
                continue
            nodes: list[tuple[str, _Documented]] = [
                (".".join(module), ast.parse(path.read_bytes()))
            ]
            for name, node in nodes:  # The list grows meanwhile.
                if len((text := ast.get_docstring(node) or "").split()) >= 25:
                    writer.writerow([name, module[0], text])
                nodes += [(f"{name}.{n.name}", n) for n in node.body if isinstance(n, documented)]


def _ratings(folder: Path, random: np.random.Generator) -> None:
    """Write 1 to 5 stars from biases and four hidden factors, with some items far more popular."""
    users, items, count = 3000, 800, 200_000
    popularity = 1 / (np.arange(items) + 20)
    pairs = random.integers(users, size=count) * items + random.choice(
        items, count, p=popularity / popularity.sum()
    )
    user, item = np.divmod(np.unique(pairs), items)
    p, q = random.normal(0, 0.6, (users, 5)), random.normal(0, 0.6, (items, 5))
    scores = 3.4 + (p[user, 0] + q[item, 0]) / 2 + (p[user, 1:] * q[item, 1:]).sum(axis=1)
    stars = np.rint(random.normal(scores, 0.4)).clip(1, 5)
    rows = np.stack([user, item, stars], axis=1)
    np.savetxt(
        folder / "ratings.csv", rows, "user%d,film%d,%d", header="user,item,rating", comments=""
    )


def _labelled(folder: Path, random: np.random.Generator) -> None:
    """Write customers and whether each left, from a logistic model of numbers and a category."""
    rows, plans = 50_000, np.array(["basic", "family", "premium"])
    plan, months = random.integers(3, size=rows), random.integers(1, 72, rows)
    bill, calls = random.normal(30 + 20 * plan, 8).round(2), random.poisson(1.5, rows)
    odds = -0.05 * months + 0.03 * bill + 0.6 * calls - 1.2 * plan - 0.5
    label = np.where(random.logistic(odds) > 0, "left", "stayed")
    cells = np.stack([plans[plan], months, bill, calls, label], axis=1)
    np.savetxt(
        folder / "customers.csv",
        cells,
        "%s",
        ",",
        header="plan,months,bill,calls,label",
        comments="",
    )


def _subscribers(folder: Path, random: np.random.Generator) -> None:
    """Write a raw table with an id, a date and gaps, and later rows that lack the outcome."""
    rows, plans = 6000, np.array(["basic", "family", "premium"])
    plan, days, calls = (
        random.integers(3, size=rows),
        random.integers(1460, size=rows),
        random.poisson(1.5, rows),
    )
    bill = random.normal(30 + 20 * plan, 8).round(2)
    odds = days / 700 + 0.03 * bill + 0.6 * calls - 1.2 * plan - 3.5
    bills = np.where(random.random(rows) < 0.05, "", bill.astype(str))
    left = np.where(random.logistic(odds) > 0, "yes", "no")
    joined = (np.datetime64("2021-01-01") + days).astype(str)
    cells = np.stack([100_001 + np.arange(rows), joined, plans[plan], bills, calls, left], axis=1)
    header = "subscriber_id,joined,plan,bill,calls"
    np.savetxt(folder / "past.csv", cells[:5000], "%s", ",", header=f"{header},left", comments="")
    np.savetxt(folder / "current.csv", cells[5000:, :-1], "%s", ",", header=header, comments="")


KINDS: dict[str, Callable[[Path, np.random.Generator], None]] = {
    "table": _table,
    "text": _text,
    "ratings": _ratings,
    "labelled": _labelled,
    "subscribers": _subscribers,
}


def write_sample(kind: str, folder: Path) -> None:
    """Write a built-in or registered sample into a folder that is empty or does not exist yet."""
    write = _writer_of(kind)
    with explained(f"cannot write the sample to {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise UserError(f"{folder} is not empty; name another folder")
        write(folder)
        if not any(folder.iterdir()):
            raise UserError(f"the sample {kind!r} wrote no files")


def resolve_sample(path: str) -> str:
    """Return the folder of the input `sample:KIND`, made on first use. Other paths are kept."""
    if not path.startswith(PREFIX) or os.path.exists(path):
        return path
    kind = path.removeprefix(PREFIX)
    point = registered(SAMPLES).get(kind)
    package = [f"{point.dist.name}-{point.dist.version}"] if point and point.dist else []
    home = cache_folder("samples", __version__, *package)
    if not (point or kind in KINDS) or not (home / kind).exists():
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            write_sample(kind, Path(scratch, "sample"))
            try:
                Path(scratch, "sample").rename(home / kind)
            except OSError:
                if not (home / kind).exists():  # Else another job just made it.
                    raise
    return str(home / kind)


def _writer_of(kind: str) -> Callable[[Path], object]:
    """Find the function that writes a sample. A package's wins over a built-in of the same name."""
    points = registered(SAMPLES)
    if kind in points:
        return loaded(points[kind], f"the sample {kind!r}")
    if kind in KINDS:
        return lambda folder: KINDS[kind](folder, np.random.default_rng(0))
    kinds = {**KINDS, **points}
    hint = suggestion(kind, kinds) or f" The kinds are: {', '.join(kinds)}."
    raise UserError(f"there is no sample {kind!r}.{hint}")
