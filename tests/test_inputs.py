"""What plugin authors can ask of their inputs: rows that line up, float32, and sharded ids."""

import gzip
import io
import tracemalloc
from typing import Annotated
from unittest.mock import patch

import numpy as np
import pytest
from workers import on_workers, run_here, write

import harpist
from harpist import Chunks, Dense, Job, Numbering, Ratings, Table, UserError
from harpist.io.formats.tables import delimited
from harpist.runtime.inputs import aligning


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def held(job: Job, x: Dense, y: Dense, *, other: Dense | None = None):
    assert x.row_ids.tolist() == y.row_ids.tolist() == y.values[:, 0].tolist()
    assert (x.values[:, 0] == 3 * y.values[:, 0]).all()
    return {"x": x, "others": job.allreduce(len(other))}


def streamed(job: Job, x: Chunks[Dense], y: Chunks[Dense], *, other: Dense | None = None):
    assert x.whole().row_ids.tolist() == other.row_ids.tolist()
    rows = 0
    for features, labels in zip(x, y, strict=True):
        assert (features.values[:, 0] == 3 * labels.values[:, 0]).all()
        rows += len(features)
    return {"rows": job.allreduce(rows)}


@on_workers
def test_tables_with_equally_many_rows_line_up_whatever_their_formats(job, folder):
    lines = [f"{3 * n},{'0' * (n // 40)}1\n" for n in range(2000)]  # Later rows are longer.
    write(job, folder / "x/1.csv", "".join(lines[:1500]))
    write(job, folder / "x/2.csv.gz", gzip.compress("".join(lines[1500:]).encode()))
    y = write(job, folder / "y.npy", npy(np.arange(2000)))
    short = write(job, folder / "short.npy", npy(np.arange(7)))
    result = run_here(job, held, folder / "x", y, other=short)
    assert result["x"][:, 0].tolist() == list(range(0, 6000, 3)) and result.metrics["others"] == 7
    with patch.multiple(aligning, _CHUNK_CELLS=300, _HELD_BYTES=5000):
        assert run_here(job, streamed, folder / "x", y, other=y).metrics["rows"] == 2000


def narrow(
    job: Job,
    rows: Annotated[Dense, np.float32],
    *,
    chunks: Chunks[Annotated[Dense, np.float32]] | None = None,
):
    assert {each.values.dtype for each in [rows, *(chunks or ())]} == {np.dtype("f4")}
    return {"rows": rows}


@on_workers(counts=(1, 3))
def test_a_plugin_can_ask_for_float32(job, folder):
    for name, content in {"t.csv": "0.1,2\n3,4\n", "t.svm": "1 1:0.1 2:2\n0 1:3 2:4\n"}.items():
        path = write(job, folder / name, content)
        rows = run_here(job, narrow, path, chunks=path)["rows"]
        assert rows.dtype == "f4" and rows.tolist() == np.float32([[0.1, 2], [3, 4]]).tolist()


def test_float32_is_never_widened_and_what_does_not_fit_is_refused(tmp_path):
    def peak(job: Job, rows: Chunks[Annotated[Dense, np.float32]]):
        tracemalloc.start()
        chunks = list(rows)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return {"share": most / sum(chunk.values.nbytes for chunk in chunks)}

    assert harpist.run(peak, np.ones((20_000, 50), "f4"), in_process=True).metrics["share"] < 1.2
    with pytest.raises(UserError, match=r"beyond 3\.4e38"):
        harpist.run(narrow, np.array([[1e300]]), in_process=True)

    def wrong(job: Job, rows: Annotated[Dense, np.int8]): ...

    with pytest.raises(UserError, match="asks for int8"):
        harpist.run(wrong, np.eye(2))


def numbered(job: Job, ratings: Ratings):
    users = Numbering(job, ratings.user_names, sharded=True)
    assert not hasattr(users, "counts") and len(users.share) <= -(-len(users) // job.size)
    counts = Table.from_rows(np.array(users.share, int), users.share_counts)
    return {"users": users.per_id(count=counts)}


@on_workers
def test_sharded_ids_are_numbered_by_first_appearance(job, folder):
    users = [f"u{n}" for n in np.random.default_rng(0).zipf(1.3, 3000)]
    path = write(job, folder / "r.csv", "user,item,rating\n" + "".join(f"{u},a,1\n" for u in users))
    found = run_here(job, numbered, path)["users"]
    assert found["id"].tolist() == list(dict.fromkeys(users))
    assert found["count"].tolist() == [users.count(user) for user in found["id"]]


def test_small_files_that_are_alike_are_detected_once_and_odd_ones_by_themselves(tmp_path):
    rows = "".join(f"{n}.5;x\n" for n in range(9))
    odd = {7: "a;b\n2,5;x\n", 11: "b;a\nx;2.5\n", 13: "a;b\n# a comment\n2.5;x\n", 17: "a;b\n"}
    for number in range(30):
        (tmp_path / f"part-{number}.csv").write_text(odd.get(number, f"a;b\n{rows}"))
    with patch.object(delimited, "detect", wraps=delimited.detect) as detect:
        moments = harpist.run("moments", tmp_path, in_process=True)["moments"]
    assert detect.call_count == 1 + len(odd)
    assert (moments["count"][0], moments["sum"][0]) == (26 * 9 + 3, 26 * 40.5 + 7.5)
