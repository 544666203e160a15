"""Data in memory reaches the workers through a file, which no message names."""

import tempfile

import pytest

import harpist
from harpist import Dense, UserError


class FirstFile:
    @classmethod
    def read(cls, job, files):
        return files[0]


def test_errors_and_notes_name_the_input_and_not_its_file():
    def noting(job, rows: Dense, *, test: FirstFile):
        job.note(f"I read {test.path}, or {test.name}.")

    with pytest.raises(UserError, match=r"input 1 \(in memory\)") as refusal:
        harpist.run("moments", {"a": [1.0]}, {"b": [2.0]}, in_process=True)
    assert tempfile.gettempdir() not in str(refusal.value)
    result = harpist.run(noting, [[1.0]], test={"a": [1.0]}, in_process=True)
    assert result.notes[-1] == "I read test (in memory), or test (in memory)."
    assert result.inputs[0]["path"] == "input-1.npy in memory"
