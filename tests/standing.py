"""Jobs on workers that stay up, for tests of what a job computes and not of how it starts.

Starting a worker takes longer than most of the tests' jobs.
"""

import os
from contextlib import ExitStack

import harpist
from harpist.runtime import faults


class StandingWorkers(ExitStack):
    """A session for each worker count and injected fault, which ends with this context."""

    def __init__(self):
        super().__init__()
        self._sessions = {}

    def run(self, plugin, /, *inputs, workers, **options):
        """As `harpist.run`."""
        if (key := (workers, os.getenv(faults.VARIABLE))) not in self._sessions:
            self._sessions[key] = self.enter_context(harpist.Session(workers))
        return self._sessions[key].run(plugin, *inputs, **options)
