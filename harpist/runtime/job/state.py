"""The values that a plugin asks to have saved between steps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace

from harpist.collective import Table
from harpist.collective.collectives import Collectives
from harpist.runtime.job.sameness import require_same


@dataclass(frozen=True)
class Snapshot:
    """For `job.state`: a `Table` that is costly to keep current, and so is made only when saved.

    Attributes:
        take: Makes the table. On resume, it tells which ids this worker holds.
        restore: On resume, is given a table of those ids' saved rows.
    """

    take: Callable[[], Table]
    restore: Callable[[Table], None]


class States:
    """The namespaces that `job.state` has given out, in order."""

    def __init__(self) -> None:
        self.declared: list[SimpleNamespace] = []
        self.restore: Callable[[int, SimpleNamespace], None] | None = None  # Set when resuming.

    def declare(self, workers: Collectives, initial: Mapping[str, object]) -> SimpleNamespace:
        """A new namespace, holding the saved values if the job is resuming and these if not."""
        require_same(workers, initial, "job.state")
        self.declared.append(state := SimpleNamespace(**initial))
        if self.restore:
            self.restore(len(self.declared) - 1, state)
        return state
