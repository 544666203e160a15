"""What a plugin returns is written whole, in order, and reads back the same."""

import csv
import io
import json
import zlib
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from workers import on_workers, run_here

import harpist
from harpist import CollectiveError, Dense, Frame, Job, Sparse, Table, UserError
from harpist.io.results import checksums, csv_tables, numerals
from harpist.runtime.worker import writing

TEXTS = ["=1+1", "+a", "-5", "-x", "@a", "\tx", "\rx", "'q", 'a,"b"\nc', "", "NA", "007", " é "]
MATRIX = np.random.default_rng(0).normal(size=(13, 4)) * (np.arange(52).reshape(13, 4) % 7 > 4)


def everything(job: Job):
    mine = (
        np.arange(13)[job.rank :: max(1, job.size - 1)][::-1]
        if job.rank < max(1, job.size - 1)
        else np.arange(0)
    )
    ragged = Table()
    for id in mine:
        ragged.add(id, np.arange(id % 3))
    return {
        "number": np.float32(0.5),
        "undefined": np.nan,
        "array": MATRIX,
        "matrix": scipy.sparse.csc_array(MATRIX),
        "frame": Frame({"=text": TEXTS, "x": MATRIX[:, 1], "flag": MATRIX[:, 1] > 0}),
        "pandas": pd.DataFrame({"x": [1, 2]}, pd.Index(["a", "b"], name="key")),
        "words": ["a", "b c"],
        "result": {"nested": [1, None]},
        "table": Table.from_rows(mine - 2**62, MATRIX[mine]),
        "ragged": ragged,
        "rows": Frame(
            {"text": [TEXTS[row] for row in mine], "x": MATRIX[mine, 1].astype("f4")}, order=mine
        ),
        "dense": Dense(MATRIX[mine], mine),
        "sparse": Sparse(scipy.sparse.csr_array(MATRIX[mine]), mine),
        "columns": Sparse(scipy.sparse.csr_array(MATRIX[mine]), mine, is_transposed=True),
    }


@on_workers
def test_every_kind_of_value_reads_back_in_every_format(job, folder):
    for output_format in ("csv", "raw-csv", "parquet"):
        with patch.object(writing, "PIECE_BYTES", 40):
            result = run_here(job, everything, output_format=output_format)
        assert result.metrics["number"] == 0.5 and np.isnan(result.metrics["undefined"])
        assert result["frame"]["=text"].tolist() == result["rows"]["text"].tolist() == TEXTS
        assert result["frame"]["x"].tolist() == MATRIX[:, 1].tolist()
        assert result["frame"]["flag"].tolist() == (MATRIX[:, 1] > 0).tolist()
        assert result["rows"]["x"].tolist() == MATRIX[:, 1].astype("f4").tolist()
        assert result["pandas"].to_pandas().to_dict("list") == {"key": ["a", "b"], "x": [1, 2]}
        assert result["words"] == ["a", "b c"] and result["result"] == {"nested": [1, None]}
        assert result["table"]["id"].tolist() == [row - 2**62 for row in range(13)]
        assert result["table"]["value_2"].tolist() == MATRIX[:, 1].tolist()
        assert result["ragged"]["id"].tolist() == [id for id in range(13) for _ in range(id % 3)]
        assert result["array"].tolist() == result["dense"].tolist() == MATRIX.tolist()
        for matrix in (result["matrix"], result["sparse"], result["columns"].T):
            assert matrix.toarray().tolist() == MATRIX.tolist()


def test_the_folder_has_the_documented_form(tmp_path):
    harpist.run(everything, output=tmp_path / "out", seed=7, in_process=True)
    manifest = json.loads((tmp_path / "out/result.json").read_text(), parse_constant=pytest.fail)
    assert [manifest[key] for key in ("format", "plugin", "seed", "workers", "threads")] == [
        2,
        "everything",
        7,
        1,
        1,
    ]
    assert list(manifest["timings"]) == [
        "load",
        "compile",
        "compute",
        "communicate",
        "write",
        "total",
    ]
    assert len(manifest["inputs"][0]["sha256"]) == 64
    assert {path.name for path in tmp_path.glob("**/*")} == {
        *manifest["files"],
        "out",
        "result.json",
        "_SUCCESS",
    }
    assert scipy.sparse.load_npz(tmp_path / "out/columns.npz").shape == (4, 13)


@pytest.mark.parametrize("output_format", ["csv", "raw-csv"])
def test_no_spreadsheet_runs_the_text_unless_raw_csv_is_asked_for(tmp_path, output_format):
    result = harpist.run(everything, output=tmp_path, output_format=output_format, in_process=True)
    with open(tmp_path / "frame.csv", newline="") as file:
        cells = [row[0] for row in csv.reader(file)]
    guarded = ["'=text", "'=1+1", "'+a", "-5", "'-x", "'@a", "'\tx", "'\rx", "''q", *TEXTS[8:]]
    assert cells == (guarded if output_format == "csv" else ["=text", *TEXTS])
    assert any("spreadsheet" in note for note in result.notes) == (output_format == "csv")


@on_workers(counts=(2, 3))
def test_what_is_not_sharded_must_be_the_same_everywhere(job, folder):
    plugins = {
        "'x' in the plugin's result differs": lambda job: {"x": np.full(3, job.rank)},
        "'x' in job.state differs": lambda job: job.state(x=job.rank) and None,
        "id 4 of 'x' is held more than once": lambda job: {"x": Table.from_rows([4], [1.0])},
    }
    for message, plugin in plugins.items():
        with pytest.raises(CollectiveError, match=message):
            run_here(job, plugin)

    def master_alone(job):
        total = job.reduce(Table.from_rows([4], [1.0]))
        return total and {"total": total, "n": 1}

    assert run_here(job, master_alone)["total"]["value"].tolist() == [job.size]


def answer(job: Job, *, value: int = 1):
    if value < 0:
        raise RuntimeError("failed")
    return {f"array_{value}": np.ones(1), "value": value}


def test_an_earlier_result_is_replaced_only_when_asked_and_only_by_a_whole_one(tmp_path):
    def run(**options):
        return harpist.run(answer, output=tmp_path / "out", in_process=True, **options)

    run()
    with pytest.raises(UserError, match="--overwrite"):
        run(value=2)
    with pytest.raises(RuntimeError):
        run(value=-1, overwrite=True)
    assert harpist.load(tmp_path / "out").metrics == {"value": 1}
    assert run(value=2, overwrite=True).metrics == {"value": 2}
    assert sorted(path.name for path in tmp_path.glob("**/*")) == [
        "_SUCCESS",
        "array_2.npy",
        "out",
        "result.json",
    ]
    (tmp_path / "out/notes.txt").write_text("mine")
    with pytest.raises(UserError, match=r"also holds notes\.txt"):
        run(overwrite=True)


def test_other_places_are_refused_before_any_work(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    for output, message in {
        "": "not a Harpist result",
        "mine.txt": "is a file",
        "mine.txt/out": "cannot write",
    }.items():
        with pytest.raises(UserError, match=message):
            harpist.run(answer, value=-1, output=tmp_path / output, overwrite=True, in_process=True)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_load_refuses_what_is_not_a_whole_result_of_a_known_format(tmp_path):
    harpist.run(everything, output=tmp_path, in_process=True)
    (tmp_path / "frame.csv").write_text("'=text,x,flag\na,1,True\n")
    with pytest.raises(UserError, match=r"frame.csv of the result .* is damaged"):
        harpist.load(tmp_path)["frame"]
    (tmp_path / "result.json").write_text(checksums.sealed({"format": 3}).decode())
    with pytest.raises(UserError, match="newer Harpist"):
        harpist.load(tmp_path)
    (tmp_path / "_SUCCESS").unlink()
    with pytest.raises(UserError, match="not a finished"):
        harpist.load(tmp_path)


def test_long_columns_are_spelled_as_short_ones_are():
    random = np.random.default_rng(0)
    odd = [0, -0.0, 1, 1e-3, 1e-5, 1e6, 1e16, 1e22, 0.1, 5e-324, np.nan, np.inf, -np.inf]
    values = np.append(random.normal(size=40_000) * 10.0 ** random.integers(-6, 9, 40_000), odd)
    texts = np.resize(np.array(["a", "", "=1+1", 'é"', "x,\ny", "-3"], object), len(values))
    with np.errstate(over="ignore"):
        columns = [values, values.astype("f4"), values > 0, np.arange(len(values)) - 9, texts]
    frame = harpist.Frame({f"c{n}": column for n, column in enumerate(columns)})[::2]
    spelled = {"": '""', "=1+1": "'=1+1", 'é"': '"é"""', "x,\ny": '"x,\ny"'}
    expected = [
        f"{a.item()!r},{float(str(b))!r},{c},{d},{spelled.get(e, e)}\n".encode()
        for a, b, c, d, e in zip(*(frame[name] for name in frame), strict=True)
    ]
    for many in (1, 10**9):
        with patch.object(csv_tables, "_MANY_CELLS", many):
            batches = list(csv_tables.batches_of_lines(frame, escape=True))
        assert b"".join(lines.text for lines in batches) == b"".join(expected)
        assert [n for lines in batches for n in lines.lengths] == [*map(len, expected)]


def test_floats_get_the_digits_that_python_gives_them():
    random = np.random.default_rng(0)
    for values in [
        random.integers(0, 2**64, 30_000, np.uint64).view("f8"),
        random.integers(0, 2**32, 30_000, np.uint32).view("f4"),
        2.0 ** np.arange(-1074, 1024),
        np.array([float(f"{d}e{e}") for e in range(-324, 310) for d in (1, 5, 9, 123)]),
        np.arange(-500, 500) / 100,
    ]:
        cells = numerals.spelled(values)
        texts = [cells.data[start:stop].tobytes().decode() for start, stop in cells.bounds]
        assert texts == [repr(float(str(value))) for value in values]


@pytest.mark.parametrize("many", [1, 10**9])
def test_coded_texts_are_written_and_read_as_plain_ones(many):
    texts, codes = ["a", "=1", "", "'x,y"], np.arange(300) % 4
    plain = harpist.Frame({"text": [texts[code] for code in codes]})
    coded = harpist.Frame({"text": harpist.Coded(texts, codes)})
    with patch.object(csv_tables, "_MANY_CELLS", many):
        [lines] = csv_tables.batches_of_lines(coded[::-1], escape=True)
    assert (lines.text, lines.escapes) == (b'"\'\'x,y"\n""\n\'=1\na\n' * 75, 150)
    assert coded[[3, 0]].records() == plain[[3, 0]].records()
    parts = [harpist.Frame({"text": cells}) for cells in (harpist.Coded(["b", "c"], [1, 0]), [7])]
    joined = harpist.Frame.concatenate([coded, *parts, coded])["text"].tolist()
    assert joined == [*plain["text"], "c", "b", "7", *plain["text"]]
    assert coded.to_pandas().equals(plain.to_pandas())
    for wrong in ([4], [-1], [0.5]):
        with pytest.raises(ValueError, match="codes must be"):
            harpist.Coded(texts, wrong)


def test_the_checksums_of_two_pieces_give_that_of_the_whole():
    data = np.random.default_rng(0).bytes(70_000)
    for cut in (0, 1, 4097, len(data)):
        first, second = (checksums.checksum_of(io.BytesIO(d)) for d in (data[:cut], data[cut:]))
        assert checksums.joined(first, second) == {"size": len(data), "crc32": zlib.crc32(data)}
