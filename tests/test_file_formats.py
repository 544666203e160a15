"""JSON, Excel, archives, and the folders and Parquet files that other tools export."""

import datetime
import gzip
import io
import json
import os
import sys
import tarfile
import tracemalloc
import zipfile
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from isal import igzip
from support import run
from workers import on_master, on_workers, run_here, write

from harpist import Dense, Documents, Names, Ratings, RawTable, UserError
from harpist.io.data.rows import csr
from harpist.io.options import DocumentOptions, RatingOptions, TableOptions
from harpist.io.storage import archives
from harpist.io.storage.file import File
from harpist.io.storage.listing import list_files
from harpist.runtime.inputs.changes import require_unchanged
from harpist.runtime.inputs.tables import open_table

NAN = np.nan
BOTH = (1, 3)
ROWS = [{"town": "Å, b", "x": 1 / 3, "y": 10}, {"town": "#c", "x": 1e-12}, {"x": -2.5, "y": 30}]
COLUMNS = {"x": [1 / 3, 1e-12, -2.5], "y": [10, NAN, 30]}
CSV = f"x,y\n{1 / 3},10\n1e-12,\n-2.5,30\n"


def listed(job, *paths):
    notes = []
    files = list_files([*map(str, paths)], notes)
    for note in notes:
        job.note(note)
    return files


def in_order(job, row_ids, *columns):
    rows = sorted(r for part in job.allgather([*zip(row_ids, *columns, strict=True)]) for r in part)
    return [row[1:] for row in rows]


def table(job, *paths, **options):
    chunks = open_table(job, listed(job, *paths), TableOptions(**options), {Dense})
    rows = chunks.whole()
    found = in_order(job, rows.row_ids, rows.ids.tolist(), *rows.values.T.tolist())
    ids, *columns = map(list, zip(*found, strict=True))
    named = dict(zip(chunks.columns, columns, strict=True))
    return named | ({"ids": ids} if "id_column" in options else {})


def texts(job, path, column):
    raw, names = RawTable(job, listed(job, path), TableOptions()), Names()
    rows = raw.chunks(texts={raw.find(column, ""): names}).whole()
    return [t for (t,) in in_order(job, rows.row_ids, [names.texts()[c] for c in rows.codes[:, 0]])]


def ratings(job, path, **options):
    read = Ratings.read(job, listed(job, path), RatingOptions(**options))
    users, items = read.user_names.texts(), read.item_names.texts()
    ids = [users[u] for u in read.users], [items[i] for i in read.items]
    return in_order(job, read.row_ids, *ids, read.values)


def documents(job, path, **options):
    seen = []

    def counter(some):
        seen.extend(text.decode() for text in some)
        return csr(np.empty(0, np.int32), np.empty(0), np.zeros(len(some) + 1), 0)

    _, frame = Documents(job, listed(job, path), DocumentOptions(**options)).count(counter)
    return in_order(job, frame.order, seen, *(frame[name].tolist() for name in frame))


def notes(job):
    return " ".join(job.broadcast(job.parts.log.notes))


def lines(rows, end="\n"):
    return "".join(json.dumps(row, ensure_ascii=False) + end for row in rows)


def workbook(**sheets):
    from openpyxl import Workbook

    book, stream = Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for place, cell in rows.items() if isinstance(rows, dict) else ():
            sheet[place] = cell
        for row in rows if isinstance(rows, list) else ():
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def tarred(members, compression="gz"):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in members.items():
            data, info = (
                content.encode() if isinstance(content, str) else content,
                tarfile.TarInfo(name),
            )
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return stream.getvalue()


def parquet(columns, **options):
    pq.write_table(pa.table(columns), stream := io.BytesIO(), **options)
    return stream.getvalue()


@on_workers(counts=BOTH)
def test_json_gives_one_table_however_it_is_saved(job, folder):
    shouted = [ROWS[0], *({key.upper(): v for key, v in row.items()} for row in ROWS[1:])]
    for name, content in {
        "a.jsonl": lines(ROWS),
        "B.JSONL": "\ufeff\r\n" + lines(ROWS, "\r\n\r\n"),
        "c": lines(shouted, "\r").rstrip(),
        "d.json": json.dumps(ROWS),
        "e.json.gz": gzip.compress(json.dumps(ROWS, indent=2).encode()),
        "f.json": json.dumps({"count": 3, "data": ROWS}),
        "g.json": "".join(json.dumps(row, indent=1) for row in ROWS),
    }.items():
        np.testing.assert_equal(table(job, write(job, folder / name, content)), COLUMNS, name)
    assert "under 'data', without 1 other key (count)" in notes(job)
    titled = write(job, folder / "titled", "An export\n" + lines(ROWS))
    np.testing.assert_equal(table(job, titled, skip_lines=1), COLUMNS)


@on_workers(counts=BOTH)
def test_json_keys_may_be_late_nested_or_vectors(job, folder):
    rows = [{"n": n, "pad": "-" * 500, "at": {"lat": 2}, "v": [n, 0.5]} for n in range(3000)]
    rows[-1] |= {"late": 7, "n": "2999"}
    found = table(job, write(job, folder / "t.json", json.dumps(rows)))
    expected = {"n": range(3000), "at.lat": [2] * 3000, "late": [NAN] * 2999 + [7]}
    expected |= {"v_0": range(3000), "v_1": [0.5] * 3000}
    np.testing.assert_equal(found, {name: list(cells) for name, cells in expected.items()})
    cased = write(job, folder / "cased", lines([{"a": 1, "A": 2}, {"A": 3}]))
    np.testing.assert_equal(table(job, cased), {"a": [1, NAN], "A": [2, 3]})


@on_workers(counts=BOTH)
def test_what_cannot_be_read_is_refused_with_its_place_or_name(job, folder):
    for name, content, problem in [
        ("a.jsonl", '{"a": 1}\n\n{"a": \n{"a": 3}\n', "line 3: the object there is not valid"),
        ("a.jsonl", '{"a": 1}\n5\n', "line 2: each row must be an object, not '5'"),
        ("a.jsonl", '{"a": 1}\n{"a": 2}\n{"a": "x"}', "row 3: column 'a' holds 'x'"),
        ("a.jsonl", lines({f"k{n}": 1} for n in range(10_001)), "limit of 10,000"),
        ("a.json", '[{"a": 1},\n{"a": 2}', "line 2: the array has no end"),
        ("a.json", "[[1, 2], [3, 4]]", "must be an object"),
        ("a.json", '{"a": {"0": 1, "1": 2}}', "orient='records'"),
        ("a.json", "[]", "no rows"),
        ("a.arff", "% iris\n\n@RELATION iris\n@attribute a real\n@data\n1\n", "ARFF"),
        ("a.ods", zipped({"mimetype": "x"}), "Save it as .xlsx"),
        ("a.xlsx", workbook(s=[["a"], [1]])[:-40], "a.xlsx is truncated"),
        (
            "a.xlsx",
            workbook(s=[[], ["a", "b"], [1, 1], [1, "#DIV/0!"], [2, 2]]),
            "row 4: .*'#DIV/0!'",
        ),
        ("a.xlsx", workbook(s={"A1": 1, "XFD1048576": 2}), "limit of 20,000,000 cells"),
        ("a.zip", zipped({"t.csv": CSV})[:-9], "a.zip is truncated"),
        ("a.zip", zipped({"t.csv": CSV}, 0).replace(b"-2.5", b"-9.5"), "damaged .*CRC"),
        ("a.zip", zipped({"t.csv": "a\n1\n2\nx\n"}), "a.zip/t.csv, line 4"),
        ("a.tar", tarred({"1.csv": CSV, "2.csv": CSV}, "")[:2048], "a.tar is truncated"),
        ("a.tgz", tarred({"1.csv": CSV})[:-9], "a.tgz is truncated"),
    ]:
        with pytest.raises(UserError, match=problem):
            table(job, write(job, folder / str(len(content)) / name, content))


@on_workers(counts=BOTH)
def test_a_sheet_gives_one_table_however_it_is_laid_out(job, folder):
    rows = [["town", "x", "y"], *([row.get(key) for key in ("town", "x", "y")] for row in ROWS)]
    shifted = [["Sales by town"], [], *([None, *row] for row in rows)]
    for name, content in {
        "a.xlsx": workbook(s=rows),
        "B.XLSX": workbook(empty=[], s=[[], ["Sales by town"], [], *rows], hidden=[[1]]),
        "c.xlsx": workbook(s=[*rows[:2], [], [" "], *rows[2:]]),
        "d": workbook(s=shifted),
    }.items():
        np.testing.assert_equal(table(job, write(job, folder / name, content)), COLUMNS, name)
    assert "an Excel workbook, the sheet 's' and not 1 hidden sheet (hidden)" in notes(job)
    assert texts(job, folder / "a.xlsx", "town") == ["Å, b", "#c", ""]

    path = write(job, folder / "two.xlsx", workbook(Notes=[["n"], [1]], Data=rows))
    for sheet in ("Data", "data", "2"):
        np.testing.assert_equal(table(job, path, sheet=sheet), COLUMNS)
    with pytest.raises(UserError, match=r"2 sheets with data: Notes, Data.*--sheet"):
        table(job, path)
    with pytest.raises(UserError, match="no sheet '3', only Notes, Data"):
        table(job, path, sheet="3")

    day = datetime.date(2024, 1, 2)
    mixed = [["id", "x"], ["007", 1.125], [123456789012345, "2,5"], [day, "=1+1"]]
    path = write(job, folder / "m.xlsx", workbook(s=mixed))
    with pytest.raises(UserError, match="row 4: column 'x' holds '#UNCALCULATED-FORMULA'"):
        table(job, path, decimal=",", id_column="id")
    found = table(job, path, decimal=",", id_column="id", bad_values="missing")
    ids = ["007", "123456789012345", "2024-01-02"]
    np.testing.assert_equal(found, {"x": [1.125, 2.5, NAN], "ids": ids})
    assert "1 formula with no stored result, first in B4" in notes(job)


@on_workers(counts=BOTH)
def test_ratings_and_documents_come_from_every_new_format(job, folder):
    def saved(stem, names, rows):
        objects = [dict(zip(names, row, strict=True)) for row in rows]
        for name, content in {
            "jsonl": lines(objects),
            "json": json.dumps(objects, indent=1),
            "wrapped.json": json.dumps({"data": objects}),
            "xlsx": workbook(s=[["A title"], [], names, *rows]),
            "zip": zipped({"in.xlsx": workbook(s=[names, *rows])}),
            "tar.gz": tarred({"1.jsonl": lines(objects[:1]), "2.json": json.dumps(objects[1:])}),
        }.items():
            yield write(job, folder / f"{stem}.{name}", content)

    for path in saved("r", ["Rating", "User", "item"], [[4.5, 7, "a"], [2, 8, "b"]]):
        assert ratings(job, path) == [("7", "a", 4.5), ("8", "b", 2)], path
    expected = [('one, "two"\nthree', "5", "x"), ("#four", "6", "y")]
    for path in saved("d", ["Text", "id", "kind"], [[t, int(i), k] for t, i, k in expected]):
        assert documents(job, path, keep_columns=["kind"]) == expected, path
    late = write(job, folder / "late", lines([{"text": "a"}, {"TEXT": "b", "kind": "y"}]))
    assert documents(job, late) == [("a", 0), ("b", 1)]
    assert documents(job, late, keep_columns=["kind"]) == [("a", 0, ""), ("b", 1, "y")]
    assert documents(job, write(job, folder / "s.json", '["a", "b"]')) == [("a", 0), ("b", 1)]


@pytest.mark.slow
@on_workers(counts=BOTH)
def test_an_archive_is_read_like_a_folder(job, folder):
    head, first, *rest = CSV.splitlines(keepends=True)
    members = {
        "./d/part-10.parquet": parquet({"x": [-2.5], "y": [30]}),
        "./d/part-2.csv.gz": gzip.compress((head + first + rest[0]).encode()),
        "__MACOSX/d/._part-2.csv": "\0",
        "d/.DS_Store": "\0",
    }
    for name, content in {
        "a.zip": zipped(members),
        "B.ZIP": zipped({"d\\T.CSV": CSV.replace("\n", "\r\n")}, zipfile.ZIP_STORED),
        "c.tar": tarred(members, ""),
        "d.tar.xz": tarred(members, "xz"),
        "e.tgz": tarred({"inner.zip": zipped({"innermost.tar.gz": tarred(members)})}),
        "download": zipped({"../../escaped.csv": CSV}),
        "not-really.zip": CSV,
    }.items():
        np.testing.assert_equal(table(job, write(job, folder / name, content)), COLUMNS, name)
    assert not any("escaped.csv" in names for _, _, names in os.walk(folder.parent.parent))

    large = "n\n" + "".join(f"{n}\n" for n in range(200_000))
    path = write(job, folder / "two.zip", zipped({"README": "Hello", "a/large.csv": large}))
    for pattern in ("a", "a/large.csv", "*/*.csv"):
        assert table(job, path / pattern) == {"n": [*range(200_000)]}
    with pytest.raises(UserError, match=r"Did you mean large\.csv"):
        table(job, path / "a/larg.csv")
    essays = write(job, folder / "e.tar.gz", tarred({"e/b.txt": "two\nlines", "e/a.txt": "one"}))
    assert documents(job, essays) == [("one", "a.txt"), ("two\nlines", "b.txt")]


@on_workers(counts=BOTH)
def test_a_changed_archive_is_noticed_and_read_anew(job, folder):
    path = write(job, folder / "a.zip", zipped({"t.csv": "x\n1\n2\n"}))
    result = run_here(job, "moments", path)
    assert [entry["path"] for entry in result.inputs] == [f"{path}/t.csv"]
    files = listed(job, path)
    require_unchanged(job, files, is_strict=True)
    write(job, path, zipped({"t.csv": "x\n3\n4\n"}))
    with pytest.raises(UserError, match=r"a\.zip changed while"):
        require_unchanged(job, files, is_strict=True)
    assert table(job, path) == {"x": [3, 4]}
    assert run_here(job, "moments", path).inputs != result.inputs


def test_a_compressed_tar_is_expanded_once_whatever_the_order_of_reading(tmp_path):
    path = tmp_path / "a.tar.gz"
    path.write_bytes(tarred({f"{n}.txt": str(n) for n in range(300)}))
    files = list_files([str(path)], [])
    with patch.object(igzip, "open", wraps=igzip.open) as opened:
        assert [int(file.open().read()) for file in files[::-1]] == [*range(300)][::-1]
    assert opened.call_count == 1


def test_archives_past_the_limits_are_refused_in_little_memory(tmp_path):
    huge, long = tarfile.TarInfo("zeros"), tarfile.TarInfo("name")
    huge.size, long.size, long.type = 1 << 30, 1 << 27, tarfile.GNUTYPE_LONGNAME
    stated = bytearray(zipped({"zeros": "0"}))
    at = stated.index(b"PK\x01\x02") + 24
    stated[at : at + 4] = (1 << 31).to_bytes(4, "little")
    nested = CSV
    for _ in range(4):
        nested = zipped({"in.zip": nested})
    many = dict.fromkeys(map(str, range(51)), "")
    for name, content, problem in [
        ("a.tgz", gzip.compress(huge.tobuf()), "expands past the limit"),
        ("b.tgz", gzip.compress(long.tobuf()), "header past the limit"),
        ("c.zip", stated, "expands past the limit"),
        ("d.zip", nested, "deeper than the limit of 3"),
        ("e.zip", zipped(many), "more members than the limit"),
        ("f.tgz", tarred(many), "more members than the limit"),
        ("g.zip", zipped({"t.csv": CSV}, zipfile.ZIP_BZIP2), "not compressed by deflate"),
    ]:
        (tmp_path / name).write_bytes(content)
        tracemalloc.start()
        with patch.object(archives, "MAX_MEMBERS", 50), pytest.raises(UserError, match=problem):
            list_files([str(tmp_path / name)], [])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 8 << 20


@on_workers(counts=BOTH)
def test_partition_folders_are_columns(job, folder):
    top = folder / "run=1" / "sales"
    write(job, top / "year=2023/town=a%2Fb/0.part", "x\n1\n2\n")
    write(job, top / "year=2024/town=__HIVE_DEFAULT_PARTITION__/p.parquet", parquet({"x": [3]}))
    write(job, top / "year=__HIVE_DEFAULT_PARTITION__/town=c/p.jsonl", '{"x": 4}')
    write(job, top / "year=2023/town=a%2Fb/more.csv.part", "x\n99\n")
    expected = {"x": [1, 2, 3, 4], "year": [2023, 2023, 2024, NAN]}
    for paths in ([top], [top / "year=*"], sorted(top.iterdir())):
        np.testing.assert_equal(table(job, *paths), expected)
    assert "1 file still being copied" in notes(job)
    assert texts(job, top, "town") == ["a/b", "a/b", "", "c"]
    assert table(job, top, columns=["year"], id_column="town")["ids"] == ["a/b", "a/b", "", "c"]
    assert table(job, top / "year=2023") == {"x": [1, 2]}
    with pytest.raises(UserError, match="'town' the value 'a/b', which is not a number"):
        table(job, top, columns=["town"])
    write(job, folder / "r/user=7/a.csv", "item,rating\na,5\n")
    assert ratings(job, folder / "r") == [("7", "a", 5)]


@on_workers(counts=BOTH)
def test_columns_that_later_files_add_or_drop_are_missing_there(job, folder):
    write(job, folder / "1.csv", "a,b\n1,2\n")
    write(job, folder / "2.parquet", parquet({"c": [5], "B": [4], "a": [3]}))
    write(job, folder / "3.csv.gz", gzip.compress(b"c,a\n7,6\n"))
    np.testing.assert_equal(
        table(job, folder), {"a": [1, 3, 6], "b": [2, 4, NAN], "c": [NAN, 5, 7]}
    )
    assert f"'c' is missing in the rows of 1 file without it: {folder}/1.csv" in notes(job)
    with pytest.raises(UserError, match="lacks b, c and adds d"):
        table(job, write(job, folder / "4.csv", "a,d\n1,2\n").parent)


@on_workers(counts=BOTH)
def test_vectors_are_numeric_columns(job, folder):
    def vector(values, indices=None):
        size = None if indices is None else 2
        return {"type": int(indices is None), "size": size, "indices": indices, "values": values}

    columns = {
        "s": [None, vector([1.0, 2.0]), vector([3.0], [1]), vector([], [])],
        "list": [[1], None, [None], [4]],
        "fixed": pa.array([[1], [2], [3], [4]], pa.list_(pa.float32(), 1)),
        "ragged": [[1], [1, 2], [], None],
    }
    path = write(job, folder / "v.parquet", parquet(columns, row_group_size=3))
    spark = {"s_0": [NAN, 1, 0, 0], "s_1": [NAN, 2, 3, 0]}
    others = {"list_0": [1, NAN, NAN, 4], "fixed_0": [1, 2, 3, 4]}
    np.testing.assert_equal(table(job, path), spark | others)
    np.testing.assert_equal(table(job, path, columns=["s"]), spark)
    np.testing.assert_equal(table(job, path, exclude=["s"]), others)
    for last, problem in ((vector([1.0]), "holds 1 numbers"), (vector([1.0], [2]), "outside")):
        content = parquet({"s": [vector([1.0], [0]), last]}, row_group_size=1)
        with pytest.raises(UserError, match=f"row 2: column 's' .*{problem}"):
            table(job, write(job, folder / "bad.parquet", content))


@on_workers(counts=BOTH)
def test_the_index_of_pandas_is_read_only_if_it_is_named(job, folder):
    import pandas

    for index in (pandas.Index([9, 5, 7], name="key"), pandas.RangeIndex(9, 3, -2, name="key")):
        content = pandas.DataFrame({"x": [1, 2, 3]}, index).to_parquet(row_group_size=2)
        path = write(job, folder / "f.parquet", content)
        assert table(job, path) == {"x": [1, 2, 3]}
        assert table(job, path, id_column="key")["ids"] == [*map(str, index)]
        assert table(job, path, columns=["key"]) == {"key": [*index]}
        assert RawTable(job, listed(job, path), TableOptions()).chosen() == [0]
    assert "Left out pandas' index: key" in notes(job)


def test_nanoseconds_need_no_pandas():
    code = """
import sys
class NoPandas:
    def find_spec(self, name, *rest):
        if name == "pandas":
            raise ImportError(name)
sys.meta_path.insert(0, NoPandas())
import pyarrow as pa
from harpist.io.data.arrow import as_texts
for kind in pa.timestamp("ns"), pa.timestamp("ns", "+01:00"):
    print(*as_texts(pa.array([10**9, None, 10**9 + 5, -1], kind)), sep="|")
"""
    assert run(sys.executable, "-c", code).stdout.splitlines() == [
        "1970-01-01 00:00:01||1970-01-01 00:00:01.000000005|1969-12-31 23:59:59.999999999",
        "1970-01-01 01:00:01+01:00||1970-01-01 01:00:01.000000005+01:00|"
        "1970-01-01 00:59:59.999999999+01:00",
    ]


def delta(path):
    from deltalake import write_deltalake

    for x, part in (([100, 200], [1, 2]), ([1, 2], [1, None])):
        rows = pa.table({"x": x, "part": part, "town": ["a b/%"] * 2})
        write_deltalake(path, rows, mode="overwrite", partition_by=["part", "town"])


@on_workers(counts=BOTH)
def test_a_delta_table_is_read_through_its_log_however_it_is_named(job, folder):
    on_master(job, lambda: delta(folder / "t"))
    files = sorted(folder.rglob("*.parquet"))
    for paths in ([folder / "t"], [folder], [folder / "t/*/*/*.parquet"], files):
        np.testing.assert_equal(table(job, *paths), {"x": [1, 2], "part": [1, NAN]})
    assert "is a Delta table, read at version 1. Skipped 2 files" in notes(job)
    assert table(job, folder / "t/part=1") == {"x": [1], "part": [1]}
    assert texts(job, folder, "town") == ["a b/%"] * 2


def test_tables_whose_live_rows_are_not_known_are_refused_by_name(tmp_path):
    def refused(path, problem):
        with pytest.raises(UserError, match=problem):
            list_files([str(path)], [])

    delta(root := tmp_path / "t")
    with patch.dict(sys.modules, deltalake=None):
        refused(root, r"Delta table.*\[delta\]")
    log = [json.loads(line) for f in sorted(root.glob("_delta_log/*.json")) for line in f.open()]
    add = [action["add"] for action in log if "add" in action][-1]
    vector = {"storageType": "u", "pathOrInlineDv": "ab^-aqEH.-t@S}K{vb[*k^", "offset": 4}
    vector |= {"sizeInBytes": 40, "cardinality": 1}
    features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7} | features
    commit = root / f"_delta_log/{2:020}.json"
    commit.write_text(lines([{"protocol": protocol}, {"add": add | {"deletionVector": vector}}]))
    refused(root, "Delta table with deletion vectors")
    commit.write_text(lines([{"add": add | {"path": "gone.parquet"}}]))
    refused(root, "1 file that cannot be found")

    from deltalake import write_deltalake

    mapping = {"delta.columnMapping.mode": "name"}
    write_deltalake(tmp_path / "mapped", pa.table({"x": [1]}), configuration=mapping)
    refused(tmp_path / "mapped", "Delta table with column mapping")

    for kind, marker in (("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/x")):
        for name in (marker, "data/1.parquet", "data/2.parquet"):
            os.makedirs((tmp_path / kind / name).parent, exist_ok=True)
            (tmp_path / kind / name).touch()
        for inside in ("", "data", "*/*.parquet"):
            refused(tmp_path / kind / inside, f"{kind} table")
    assert list_files([str(one := tmp_path / "Hudi/data/1.parquet")], []) == [File.at(one)]


@on_workers(counts=(1,))
def test_no_other_column_stands_in_for_a_text_that_the_first_row_lacks(job, folder):
    for first in ({"id": "a"}, {"title": "a"}):
        path = write(job, folder / "d.jsonl", lines([first, {"id": "b", "text": "owl"}]))
        assert [row[0] for row in documents(job, path)] == ["", "owl"]
    with pytest.raises(UserError, match="no column named text"):
        documents(job, write(job, folder / "d.csv", "id\na\nb\n"))


@on_workers(counts=(1,))
def test_an_old_workbook_is_read_like_a_new_one(job, folder):
    """xlwt wrote it: an empty sheet, and one with a title, merged cells, per cents and dates."""
    pytest.importorskip("xlrd")
    path = os.path.join(os.path.dirname(__file__), "old-workbook.xls")
    assert table(job, path) == {"x": [1.5, 2, 7], "share": [0.1, 0.25, 0.5]}
    assert texts(job, path, "town") == ["N", "N", "S"]
    assert texts(job, path, "day") == ["2024-01-03", "2024-01-04", "2024-01-05"]
