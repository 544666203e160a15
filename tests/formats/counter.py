"""The plugin of the stored checkpoints. They hold this file's hash, so it must never change."""

import numpy as np

from harpist import Job, Table


def counter(job: Job):
    ids = np.arange(5)[job.rank :: job.size]
    state = job.state(steps=0, sums=Table.from_rows(ids, np.zeros(len(ids))))
    for _ in job.steps(4):
        state.steps += 1
        state.sums.rows[:] += state.sums.ids
    return vars(state)
