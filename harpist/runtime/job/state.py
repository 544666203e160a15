"""`Snapshot`, a value of a job's state."""

from collections.abc import Callable
from dataclasses import dataclass

from harpist.collective import Table


@dataclass(frozen=True)
class Snapshot:
    """For `job.state`: a `Table` that is costly to keep current, and so is made only when saved.

    Attributes:
        take: Makes the table. On resume, it tells which ids this worker holds.
        restore: On resume, is given a table of those ids' saved rows.
    """

    take: Callable[[], Table]
    restore: Callable[[Table], None]
