"""The flight on GPUs. Each holds all vectors and poses, and moves its worker's run of the birds.

With one worker nothing leaves the device between generations; with several, the new poses do.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from harpist import Job, UserError
from harpist.algorithms.flocking.flight.rules import POSE, Rules

if TYPE_CHECKING:
    from numba.cuda.cudadrv.devicearray import DeviceNDArray
    from numba.cuda.dispatcher import CUDADispatcher

_THREADS = 128


def select_gpu(job: Job) -> None:
    """Choose one of this machine's GPUs for this worker, or raise `UserError` if it has none."""
    hosts = job.allgather(os.uname().nodename)
    try:
        from numba import cuda

        if cuda.is_available():
            cuda.select_device(hosts[: job.rank].count(hosts[job.rank]) % len(cuda.gpus))
            return
    except ImportError:
        pass
    raise UserError(
        f"--device cuda found no usable GPU on {hosts[job.rank]}. It needs an NVIDIA driver and "
        "`pip install '.[cuda]'`. Leave the flag out to use the CPU."
    )


class OnGpu:
    """A `Flight` on the GPU that `select_gpu` chose, with the grid or with all pairs."""

    def __init__(
        self, job: Job, birds: np.ndarray, vectors: np.ndarray, rules: Rules, all_pairs: bool
    ) -> None:
        from numba import cuda

        from harpist.algorithms.flocking.flight import gpu_kernels

        warnings.filterwarnings("ignore", "Grid size")  # Numba warns of this for any small input.
        self._job, self._rules, self._all_pairs, self._kernels = job, rules, all_pairs, gpu_kernels
        all_birds = np.concatenate(job.allgather(birds))
        order, count = np.argsort(all_birds["id"]), len(all_birds)
        self.vectors = np.concatenate(job.allgather(vectors))[order]
        self._own = slice(count * job.rank // job.size, count * (job.rank + 1) // job.size)
        self._birds = all_birds[order][self._own]
        self._birds["slot"] = np.arange(count)[self._own]

        needed = self.vectors.nbytes + 56 * count
        free = cuda.current_context().get_memory_info().free
        if needed > free:
            raise UserError(
                f"the GPU has {free / 1e9:,.1f} GB free, but needs {needed / 1e9:,.1f} GB"
            )
        self._vectors = cuda.to_device(self.vectors)
        self._forces = cuda.device_array((6, len(self._birds) + 1), np.float32)
        self._cells, self._arrivals, self._unordered, self._order = (
            cuda.device_array(count, np.int32) for _ in range(4)
        )
        self._zeros, *self._edges = (
            cuda.to_device(np.zeros(rules.cells**2 + 1, np.int32)) for _ in range(3)
        )
        self._poses = cuda.device_array((4, count), np.float32)
        self.place(self._birds)

    @property
    def birds(self) -> np.ndarray:
        """The birds that this worker moves, copied from the device."""
        for name, values in zip(POSE, self._poses.copy_to_host(), strict=True):
            self._birds[name] = values[self._own]
        return self._birds

    def place(self, birds: np.ndarray) -> None:
        """Give this worker's birds new poses, and copy all workers' poses to the device."""
        mine = np.stack([birds[name] for name in POSE])
        self._poses.copy_to_device(np.concatenate(self._job.allgather(mine), axis=1))

    def advance(self, seed: int) -> None:
        """Move every bird by one generation."""
        kernels, own, count = self._kernels, (self._own.start, self._own.stop), len(self.vectors)
        if self._all_pairs:
            _with_threads(kernels.pair_all, len(self._birds))(
                self._poses, self._vectors, *own, self._rules, self._forces
            )
        else:
            grid = self._cells, self._sorted_into_cells(), self._order, self._rules.cells
            _with_threads(kernels.pair_on_grid, count)(
                self._poses, self._vectors, *grid, seed, *own, self._rules, self._forces
            )
        _with_threads(kernels.update, len(self._birds))(
            self._poses, self._forces, *own, self._rules
        )
        if self._job.size > 1:
            self.place(self.birds)

    def _sorted_into_cells(self) -> DeviceNDArray:
        """Sort the birds by cell into `_order`, and return where each cell starts in it."""
        kernels = self._kernels
        count = len(self.vectors)
        side = self._rules.cells
        edges, spare = self._edges
        edges.copy_to_device(self._zeros)
        _with_threads(kernels.count_cells, count)(
            self._poses, side / self._rules.sky, side, self._cells, self._arrivals, edges
        )
        for power in range((side * side).bit_length()):
            _with_threads(kernels.add_earlier, side * side + 1)(edges, 1 << power, spare)
            edges, spare = spare, edges
        _with_threads(kernels.fill_cells, count)(
            self._cells, self._arrivals, edges, self._unordered
        )
        _with_threads(kernels.order_cells, count)(self._cells, edges, self._unordered, self._order)
        return edges


def _with_threads(kernel: CUDADispatcher, count: int) -> Callable[..., None]:
    """Configure a kernel to launch with at least `count` threads."""
    return kernel[max(1, -(-count // _THREADS)), _THREADS]
