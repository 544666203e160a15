"""Splitting text into records, against Python's csv module."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import public

from harpist.io.parsing.records import PADDING, Records, Syntax


def rows_of(text, syntax=Syntax()):  # noqa: B008
    records = Records.of(text, syntax)
    return [records.row(row) for row in range(len(records))]


CELLS = st.text('ab1,"\r\né', max_size=40)


@given(
    st.lists(st.lists(CELLS, min_size=2, max_size=30), max_size=6),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_what_the_csv_module_writes_is_read_back(rows, line_end):
    def line(row):
        csv.writer(text := io.StringIO()).writerow(row)
        return text.getvalue().removesuffix("\r\n")

    text = line_end.join(map(line, rows)).encode()
    assert rows_of(text) == rows
    assert Records.of(text, Syntax()).lines == len(text.splitlines())


def test_the_csv_spectrum_cases_parse_as_given():
    paths = sorted(public("tables/csv-spectrum/csvs").iterdir())
    assert len(paths) == 11
    for path in paths:
        names, *rows = rows_of(path.read_bytes())
        expected = json.loads((path.parent.parent / "json" / f"{path.stem}.json").read_text())
        assert [dict(zip(names, row, strict=True)) for row in rows] == expected


@pytest.mark.parametrize(
    ("text", "syntax", "rows"),
    [
        (b'5" pipe,2\n \n\na, "b, c"', Syntax(), [['5" pipe', "2"], ["a", "b, c"]]),
        (
            b'  1   2\t"a b" \n#no\n3 4 c # no',
            Syntax(" ", comment="#"),
            [["1", "2", "a b"], ["3", "4", "c"]],
        ),
        (b'# "open\na,#b\n', Syntax(comment="#"), [["a", "#b"]]),
        (b'"a\t1\n"b\t2\n', Syntax("\t", quote=""), [['"a', "1"], ['"b', "2"]]),
    ],
)
def test_untidy_records(text, syntax, rows):
    assert rows_of(text, syntax) == rows


@given(
    st.lists(
        st.sampled_from(["1,22", "333,,4", ",", "5,6,7", "8", "", " "]), min_size=20, max_size=90
    ),
    st.floats(0, 1),
)
def test_short_unquoted_rows_are_split_up_to_any_stop(lines, share):
    whole = Records.of(text := "".join(f"{line}\n" for line in lines).encode(), Syntax())
    stop = 1 + int(share * (len(text) - 1))
    part = Records.split(whole.data, Syntax(), PADDING, PADDING + stop, whole.end)
    begun = lines[: text[: stop - 1].count(b"\n") + 1]
    rows = [line.split(",") for line in begun if line.strip()]
    assert [part.row(row) for row in range(len(part))] == rows
    assert (part.lines, part.skipped) == (len(begun), len(begun) - len(rows))
    assert part.end == PADDING + sum(len(line) + 1 for line in begun)
