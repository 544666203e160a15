"""Flocking of a million documents on one GPU, against all the cores of the same machine."""

import os
import sys
import tempfile
from functools import partial

from flight import documents, seconds
from harness import HARPIST, begin, duration, faster, row, run, time_of
from numba import cuda

import harpist

COUNT = 1_000_000
ALL_CORES = len(os.sched_getaffinity(0))


def whole_command(count: int, device: str) -> tuple[float, str]:
    """Return the seconds of a run with no other flag, and those with the clusters that it found."""
    with tempfile.TemporaryDirectory() as folder:
        flags = "--device", device, "-o", folder
        total = time_of(partial(run, HARPIST, "flock", documents(count), *flags))
        result = harpist.load(folder)
        print(f"  {device}: {result.timings}", file=sys.stderr)
        return total, f"{duration(total)}, {result.metrics['clusters']} clusters"


if __name__ == "__main__":
    if not cuda.is_available():
        sys.exit("This needs a GPU, and none was found.")
    begin("numba", "numba-cuda", cores=ALL_CORES)
    name = cuda.get_current_device().name
    whole_command(10_000, "cpu")  # Compile the kernels.
    ours = seconds(COUNT, workers=1, threads=ALL_CORES, device="cuda")
    faster(f"200 generations, {name}", ours, f"{ALL_CORES} workers", seconds(COUNT, ALL_CORES))
    (ours, found), (theirs, other) = (whole_command(COUNT, device) for device in ("cuda", "cpu"))
    row("Whole command", found, f"the CPU {other}", f"{theirs / ours:.2f}x as fast")
