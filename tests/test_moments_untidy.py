"""What `moments` makes of the texts, dates and groups of a table as its owner keeps it."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas
import pytest
from workers import on_workers, run_here, write

from harpist import UserError
from harpist.algorithms.moments import groups, texts


def summarised(job, folder, frame, **options):
    text = frame if isinstance(frame, str) else pandas.DataFrame(frame).to_csv(index=False)
    return run_here(job, "moments", write(job, folder / "t.csv", text), **options)


def described(result):
    return result["text_columns"].to_pandas().set_index("column")


@on_workers(counts=(1, 3))
def test_values_that_occur_once_are_in_no_file_and_not_in_the_report(job, folder):
    mails = [f"person{n % 95}@example.org" for n in range(100)]
    result = summarised(job, folder, {"mail": mails, "plan": ["a"] * 99 + ["secret"], "x": 1})
    stored = [path.read_text() for path in Path(result.path).iterdir() if path.is_file()]
    assert not any(
        word in text for text in [*stored, result.report_page()] for word in ("@example", "secret")
    )
    assert described(result)["distinct"].tolist() == [95, 2]
    assert described(result).loc["plan", ["value_1", "rows_1"]].tolist() == ["a", 99]


@on_workers(counts=(1, 3))
def test_na_is_a_missing_text_only_if_the_numbers_use_that_mark(job, folder):
    rows = "country,x\n" + "DE,1\nNA,2\nNone,3\n" * 1500
    for gap, missing, keys in (("NA", 1500, ["", "DE", "None"]), ("", 0, ["DE", "NA", "None"])):
        result = summarised(job, folder, f"{rows}DE,{gap}\n")
        assert described(result).loc["country", "missing"] == missing
        result = summarised(job, folder, f"{rows}DE,{gap}\n", by=["country"])
        assert result["moments"]["country"].tolist() == keys


@on_workers(counts=(1, 3))
def test_one_value_is_one_group_however_it_is_spelled(job, folder):
    for cells, expected in (
        (["1", "1.0", '" 1"', "007", "7", "NA", ""], {"1": 3, "007": 1, "7": 1, "": 2}),
        (
            ["true", "TRUE", "False", "K\u00f6ln", "Ko\u0308ln"],
            {"true": 2, "false": 1, "K\u00f6ln": 2},
        ),
    ):
        rows = "g,h,x\n" + "".join(f"{cell},a,1\n" for cell in cells)
        for by in (["g"], ["h", "g"]):
            found = summarised(job, folder, rows, by=by)["moments"]
            assert dict(zip(found["g"], found["count"], strict=True)) == expected


@on_workers(counts=(1, 3))
def test_dates_get_their_range_unless_day_and_month_could_be_swapped(job, folder):
    times = pandas.Series(pandas.date_range("2023-11-05 08:30", periods=300, freq="17h"))
    unclear = pandas.Series(["01/02/2024", "02/01/2024", "03/01/2024"] * 100)
    frame = pandas.DataFrame(
        {
            "iso": times,
            "european": times.dt.strftime("%d.%m.%Y"),
            "american": times.dt.strftime("%m/%d/%Y %I:%M %p"),
            "unclear": unclear,
            "x": 1,
        }
    ).sample(frac=1, random_state=0)
    frame.loc[7, ["iso", "european"]] = None, "NA"
    exact, days = [str(times.min()), str(times.max())], ["2023-11-05", str(times.max().date())]
    for most in (texts.MOST_DISTINCT, -len(texts.DOUBTFUL)):  # With that, they cannot be listed.
        with patch.object(texts, "MOST_DISTINCT", most):
            result = summarised(job, folder, frame)
        found = described(result).fillna("")
        assert found[["minimum", "maximum"]].values.tolist() == [exact, days, exact, ["", ""]]
        assert found["missing"].tolist() == [1, 1, 0, 0]
    assert any("'unclear'" in note and "--date-order" in note for note in result.notes)
    found = described(summarised(job, folder, frame[["unclear", "x"]], date_order="mdy"))
    assert found.loc["unclear", ["minimum", "maximum"]].tolist() == ["2024-01-02", "2024-03-01"]


@on_workers(counts=(1, 3))
def test_a_yes_or_no_column_has_the_statistics_of_ones_and_zeros(job, folder):
    random = np.random.default_rng(0)
    frame = pandas.DataFrame({"shop": random.integers(40, size=300), "x": random.random(300)})
    frame["left"] = random.choice(["Yes", "no", "No", ""], 300)
    frame["vote"] = ["yes", "no"] * 149 + ["yes", "maybe"]
    numbers = frame.assign(left=frame.left.map({"Yes": 1, "no": 0, "No": 0}))
    for columns in (["x", "left"], ["left"]):
        with patch.object(groups, "_LOT_SERIES", 10):
            table = frame[["shop", *columns, "vote"]]
            found = summarised(job, folder, table, by=["shop"], quantiles=[0.6])["moments"]
        assert found["column"].tolist() == columns * 40
        peer = numbers.groupby("shop")[columns]
        for name, expected in {
            "count": peer.count(),
            "mean": peer.mean(),
            "minimum": peer.min(),
            "maximum": peer.max(),
            "variance": peer.var(),
            "q0.6": peer.quantile(0.6),
        }.items():
            np.testing.assert_allclose(found[name], expected.to_numpy().ravel(), atol=1e-12)
    found = summarised(job, folder, "plan,churn\na,Yes\na,No\nb,Yes\n", by=["plan"])["moments"]
    assert found["mean"].tolist() == [0.5, 1]
    with pytest.raises(UserError, match="--by leaves no numeric column"):
        summarised(job, folder, frame[["shop", "vote"]], by=["shop"])


@on_workers(counts=(1, 3))
def test_groups_that_do_not_fit_in_memory_are_refused(job, folder):
    frame = pandas.DataFrame(np.ones((3000, 100), int)).add_prefix("c").assign(g=range(3000))
    for free in (1e7, 4e7):  # Too little for the sums, and then for the result.
        with (
            patch("harpist.runtime.machine.free_memory", lambda free=free: free),
            pytest.raises(UserError, match=r"--by.* groups of 100 columns.*--columns"),
        ):
            summarised(job, folder, frame, by=["g"])


@on_workers(counts=(1,))
def test_the_run_names_a_number_that_may_stand_for_missing_ones(job, folder):
    result = summarised(job, folder, {"depth": [*range(50), *[-999] * 5]})
    assert any("'depth'" in note and "--missing=-999" in note for note in result.notes)
