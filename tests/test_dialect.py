"""A file gives the same table as its clean form, or a message that names the flag."""

import numpy as np
import pytest

import harpist
from harpist import Dense, Job, UserError

NAN = np.nan


def echo(job: Job, table: Dense):
    return {"values": table, "columns": list(table.columns)}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        result = harpist.run(echo, path, in_process=True, **options)
        return result["columns"], result["values"]

    return read


SAME = {
    "semicolons and decimal commas": "x;y\n1,5;2\n-3;4,25\n",
    "tabs": "x\ty\n1.5\t2\n-3\t4.25\n",
    "pipes": "x|y\r\n1.5|2\r\n-3|4.25",
    "Ctrl-A": "x\x01y\n1.5\x012\n-3\x014.25\n",
    "aligned": "   x     y\n 1.5     2\n  -3  4.25\n",
    "spaces after commas": "x, y\n1.5, 2\n-3, 4.25\n",
    "trailing separators": "x,y,\n1.5,2,\n-3,4.25,\n",
    "trailing separators below the header only": "x,y\n1.5,2,\n-3,4.25,\n",
    "a byte-order mark and CR": "\ufeffx,y\r1.5,2\r-3,4.25\r",
    "quotes": '"x","y"\n"1.5","2"\n"-3","4.25"\n',
    "quoted decimal commas": 'x,y\n"1,5",2\n-3,"4,25"\n',
    "titles": "Results, final\n\nMade in 2020\nx,y,name\n1.5,2,a\n-3,4.25,b\n",
    "padded titles": "Results,,\n,,\nx,y,name\n1.5,2,a\n-3,4.25,b\n",
    "comments": "# a, b, c\nx,y\n1.5,2\n# later\n-3,4.25\n",
    "a commented header": "# x,y\n1.5,2\n-3,4.25\n",
    "blank lines and empty rows below": "\nx,y\n\n1.5,2\n-3,4.25\n,\n,\n\n",
    "rows that start with #": "rank,x,y\n#1,1.5,2\n#2,-3,4.25\n",
    "commas in a text column": "x;y;note\n1.5;2;a,b,c\n-3;4.25;d,e,f\n",
    "Windows-1252": "x,y,who\n1.5,2,Zoë\n-3,4.25,René\n".encode("cp1252"),
    "UTF-16 without a mark": "x,y\n1.5,2\n-3,4.25\n".encode("utf-16-le"),
}


@pytest.mark.parametrize("form", SAME)
def test_forms_of_one_table(read, form):
    columns, values = read(SAME[form])
    assert columns == ["x", "y"] and values.tolist() == [[1.5, 2], [-3, 4.25]]


@pytest.mark.parametrize(
    ("text", "options", "columns", "values"),
    [
        ("5\n", {}, ["column_1"], [[5]]),
        ("0,1\n2,3\n", {}, ["column_1", "column_2"], [[0, 1], [2, 3]]),
        ("0,1\n2.5,3\n", {}, ["0", "1"], [[2.5, 3]]),
        ("a,1\nb,2\n", {}, ["column_2"], [[1], [2]]),
        ("NA,1\n2,3\n", {}, ["column_1", "column_2"], [[NAN, 1], [2, 3]]),
        ("land,2019,2020\nA,1,2\n", {}, ["2019", "2020"], [[1, 2]]),
        ("body mass\n1\n2\n", {}, ["body mass"], [[1], [2]]),
        ("a,,a\n0,1,2\n", {}, ["a", "column_2", "a_3"], [[0, 1, 2]]),
        ("a,b\n1,2\n,\n3,4\n", {}, ["a", "b"], [[1, 2], [NAN, NAN], [3, 4]]),
        ("a,b\n1,\n,2\n3,4\n", {}, ["a", "b"], [[1, NAN], [NAN, 2], [3, 4]]),
        ('a,b\n"1,338",2\n', {}, ["a", "b"], [[1338, 2]]),
        ("7,9\n1,2\n", {"header": True}, ["7", "9"], [[1, 2]]),
        ("a;b\n1,338;2\n", {"decimal": ","}, ["a", "b"], [[1.338, 2]]),
        ("a\n1,5\n2,5\n", {"decimal": ","}, ["a"], [[1.5], [2.5]]),
        ("9 9\n1,2\n", {"skip_lines": 1}, ["column_1", "column_2"], [[1, 2]]),
        ("a,b\n-,-999.0\n1,2\n", {"missing": ["-", "-999"]}, ["a", "b"], [[NAN, NAN], [1, 2]]),
        ("a:b\n1:2\n", {"separator": ":", "format": "csv"}, ["a", "b"], [[1, 2]]),
    ],
)
def test_headers_and_options(read, text, options, columns, values):
    found = read(text, **options)
    assert found[0] == columns
    np.testing.assert_array_equal(found[1], values)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1,338;2\n", "--decimal"),
        ("a\n1,5\n2,5\n", "line 1.*--decimal"),
        ("1,oops,3\n4,5,6\n7,8,9\n", "line 1: column 'column_2' holds 'oops'.*--header"),
        ("1,2\n3,4,5\n6,7,8\n", "line 1: the row has 2 fields"),
        ("a,b\n1,2,3\n4,5,6\n", "line 1: has 2 columns"),
        ("a,b,c\n1,2,3\n4,5\n", "line 3: the row has 2 fields"),
        ("a,b,c\n1,2\n4,5\n", "line 1: has 3 columns, but the rows below have 2"),
        ("a,b\n1,2\noops,4\n", "line 3: column 'a' holds 'oops'"),
        ("a,b\n", "no rows"),
        ("a,b\n1,x\0\n", "NUL byte in line 2"),
        ("\n\n", "no rows"),
        ("a,b\nx,y\n", "no numeric column"),
        ("<?xml version='1.0'?>\n", "XML"),
        (b"PK\x03\x04" + bytes(50), "Excel"),
        (np.random.default_rng(0).bytes(5000), "binary"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_doubt_and_damage_are_explained(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_rows_wider_than_the_sample_are_read(read):
    values = np.arange(3 * 30_000).reshape(3, -1) + 0.5
    text = "\n".join(",".join(map(str, row)) for row in values.tolist())
    np.testing.assert_array_equal(read(text)[1], values)


def test_texts_of_equally_many_words_are_not_split_at_their_spaces(tmp_path):
    (path := tmp_path / "notes.csv").write_text(
        'id,text\na,"sold 43 old cars"\n' + 'b,"prices rose again"\n' * 5
    )
    assert harpist.run("corpus", path, in_process=True).metrics["document_count"] == 6
