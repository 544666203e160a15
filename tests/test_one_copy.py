"""Workers share a model's arrays, and fetch a remote file in few requests."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from test_hdfs import mock

import harpist
from harpist import Chunks, Dense, Frame, Job, Result, UserError
from harpist.algorithms.recommenders.scoring import side

VALUES = np.arange(300_000.0)


def stored(job: Job, *, times: int = 1):
    return {"values": VALUES * times, "texts": Frame({"text": ["a", "b" * 3_000_000, "c"]})}


def using(job: Job, model: Result):
    values = model["values"]
    assert type(values) is np.ndarray
    assert f"{model.path}/values.npy" in Path("/proc/self/maps").read_text()
    values[0] = -1
    assert harpist.load(model.path)["values"][0] == 0
    harpist.run(stored, times=2, output=model.path, overwrite=True, in_process=True)
    shutil.rmtree(model.path)
    assert values.sum() == VALUES.sum() - 1


def test_a_job_maps_a_stored_array_which_stays_writable_and_outlives_its_result(tmp_path):
    model = harpist.run(stored, output=tmp_path / "model", in_process=True)
    assert [*map(len, model["texts"]["text"])] == [1, 3_000_000, 1]
    with pytest.raises(UserError, match="deleted or moved while the job was running"):
        harpist.run(using, model, in_process=True)


def test_a_damaged_array_is_refused_before_it_is_mapped(tmp_path):
    model = harpist.run(stored, output=tmp_path / "model", in_process=True)
    with open(tmp_path / "model/values.npy", "r+b") as file:
        file.seek(1_000_000)
        file.write(b"damage")
    with pytest.raises(UserError, match="is damaged"):
        harpist.run(using, model, in_process=True)


@pytest.mark.parametrize("hashed", [hash, len])
def test_many_ids_are_found_by_their_hashes_even_if_those_collide(monkeypatch, hashed):
    monkeypatch.setattr(side, "_FEW_IDS", 2)
    monkeypatch.setattr(side, "hash", hashed, raising=False)
    index = pickle.loads(pickle.dumps(side._Index(np.array(["b", "a", "007", "é"], object))))
    assert index.rows(np.array(["007", "7", "é", "b", ""], object)).tolist() == [2, -1, 3, 0, -1]


def summed(job: Job, rows: Chunks[Dense]):
    return {"total": sum(chunk.values.sum() for chunk in rows)}


@pytest.mark.slow
def test_a_text_file_on_hdfs_is_fetched_a_run_of_blocks_at_a_time():
    rows, asked = 4_000_000, []
    content = b"a,b\n" + b"1234.5,17\n" * rows
    with mock(content, lambda query, body: asked.append(len(body)) or body) as url:
        assert harpist.run(summed, url, in_process=True).metrics["total"] == 1251.5 * rows
    assert sum(size > 500_000 for size in asked) <= 6  # Two rounds of 20 MB, 8 MB at a time.
    assert len(asked) < 20
    assert sum(asked) < 1.1 * len(content)
