"""A column has one kind and a value has one spelling, wherever it came from."""

import datetime as dt
import gzip
import subprocess
import sys
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from workers import on_workers, write

import harpist
from harpist import Job, Names, RawTable
from harpist.io.data.arrow import as_numbers, as_texts
from harpist.io.data.foreign import as_arrow
from harpist.io.options import TableOptions
from harpist.io.storage.file import File

ID = "12345678-1234-5678-1234-567812345678"
MORNING = dt.datetime(2024, 3, 1, 9, 30)
SPELLINGS = [
    ([True, None, False], ["true", "", "false"]),
    ([12345678901.0, None], ["12345678901", ""]),
    ([7.0, 0.25, np.nan], ["7", "0.25", ""]),
    (np.float32([0.1, 2]), ["0.1", "2"]),
    ([Decimal("1.50"), Decimal("100.00")], ["1.5", "100"]),
    ([MORNING, dt.datetime(2024, 3, 2), None], ["2024-03-01 09:30:00", "2024-03-02", ""]),
    ([MORNING.date(), MORNING], ["2024-03-01", "2024-03-01 09:30:00"]),
    ([MORNING.replace(tzinfo=dt.UTC)], ["2024-03-01 09:30:00+00:00"]),
    (pa.array([1], pa.timestamp("ns")), ["1970-01-01 00:00:00.000000001"]),
    (pa.array([3_600_500_000_000], pa.time64("ns")), ["01:00:00.5"]),
    ([dt.timedelta(minutes=1.5), None], ["90", ""]),
    (pa.array([uuid.UUID(ID).bytes, None], pa.uuid()), [ID, ""]),
    ([["a", "b"], None], ['["a", "b"]', ""]),
    (pd.Series([1.0, "x", True, None, MORNING]), ["1", "x", "true", "", "2024-03-01 09:30:00"]),
    (pd.Series([3, None, 1], dtype="category"), ["3", "", "1"]),
    (pd.Series(pd.cut([1, 9, 50], [0, 5, 10])), ["(0, 5]", "(5, 10]", ""]),
    (pl.Series(["a", None, "b"], dtype=pl.Categorical), ["a", "", "b"]),
    (pl.Series(["a", None], dtype=pl.Enum(["a", "b"])), ["a", ""]),
]


@pytest.mark.parametrize(("cells", "texts"), SPELLINGS)
def test_a_value_has_one_spelling(cells, texts):
    assert as_texts(as_arrow({0: cells})["0"]) == texts


def test_durations_are_seconds_and_a_null_category_is_no_number():
    assert as_numbers(pa.array([1500], pa.duration("ms"))).tolist() == [1.5]
    coded = pa.chunked_array([pa.array([4, None]).dictionary_encode()])
    np.testing.assert_array_equal(as_numbers(coded), [4, np.nan])


def test_converting_columns_imports_no_compiler():
    code = "import sys, harpist.io.data.foreign; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def mixed_frame(rows=3000):
    return pd.DataFrame(
        {
            "x": np.arange(rows) / 4,
            "zip": ["00610", " ", "NA"] * (rows // 3),
            "flag": [True, False, True] * (rows // 3),
            "day": pd.date_range("2020-01-01", periods=rows),
            "town": ["Oslo", None, "Bern"] * (rows // 3),
            "late": [None] * (rows - 2) + ["2024-01-05", "2024-01-06"],
            "none": np.nan,
        }
    )


@on_workers(counts=(1, 3))
def test_kinds_and_samples_are_the_same_in_every_format(job, folder):
    if job.rank == 0:
        mixed_frame().to_csv(folder / "t.csv", index=False)
        mixed_frame().to_parquet(folder / "t.parquet", row_group_size=700)
        mixed_frame().to_json(folder / "t.jsonl", orient="records", lines=True, date_format="iso")
    job.barrier()
    for name in ("t.csv", "t.parquet", "t.jsonl"):
        table = RawTable(job, [File.at(folder / name)], TableOptions())
        kinds = ["number", "number", "boolean", "date", "text", "date", "blank"]
        assert table.kinds(range(7)) == kinds, name
        assert table.text_columns(range(7)) == [2, 3, 4, 5]
        assert table.sample(1) == ["00610"] * 667
        assert table.sample(5) == ["2024-01-05", "2024-01-06"]
        assert table.sample(6) == []


def looked_at(job: Job, table: RawTable):
    columns = range(len(table.columns))
    return {
        "found": {"kinds": table.kinds(columns), "first": [table.sample(c)[0] for c in columns]}
    }


def test_categories_in_memory_stay_text():
    frame = pd.DataFrame(
        {
            0: pd.Categorical([3, 1]),
            1: pd.cut([1, 9], [0, 5, 10]),
            2: [1, "2"],
            3: pd.to_timedelta([90, 5], unit="s"),
        }
    )
    found = harpist.run(looked_at, frame, in_process=True)["found"]
    assert found["kinds"] == ["text", "text", "number", "duration"]
    assert found["first"] == ["3", "(0, 5]", "1", "90"]
    frame = pl.DataFrame({"code": pl.Series(["7", None], dtype=pl.Categorical)})
    assert harpist.run(looked_at, frame, in_process=True)["found"]["kinds"] == ["text"]


@on_workers(counts=(1, 3))
def test_chunks_can_be_numbered_after_their_pass(job, folder):
    for n in range(3):
        rows = "".join(f"{row},{row}%\n" for row in range(100 * n, 100 * n + 100))
        write(job, folder / f"{n}.csv.gz", gzip.compress(f"row,share\n{rows}".encode()))
    table = RawTable(job, [*map(File.at, sorted(folder.iterdir()))], TableOptions())
    assert table.units == {"share": "%"}
    chunks = table.chunks([0], {0: Names()})
    for chunk in list(chunks.unnumbered()):
        assert chunks.first_row(chunk.place) == chunk.values[0, 0]
