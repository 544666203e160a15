"""Files as people save them: footnotes, bad cells, and the habits of Hadoop and Hive."""

import bz2
import gzip

import pandas
import pyarrow
import pytest
from workers import on_workers, run_here, write

from harpist import UserError

NUMBERS = "year,sales,cost\n" + "".join(f"{2000 + n},{n},1\n" for n in range(40))
NAMES = "place,sales,cost\n" + "".join(f"New Town {n},{n},1\n" for n in range(40))
SINGLE = "sales\n" + "".join(f"{n}\n" for n in range(40))


def both_ways(job, folder, text):
    """A file that is cut, and one that is streamed."""
    return write(job, folder / "cut", text), write(
        job, folder / "streamed", gzip.compress(text.encode())
    )


def sales(result):
    row = result["moments"]["column"].tolist().index("sales")
    return [result["moments"][name][row] for name in ("sum", "count", "missing")]


@on_workers(counts=(1, 3))
def test_footnotes_are_skipped_with_a_note(job, folder):
    for table, footer, lines in [
        (NUMBERS, "Provisional\n", 1),
        (NUMBERS, ",,\nSource: the office,,\n1. Excludes returns,,\n,,\n", 2),
        (NAMES, "\r\nEstimates\r\n", 1),
        (NAMES, '"Source: the office, 2020"', 1),
        (NAMES, "* provisional,,\nAll of these figures are rounded\n", 2),
        (SINGLE, "(40 rows)\n", 1),
    ]:
        for path in both_ways(job, folder, table + footer):
            result = run_here(job, "moments", path)
            assert sales(result) == [780, 40, 0], footer
            assert any(
                f"Skipped {lines} line" in note and "below the table" in note
                for note in result.notes
            )


@on_workers(counts=(1, 3))
def test_a_last_row_that_begins_like_data_is_no_footnote(job, folder):
    for table, last in [
        (NUMBERS, "2040,4"),
        (NUMBERS, "\n20"),
        (NAMES, "\nNew To"),
        (NAMES, "Oldham,4"),
        (NAMES, "Oldham"),
    ]:
        for path in both_ways(job, folder, table + last):
            with pytest.raises(
                UserError, match=r"line 4[23]: the row has .* cut short.*--skip-footer"
            ):
                run_here(job, "moments", path)
            assert sales(run_here(job, "moments", path, skip_footer=1)) == [780, 40, 0]
    assert sales(run_here(job, "moments", write(job, folder / "t", NAMES + "Oldham,,\n"))) == [
        780,
        40,
        1,
    ]
    with pytest.raises(UserError, match="line 42: column 'sales' holds 'oops'"):
        run_here(job, "moments", write(job, folder / "t", SINGLE + "oops\n"))


@on_workers(counts=(1, 3))
def test_bad_values_can_be_counted_as_missing(job, folder):
    for path in both_ways(job, folder, NUMBERS.replace(",7,", ",seven,").replace(",39,", ",3 9x,")):
        result = run_here(job, "moments", path, bad_values="missing")
        assert sales(result) == [734, 38, 2]
        assert (
            "Took 2 bad cells" in result.notes[-1]
            and "line 9: column 'sales' holds 'seven'" in result.notes[-1]
        )
    ratings = write(
        job, folder / "r", "user,item,rating\n" + "a,b,4\n" * 9 + "c,d,good\na,b,\na,b,4\n"
    )
    result = run_here(job, "mf", ratings, rank=6, epochs=1, bad_values="missing")
    assert result["users"]["id"].tolist() == ["a"] and "which drops 2 rows" in " ".join(
        result.notes
    )
    sparse = run_here(
        job, "moments", write(job, folder / "s", "1 1:2\n1 1:x\n1 1:3\n"), bad_values="missing"
    )
    assert sparse["moments"]["missing"].tolist() == [1] and "line 2: '1:x'" in sparse.notes[-1]


@on_workers(counts=(1, 3))
def test_a_hive_table_is_read_whole_and_unfinished_files_are_not(job, folder):
    rows = b"a\x011\x01\\N\nb\x012\x015\n"
    parts = {
        "dt=1/000000_0": rows,
        "dt=1/000001_0": b"",
        "dt=2/part-0.bz2": bz2.compress(rows) * 2,
        "dt=2/part-1.zst": pyarrow.compress(rows, "zstd", asbytes=True),
        "dt=2/part-2._COPYING_": rows[:3],
        "dt=2/_temporary/part-3": rows,
        "dt=2/_SUCCESS": b"",
    }
    for name, content in parts.items():
        write(job, folder / "t" / name, content)
    result = run_here(job, "moments", folder / "t")
    assert result["moments"]["sum"].tolist() == [12, 20, 14]  # The last is the folders' `dt`.
    assert result["moments"]["missing"].tolist() == [0, 4, 0]
    assert "Skipped 1 file still being copied" in result.notes[0]
    with pytest.raises(UserError, match="dt=1 has no _SUCCESS"):
        run_here(job, "moments", folder / "t", require_success=True)
    write(job, folder / "t/_SUCCESS", "")
    assert run_here(job, "moments", folder / "t", require_success=True).metrics["rows"] == 8
    with pytest.raises(UserError, match="compressed with snappy"):
        run_here(job, "moments", write(job, folder / "part.snappy", b"\0\0\1\0junk"))


@on_workers(counts=(1, 3))
def test_orc_serves_every_reader(job, folder):
    frame = pandas.DataFrame(
        {"user": ["a", "b"], "item": [7, 8], "rating": [1.5, None], "text": ["red fish", "blue"]}
    )
    path = write(
        job,
        folder / "t",
        pandas.concat([frame] * 3000, ignore_index=True).to_orc(
            engine_kwargs={"stripe_size": 1024}
        ),
    )
    assert run_here(job, "moments", path)["moments"]["sum"].tolist() == [45_000, 4500]
    assert run_here(job, "corpus", path).metrics["tokens"] == 9000
    with pytest.raises(UserError, match="row 2: column 'rating' needs a number"):
        run_here(job, "mf", path)
