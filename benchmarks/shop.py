"""`als` on logs with times: against itself without them, and an update against training anew."""

import functools
import tempfile
from pathlib import Path

import pandas
from harness import HARPIST, PUBLIC, duration, medians, row, run, run_parts, sized

import harpist

SMALL = sized([], ["--rank", 8])


def retail() -> pandas.DataFrame:
    """Return the shop's log with every cell as it was written."""
    log = pandas.read_csv(PUBLIC / "clicks/online-retail.csv.gz", dtype=str)
    return sized(log, log[-60_000:])


def movielens() -> pandas.DataFrame:
    """Return all of the small MovieLens, whose ratings serve as weights."""
    parts = (PUBLIC / f"ratings/movielens-small-{part}.csv.gz" for part in ("train", "test"))
    return pandas.concat(map(pandas.read_csv, parts))


def saved(folder: str, **parts: pandas.DataFrame) -> list[Path]:
    """Write each part as CSV, and return the paths."""
    for name, part in parts.items():
        part.to_csv(Path(folder, f"{name}.csv"), index=False)
    return [Path(folder, f"{name}.csv") for name in parts]


def als(output: Path, *arguments: object) -> None:
    """Run the whole command."""
    run(HARPIST, "als", *arguments, *SMALL, "-o", output, "--overwrite")


def recall(model: Path, earlier: pandas.DataFrame, later: pandas.DataFrame) -> float:
    """Score a model's lists of 20 on the items that are new to each known user.

    Both frames have a user and an item in each row.
    """
    earlier, later = (
        each.astype(str).set_axis(["user", "item"], axis=1).drop_duplicates()
        for each in (earlier, later)
    )
    later = later[later["user"].isin(earlier["user"])].merge(earlier, "left", indicator="was")
    wanted = later[later["was"] == "left_only"]
    lists = harpist.load(model).model.recommend(wanted["user"].unique(), 20).to_pandas().astype(str)
    is_hit = wanted.merge(lists, "left")["rank"].notna()
    return is_hit.groupby(wanted["user"].to_numpy()).mean().mean()


def purchases(log: pandas.DataFrame) -> pandas.DataFrame:
    """Pick the user and the item of each row that is no guest's and no return."""
    if "userId" in log:
        return log[["userId", "movieId"]]
    log = log[log["CustomerID"].notna() & (log["Quantity"].astype(int) > 0)]
    return log[["CustomerID", "StockCode"]].replace({"CustomerID": r"\.0$"}, "", regex=True)


def last_tenths() -> None:
    """Train on the first nine tenths of a log, with and without its times."""
    for name, log, column in (
        ("online-retail", retail(), "InvoiceDate"),
        ("MovieLens small", movielens(), "timestamp"),
    ):
        log = log.reset_index(drop=True)
        times = log[column][purchases(log).index].sort_values()
        is_late = log[column] > times.iloc[len(times) * 9 // 10]
        pairs = purchases(log[~is_late]), purchases(log[is_late])
        with tempfile.TemporaryDirectory() as folder:
            train, test = saved(folder, train=log[~is_late], test=log[is_late])
            als(timed := Path(folder, "timed"), train, "--test", test)
            als(plain := Path(folder, "plain"), train, "--time-column", "none")
            ours, without = (recall(model, *pairs) for model in (timed, plain))
            metrics = harpist.load(timed).metrics
        row(
            f"Recall at 20 on the last tenth of {name}, for {metrics['test_users']:,} users",
            f"{ours:.3f}",
            f"without time {without:.3f}; popular lately {metrics['test_recent_recall']:.3f}, "
            f"and of all time {metrics['test_popular_recall']:.3f}",
            f"{ours / without:.2f}x the recall without time",
        )


def update() -> None:
    """Add the day on which the shop's last tenth begins, and score on all the days after it."""
    log = retail()
    days = log["InvoiceDate"].str[:10]
    day = days.iloc[len(log) * 9 // 10]
    pairs = purchases(log[days <= day]), purchases(log[days > day])
    with tempfile.TemporaryDirectory() as folder:
        past, new = saved(folder, past=log[days < day], new=log[days == day])
        before, updated, anew = (Path(folder, name) for name in ("before", "updated", "anew"))
        als(before, past)
        ours, theirs = medians(
            functools.partial(als, updated, new, "--update", before),
            functools.partial(als, anew, past, new),
            runs=3,
        )
        found, whole, stale = (recall(model, *pairs) for model in (updated, anew, before))
    row(
        "An update with one day of online-retail",
        duration(ours),
        f"training anew {duration(theirs)}",
        f"{ours / theirs:.2f} of the time",
    )
    row(
        "Its recall at 20 on the later days",
        f"{found:.3f}",
        f"training anew {whole:.3f}; no update {stale:.3f}",
        f"{found / whole:.2f}x the recall",
    )


if __name__ == "__main__":
    run_parts([last_tenths, update], [], "numba")
