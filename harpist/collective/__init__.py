"""Partition tables, and what the collectives take and give. Importing this does not start MPI."""

from harpist.collective.aggregate import Aggregate
from harpist.collective.collectives import Collectives
from harpist.collective.mailbox import Mailbox
from harpist.collective.running_sum import RunningSum
from harpist.collective.table import Partition, Table

__all__ = ["Aggregate", "Collectives", "Mailbox", "Partition", "RunningSum", "Table"]
