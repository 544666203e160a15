"""A job's only worker does without MPI for as long as it can."""

import sys

import numpy as np

import harpist


def test_a_lone_worker_starts_mpi_only_for_a_call_that_needs_it():
    def plugin(job, table: harpist.Dense):
        total = job.allreduce(np.tile(table.values, 1000)).sum()
        assert job.gather(job.broadcast(3)) == [3] and job.exchange({0: "mine"}) == {0: "mine"}
        assert "mpi4py.MPI" not in sys.modules
        (mailbox := job.mailbox()).send(0, "note")
        assert list(mailbox) == [(0, "note")]
        assert job.split("all").reduce_scatter(np.ones(3)).tolist() == [1, 1, 1]
        return {"total": total, "size": job.comm.Get_size()}

    result = harpist.run(plugin, [[1.0, 2.0], [3.0, 4.0]], workers=1, quiet=True)
    assert result.metrics == {"total": 10_000, "size": 1}
