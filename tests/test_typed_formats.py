"""Workbooks, JSON, Parquet, vectors and logs, as people really keep them."""

import datetime as dt
import io
import json
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
from openpyxl import Workbook
from openpyxl.worksheet.table import Table
from test_file_formats import listed, notes, parquet, table, texts
from workers import on_master, on_workers, run_here, write

import harpist
from harpist import Documents, Job, Pairs, Ratings, RawTable, UserError
from harpist.io.options import RatingOptions, TableOptions
from harpist.learn.pairs import pairs_in

NAN = np.nan
BOTH = (1, 3)


def sheet(rows, merged=(), formats=None, totals=None):
    book, stream = Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for place, format in (formats or {}).items():
        book.active[place].number_format = format
    if totals:
        book.active.add_table(Table(displayName="t", ref=totals, totalsRowCount=1))
    book.save(stream)
    return stream.getvalue()


@on_workers(counts=BOTH)
def test_a_sheets_headings_footnotes_and_totals_are_no_rows(job, folder):
    names, rows = ["shop", "x", "y"], [["a", 17, 2.5], ["b", 41, 3.25], ["c", 23, 9]]
    plain = {"x": [17, 41, 23], "y": [2.5, 3.25, 9]}
    grouped = {f"2024 {name}": cells for name, cells in plain.items()}
    for number, (content, expected, said) in enumerate([
        (sheet([names, [None, "[kg]", "m/s"], *rows]), plain, "row of units"),
        (sheet([["Sales"], names, *rows], ["A1:C1"]), plain, "(from 'Sales')"),
        (sheet([["shop", 2024], [None, "x", "y"], *rows], ["A1:A2", "B1:C1"]), grouped, "two rows"),
        (sheet([names, *rows, [None, 3, 9]], totals="A1:C5"), plain, "totals in row 5"),
        (sheet([names, *rows, ["Zusammen", 81, 14.75]]), plain, "total of the others"),
        (sheet([names, *rows, [], ["Source: our own count"]]), plain, "below the table"),
        (sheet([[*names, "z"], *([*row, "#SPILL!"] for row in rows)]), plain, "shop, z"),
    ]):  # fmt: skip
        job.parts.log.notes.clear()
        assert table(job, write(job, folder / f"{number}.xlsx", content)) == expected, said
        assert said in notes(job), notes(job)
    for number, (content, problem) in enumerate([
        (sheet([names, ["name", "sold", "price"], *rows]), "second header row.*--skip-lines 1"),
        (sheet([names[:2], ["a", "#DIV/0!"], ["b", 1], ["c", 2]]), "row 2: .*#DIV/0!"),
        (sheet([names, ["a", "-", "-"], *rows]), "row 2: column 'x' holds '-'"),
        (sheet([names, *rows, ["Total", 100, 50]]), "--skip-footer 1"),
    ]):  # fmt: skip
        with pytest.raises(UserError, match=problem):
            table(job, write(job, folder / f"refused-{number}.xlsx", content))


@on_workers(counts=BOTH)
def test_a_sheets_cells_are_what_they_show(job, folder):
    hours = [dt.timedelta(hours=n) for n in (1, 30, 2)]
    rows = [["town", "share", "wait", "fee"], ["N", 0.1, hours[0], 5], [None, "7%", hours[1], 6]]
    formats = {"B2": "0%", "B4": "0.0%", "D2": '"$"0', "D3": "0 [$€-407]"}
    content = sheet([*rows, ["S", 0.4, hours[2], 8]], ["A2:A3"], formats)
    path = write(job, folder / "a.xlsx", content)
    assert texts(job, path, "town") == ["N", "N", "S"]
    assert table(job, path, exclude=["fee"]) == {"share": [0.1, 0.07, 0.4]}
    assert "1 duration column: wait" in notes(job)
    assert table(job, path, columns=["wait"]) == {"wait": [3600, 108_000, 7200]}
    with pytest.raises(UserError, match="row 3: column 'fee' mixes currencies"):
        table(job, path)
    with pytest.raises(UserError, match="row 3: column 'share' mixes per cents"):
        table(job, write(job, folder / "b.xlsx", sheet(rows)))


@on_workers(counts=BOTH)
def test_json_rows_are_found_under_any_key_and_keys_may_be_sparse(job, folder):
    rows = [{"x": 1}, {"x": 2}]
    for number, content in enumerate([
        {"total": 2, "shops": rows, "errors": []},
        {"status": 200, "reply": {"page": 1, "hits": rows}},
        {"links": [{"to": "a"}], "data": rows},
    ]):  # fmt: skip
        path = write(job, folder / f"{number}.json", json.dumps(content))
        assert table(job, path) == {"x": [1, 2]}
    with pytest.raises(UserError, match="one object, with the keys a, b"):
        table(job, write(job, folder / "two.json", json.dumps({"a": rows, "b": rows})))
    with pytest.raises(UserError, match="line 1: each row must be an object, not '// An export'"):
        table(job, write(job, folder / "c.json", "// An export\n" + json.dumps(rows, indent=1)))
    sparse = [{f"k{n % 50}": n} for n in range(200)]
    found = table(job, write(job, folder / "sparse.json", json.dumps(sparse)))
    np.testing.assert_equal(found, {key: [row.get(key, NAN) for row in sparse] for key in found})
    assert len(found) == 50


@on_workers(counts=BOTH)
def test_vectors_may_be_written_as_text(job, folder):
    cells = ["[0.5, -1e-3]", None, "[ 2.  3.]", "{4,5}"]
    csv = "n,v\n" + "".join(f'{n},"{cell or ""}"\n' for n, cell in enumerate(cells))
    elements = {"v_0": [0.5, NAN, 2, 4], "v_1": [-0.001, NAN, 3, 5]}
    for name, content in {"a.csv": csv, "a.parquet": parquet({"n": range(4), "v": cells})}.items():
        path = write(job, folder / name, content)
        np.testing.assert_equal(table(job, path), {"n": [0, 1, 2, 3]} | elements)
        np.testing.assert_equal(table(job, path, columns=["v"]), elements)
        raw = RawTable(job, listed(job, path), TableOptions())
        assert (raw.vectors, raw.kinds([2]), raw.sample(3)[0]) == (
            {"v": [2, 3]},
            ["number"],
            "-0.001",
        )
    with pytest.raises(UserError, match=r"line 32: column 'v' holds '\[1\]', not a vector of 2"):
        table(job, write(job, folder / "b.csv", "n,v\n" + '1,"[1, 2]"\n' * 30 + "1,[1]\n"))


@on_workers(counts=BOTH)
def test_parquet_is_checked_and_its_odd_columns_are_skipped(job, folder):
    depth = np.float32([1, -999.9, 3])
    odd = {"key": pa.array([b"\xff" * 16] * 3, pa.uuid()), "tags": [["a"], [], None]}
    path = write(job, folder / "a", parquet({"depth": depth} | odd))
    np.testing.assert_equal(table(job, path, missing=["-999.9"]), {"depth": [1, NAN, 3]})
    assert texts(job, path, "key")[0] == "ffffffff-ffff-ffff-ffff-ffffffffffff"
    np.save(stream := io.BytesIO(), depth)
    found = table(job, write(job, folder / "a.npy", stream.getvalue()), missing=["-999.9"])
    np.testing.assert_equal(found, {"column_1": [1, NAN, 3]})

    settings = {"write_page_checksum": True, "compression": "none", "write_statistics": False}
    content = parquet({"x": [1.25]}, **settings)
    flipped = content.replace(np.float64(1.25).tobytes(), np.float64(1.5).tobytes())
    with pytest.raises(UserError, match="damaged"):
        table(job, write(job, folder / "b", flipped))
    with pytest.raises(UserError, match="row 3: column 'x' mixes per cents"):
        table(job, write(job, folder / "c", parquet({"x": ["1", "2", "3%"]}, row_group_size=2)))


@on_workers(counts=BOTH)
def test_no_column_of_a_log_with_a_header_is_taken_by_its_position(job, folder):
    def columns(kind, header, **flags):
        path = write(job, folder / header, f"{header}\n" + "7," * header.count(",") + "7\n")
        return ",".join(kind.stream(job, listed(job, path), RatingOptions(**flags)).columns)

    assert columns(Pairs, "InvoiceNo,StockCode,Qty,UnitPrice,CustID") == "CustID,StockCode,Qty"
    assert columns(Pairs, "order_id,user,item,price") == "user,item"
    assert columns(Pairs, "user,item,plays", rating_column="none") == "user,item"
    assert columns(Ratings, "date,user,wine,rating") == "user,wine,rating"
    assert columns(Ratings, "user,item,timestamp,liking") == "user,item,liking"
    assert columns(Ratings, "id,a,date,b,c", by_position=True) == "a,b,c"
    assert pairs_in({"a": ["x"], "b": ["y"]}, SimpleNamespace(options={}))[1].texts == ["y"]
    for kind, header, flag in [
        (Pairs, "from,to", "--user-column and --item-column"),
        (Pairs, "user,shop,wine", "--item-column"),
        (Pairs, "user,order_no", "--item-column"),
        (Ratings, "user,item,price", "--rating-column"),
    ]:
        with pytest.raises(UserError, match=f"Pass {flag}"):
            columns(kind, header)


@on_workers(counts=BOTH)
def test_ids_that_have_lost_digits_are_refused(job, folder):
    late = "user,item\n" + "1,1e+05\n" * 3000 + "1,9.78014E+12\n"
    for name, content in {"a": late, "b": parquet({"user": [1], "item": [1.29405e18]})}.items():
        with pytest.raises(UserError, match=r"'item' has ids like (9.78|1.29).*lost digits"):
            Pairs.read(job, listed(job, write(job, folder / name, content)), RatingOptions())


def labelled(job: Job, table: RawTable):
    rows = table.chunks().whole()
    return {"x": rows.values.toarray(), "y": rows.labels, "first": table.first_index}


def counted(job: Job, documents: Documents):
    return {"counts": documents.count(None)[0].toarray()}


def test_sparse_data_in_memory_is_handed_over_as_it_is():
    dense = np.array([[0, 0, 0], [2, 7, 0], [0, 1, 0], [0, 0, 0]])
    matrix, targets = scipy.sparse.coo_array(dense), [0.1, 1 / 3, 2, -1]
    result = harpist.run(labelled, matrix, targets, in_process=True)
    np.testing.assert_equal([result["x"], result["y"], result["first"]], [dense, targets, 0])
    np.testing.assert_equal(harpist.run(counted, matrix, in_process=True)["counts"], dense)
    with pytest.raises(UserError, match="row 2 has a negative count"):
        harpist.run(counted, -matrix, in_process=True)


@on_workers(counts=BOTH)
def test_a_delta_table_has_the_columns_and_types_of_its_log(job, folder):
    def save():
        from deltalake import write_deltalake

        for rows in ({"a": [1], "zip": ["01"]}, {"zip": ["7"], "b": [2], "c": [3], "d": [4]}):
            write_deltalake(
                folder / "t",
                pa.table(rows),
                partition_by=["zip"],
                mode="append",
                schema_mode="merge",
            )

    on_master(job, save)
    raw = RawTable(job, listed(job, folder / "t"), TableOptions())
    assert list(raw.columns) == ["a", "zip", "b", "c", "d"]
    assert raw.kinds([0, 1]) == ["number", "text"]
    np.testing.assert_equal(
        table(job, folder / "t", columns=["a", "d"]), {"a": [1, NAN], "d": [NAN, 4]}
    )


@on_workers(counts=BOTH)
def test_currencies_may_not_differ_between_files(job, folder):
    for number, sign in enumerate(["", "$", "€"]):
        write(job, folder / f"{number}.csv", f"n,fee\n1,{sign}5\n")
    assert table(job, folder, exclude=["fee"]) == {"n": [1, 1, 1]}
    with pytest.raises(UserError, match=r"2\.csv, column 'fee' mixes currencies"):
        table(job, folder)


@on_workers(counts=BOTH)
def test_text_may_have_a_second_header_row_too(job, folder):
    for number in (1, 2):
        write(job, folder / f"in/{number}.csv", "t,heat\ns,°C\n" + f"{number},20\n" * 6)
    assert table(job, folder / "in") == {"t": [1] * 6 + [2] * 6, "heat": [20] * 12}
    path = write(job, folder / "g.csv", "shop,Sales,\n,units,price\na,1,2\nb,3,5\n")
    assert table(job, path) == {"Sales units": [1, 3], "Sales price": [2, 5]}


@on_workers(counts=BOTH)
def test_a_table_without_numbers_serves_only_for_groups(job, folder):
    path = write(job, folder / "t.csv", "plan,churn\n" + "a,yes\na,no\nb,no\n" * 3)
    assert run_here(job, "moments", path, by=["plan"]).metrics["groups"] == 2
    with pytest.raises(UserError, match="no numeric column, only text in plan, churn"):
        run_here(job, "moments", path)
