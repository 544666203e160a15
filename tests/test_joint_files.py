"""All workers write a large result's files, on a disk and in remote storage."""

import io
import zipfile
from unittest.mock import patch

import numpy as np
import scipy.sparse
from workers import on_workers, run_here

from harpist import Dense, Frame, Sparse
from harpist.io.results import output
from harpist.io.results.output import Output
from harpist.runtime.worker import writing


def matrix_of(count):
    """Rows of 0 to 8 entries."""
    rows = np.arange(count)[:, None]
    return np.where(np.arange(8) < rows % 9, rows + 0.5, 0)


def large(job, *, count: int = 300):
    mine = np.array_split(np.arange(count).reshape(-1, 10), 3)
    rounds = [blocks[job.rank :: job.size].ravel() for blocks in mine]
    whole, rows = matrix_of(count), np.concatenate(rounds)
    return {
        "dense": Dense(whole[rows], rows),
        "table": Frame({"row": rows, "root": np.sqrt(rows)}, order=rows),
        "sparse": (Sparse(scipy.sparse.csr_array(whole[ids]), ids) for ids in rounds),
    }


def assert_whole(result, count):
    result.verify()
    files = {name: stream.read() for name, stream in result.stored_files()}
    assert np.array_equal(np.load(io.BytesIO(files["dense.npy"])), matrix_of(count))
    assert np.array_equal(result["table"]["root"], np.sqrt(np.arange(count)))
    assert zipfile.ZipFile(io.BytesIO(files["sparse.npz"])).testzip() is None
    matrix = scipy.sparse.load_npz(io.BytesIO(files["sparse.npz"]))
    assert np.array_equal(matrix.toarray(), matrix_of(count))


def in_small_parts(job):
    writing.PIECE_BYTES, output._JOINED_BYTES = 200, 1000
    return large(job)


@on_workers
def test_every_worker_writes_a_part_of_each_file(job, folder):
    for longest in (1 << 30, 700):  # With the second, each writes several.
        with (
            patch.multiple(writing, PIECE_BYTES=200, _LONGEST_RUN_BYTES=longest),
            patch.object(
                Output, "create_part", autospec=True, side_effect=Output.create_part
            ) as parts,
        ):
            assert_whole(run_here(job, large, threads=2), 300)
        assert {call.args[1] for call in parts.mock_calls} == {
            "dense.npy",
            "table.csv",
            "sparse.npz",
        }
