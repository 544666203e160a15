"""A plain mpi4py program that borrows Harpist's collectives: mpiexec -n 3 python examples/dice.py

Each rank throws dice until it gets a six, many times. The ranks see different run lengths, which a
plain `Allreduce` could not sum.
"""

import numpy as np
from mpi4py import MPI

import harpist

comm = MPI.COMM_WORLD
lengths, counts = np.unique(
    np.random.default_rng(comm.rank).geometric(1 / 6, 10_000), return_counts=True
)

with harpist.connect(comm) as job:
    histogram = job.allreduce(harpist.Table.from_rows(lengths, counts))

if comm.rank == 0:
    for length, count in histogram:
        print(length, count)
