"""The name that release 0.1.0 gave to `harpist.kernels.threads.ThreadPool`."""

from harpist.kernels.threads import ThreadPool

BlockSchedule = ThreadPool
