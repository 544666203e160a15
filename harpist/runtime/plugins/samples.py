"""Generated inputs, so that there is something to try Harpist on."""

import ast
import csv
import os
import sysconfig
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from harpist.errors import UserError, suggestion
from harpist.folders import cache_folder
from harpist.io.storage.base import explained
from harpist.registry import SAMPLES, loaded, registered
from harpist.version import __version__

PREFIX = "sample:"
_COLOURS = "red blue green white black grey pink gold teal brown"
_THINGS = "mug lamp rug vase clock bowl towel candle mirror tray apron basket"
_FIRST_DAY = np.datetime64("2021-01-01")


def _write(path: Path, rows: slice | np.ndarray = np.s_[:], /, **columns: np.ndarray) -> None:
    """Write some rows of these columns as CSV."""
    cells = np.stack([column.astype(str) for column in columns.values()], axis=1)
    np.savetxt(path, cells[rows], "%s", ",", header=",".join(columns), comments="")


def _table(folder: Path, random: np.random.Generator) -> None:
    """Write weather readings in four files, with a text column and some missing values."""
    rows = 25_000
    for part, station in enumerate(["north", "east", "south", "west"]):
        temperature = random.normal(8 + 3 * part, 6, rows)
        humidity = np.clip(random.normal(80 - temperature, 10), 5, 100)
        pressure = random.normal(1013, 9, rows)
        rain = np.where(random.random(rows) < 0.02, np.nan, random.gamma(0.3, 6, rows))
        readings = np.stack([temperature, humidity, pressure, rain], axis=1)
        row, header = f"{station},%.1f,%.0f,%.1f,%.2f", "station,temperature,humidity,pressure,rain"
        np.savetxt(folder / f"part-{part}.csv", readings, row, header=header, comments="")


def _text(folder: Path, random: np.random.Generator) -> None:
    """Write the longer docstrings of Python's standard library, labelled by package."""
    root, rows = Path(sysconfig.get_path("stdlib")), [("id", "label", "text")]
    documented = ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef
    for path in sorted([*root.glob("*.py"), *root.glob("[a-z]*/*.py")]):
        module = path.relative_to(root).with_suffix("").parts
        if module[0] in ("test", "site-packages", "dist-packages", "pydoc_data", "encodings"):
            continue
        nodes: list[tuple[str, Any]] = [(".".join(module), ast.parse(path.read_bytes()))]
        for name, node in nodes:  # The list grows meanwhile.
            if len((text := ast.get_docstring(node) or "").split()) >= 25:
                rows.append((name, module[0], text))
            nodes += [(f"{name}.{n.name}", n) for n in node.body if isinstance(n, documented)]
    with (folder / "docstrings.csv").open("w", encoding="utf-8", errors="replace", newline="") as f:
        csv.writer(f).writerows(rows)


def _ratings(folder: Path, random: np.random.Generator) -> None:
    """Write 1 to 5 stars from biases and four hidden factors, with some items far more popular."""
    users, items, count = 3000, 800, 200_000
    popularity = 1 / (np.arange(items) + 20)
    user = random.integers(users, size=count)
    item = random.choice(items, count, p=popularity / popularity.sum())
    user, item = np.divmod(np.unique(user * items + item), items)
    p, q = random.normal(0, 0.6, (users, 5)), random.normal(0, 0.6, (items, 5))
    scores = 3.4 + (p[user, 0] + q[item, 0]) / 2 + (p[user, 1:] * q[item, 1:]).sum(axis=1)
    stars = np.rint(random.normal(scores, 0.4)).clip(1, 5).astype(int)
    user, item = "user" + user.astype(str), "film" + item.astype(str)
    _write(folder / "ratings.csv", user=user, item=item, rating=stars)


def _labelled(folder: Path, random: np.random.Generator) -> None:
    """Write customers and whether each left, from a logistic model of numbers and a category."""
    rows, plans = 50_000, np.array(["basic", "family", "premium"])
    plan, months = random.integers(3, size=rows), random.integers(1, 72, rows)
    bill, calls = random.normal(30 + 20 * plan, 8).round(2), random.poisson(1.5, rows)
    odds = -0.05 * months + 0.03 * bill + 0.6 * calls - 1.2 * plan - 0.5
    label = np.where(random.logistic(odds) > 0, "left", "stayed")
    columns = {"plan": plans[plan], "months": months, "bill": bill, "calls": calls}
    _write(folder / "customers.csv", **columns, label=label)


def _subscribers(folder: Path, random: np.random.Generator) -> None:
    """Write a raw table with an id, a date and gaps, and later rows that lack the outcome."""
    rows, plans = 6000, np.array(["basic", "family", "premium"])
    plan, days = random.integers(3, size=rows), random.integers(1460, size=rows)
    calls, bill = random.poisson(1.5, rows), random.normal(30 + 20 * plan, 8).round(2)
    odds = days / 700 + 0.03 * bill + 0.6 * calls - 1.2 * plan - 3.5
    bills = np.where(random.random(rows) < 0.05, "", bill.astype(str))
    left = np.where(random.logistic(odds) > 0, "yes", "no")
    columns = {"subscriber_id": 100_001 + np.arange(rows), "joined": _FIRST_DAY + days}
    columns |= {"plan": plans[plan], "bill": bills, "calls": calls}
    _write(folder / "past.csv", np.s_[:5000], **columns, left=left)
    _write(folder / "current.csv", np.s_[5000:], **columns)


def _shop(folder: Path, random: np.random.Generator) -> None:
    """Write a year of orders with guests, returns and seasons, the next day's, and a stock list."""
    rows, colours, things = 60_000, _COLOURS.split(), _THINGS.split()
    names = np.array([f"{s} {c} {t}" for c in colours for t in things for s in ("Small", "Large")])
    days, user = np.sort(random.integers(366, size=rows)), random.integers(4000, size=rows)
    # Most choose their favourite colour, and each thing has its month.
    colour = np.where(random.random(rows) < 0.7, user % 10, random.integers(10, size=rows))
    thing = np.rint(random.normal(days / 30.5, 2)).astype(int) % 12
    item, count = 24 * colour + 2 * thing + random.integers(2, size=rows), random.poisson(1, rows)
    back = np.flatnonzero(random.random(rows) < 0.02)  # These return what the row before bought.
    user[back], item[back], count[back] = user[back - 1], item[back - 1], -2 - count[back - 1]
    customer = np.where(random.random(rows) < 0.1, "", (10_000 + user).astype(str))
    columns = {"date": np.datetime64("2024-01-01") + days, "customer_id": customer}
    columns |= {"sku": 100 + item, "description": names[item], "quantity": 1 + count}
    _write(folder / "orders.csv", days < 365, **columns)
    _write(folder / "next-day.csv", days == 365, **columns)
    (folder / "sold-out.csv").write_text("sku,back_on\n100,2025-01-20\n123,2025-02-03\n")


_KINDS = {it.__name__[1:]: it for it in (_table, _text, _ratings, _labelled, _subscribers, _shop)}


def write_sample(kind: str, folder: Path) -> None:
    """Write a built-in or registered sample into a folder that is empty or does not exist yet."""
    if kind in (points := registered(SAMPLES)):  # A package's wins over a built-in of its name.
        write = loaded(points[kind], f"the sample {kind!r}")
    elif kind in _KINDS:
        write = partial(_KINDS[kind], random=np.random.default_rng(0))
    else:
        kinds = [*_KINDS, *points]
        hint = suggestion(kind, kinds) or f" The kinds are: {', '.join(kinds)}."
        raise UserError(f"there is no sample {kind!r}.{hint}")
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
    if not (point or kind in _KINDS) or not (home / kind).exists():
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            write_sample(kind, Path(scratch, "sample"))
            with suppress(OSError):  # Another job has just made it.
                Path(scratch, "sample").rename(home / kind)
    return str(home / kind)
