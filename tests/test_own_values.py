"""What a worker has of its own stays what it is: its keys, its reported numbers and its MPI."""

import os
import sys
import time

import numpy as np
import pytest
from support import run
from workers import on_workers

from harpist import CollectiveError, Dense, Job
from harpist.testing import check


@on_workers(counts=(2, 3))
def test_signed_and_unsigned_keys_are_regrouped_exactly_or_refused(job, folder):
    def regrouped(keys):
        return job.regroup_rows(keys, owner=lambda keys: np.zeros(len(keys), int))[0].tolist()

    def by_rank(signed, unsigned):
        return np.array([unsigned], np.uint64) if job.rank else np.array([signed], np.int64)

    for signed, unsigned in ((-(2**53) - 1, 2**53 + 1), (2**53 + 1, 2**64 - 1)):
        expected = [signed, *[unsigned] * (job.size - 1)]
        assert regrouped(by_rank(signed, unsigned)) == ([] if job.rank else expected)
    listed = regrouped([np.uint64(2**53 + 1), -1])
    assert listed == ([] if job.rank else [2**53 + 1, -1] * job.size)
    for keys in (by_rank(-1, 2**63), [-1, 2**63]):
        with pytest.raises(CollectiveError, match="holds both -1 and 9223372036854775808"):
            regrouped(keys)


def own_loss(job: Job, rows: Dense):
    for _ in job.steps(2):
        began, loss = time.perf_counter(), rows.values.sum()
        total = job.allreduce(loss)
        job.report(seconds=time.perf_counter() - began, on_master=total * (job.rank == 0))
        job.report(total=total, loss=loss)
    return {"total": total}


@pytest.mark.slow
def test_check_names_a_reported_number_that_is_only_the_masters_share():
    with pytest.raises(AssertionError, match="each worker's own 'loss'"):
        check(own_loss, np.arange(12.0).reshape(6, 2), workers=[1])


def test_no_other_mpi_stands_in_for_a_bundled_one_that_cannot_be_loaded(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libmpi.so.12").write_text("broken")
    code = f"import sys, numpy; sys.prefix = {str(tmp_path)!r}; import harpist"
    code += "; harpist.connect().__enter__()"
    plain = {name: value for name, value in os.environ.items() if name != "MPI4PY_LIBMPI"}
    assert "cannot load MPI library" in run(sys.executable, "-c", code, env=plain, status=1).stderr
