"""Partition tables and the collectives on them. Importing this does not start MPI."""

from harpist.collective.aggregate import Aggregate
from harpist.collective.mailbox import Mailbox
from harpist.collective.table import Partition, Table

__all__ = ["Aggregate", "Mailbox", "Partition", "Table"]
