"""A trained model as the workers hold it, and as a result's files."""

from typing import NamedTuple

import numpy as np

from harpist import Dense, Frame, Job, Numbering, Outputs, Table
from harpist.learn.pairs import whole_ids
from harpist.spill import Stored

HANDFUL = 10  # An item with no more ratings than this is too little known to be recommended,
_ENOUGH_ITEMS = 100  # so long as this many others are left.


class Rows(NamedTuple):
    """This worker's users or items, in the units of the user's ratings."""

    numbers: np.ndarray  # Ascending.
    factors: np.ndarray
    biases: np.ndarray
    counts: np.ndarray  # Of each one's ratings.

    def everyones(self, job: Job) -> "Rows":
        """Gather all workers' rows, in the order of their numbers."""
        whole = Rows(*map(np.concatenate, zip(*job.allgather(self), strict=True)))
        order = np.argsort(whole.numbers)
        return Rows(*(column[order] for column in whole))

    def files(
        self, job: Job, side: str, ids: Numbering, are_texts: bool, **more: np.ndarray
    ) -> Outputs:
        """Return the files and the count of the users or the items. All workers must call.

        Unless the ids `are_texts`, they are written as whole numbers if all of them are. `more`
        has further columns, with a value for each number.
        """
        biases, counts = (Table.from_rows(self.numbers, c) for c in (self.biases, self.counts))
        table = ids.per_id(bias=biases, ratings=counts, **more)
        numbers = None if are_texts else whole_ids(table["id"])
        if not job.allreduce(int(numbers is None)) and numbers is not None:
            table = Frame({name: table[name] for name in table} | {"id": numbers}, table.order)
        return {
            f"{side}s": table,
            f"{side}_factors": Dense(self.factors, self.numbers),
            f"{side}_count": len(ids),
        }


class Trained(NamedTuple):
    """This worker's part of a model of `mf`, from either solver."""

    users: Rows
    items: Rows
    rated: list[Stored]  # Batches of who rated what: a CSR array, and the numbers of its users.
    errors: dict[str, float]
    comparison: Outputs


def fewest_ratings(job: Job, items: Rows) -> int:
    """Decide how many ratings an item needs for `mf` to recommend it."""
    return HANDFUL + 1 if job.allreduce(int((items.counts > HANDFUL).sum())) >= _ENOUGH_ITEMS else 0
