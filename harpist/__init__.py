"""Data-parallel analytics on a laptop or an MPI cluster. docs/api.md lists what is public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harpist.algorithms.text.corpus import Corpus
    from harpist.collective import Partition, Table
    from harpist.errors import CollectiveError, JobError, UserError
    from harpist.io.frame import Frame
    from harpist.io.names import Names
    from harpist.io.options import DocumentOptions, TableOptions
    from harpist.io.result import Result, load
    from harpist.io.rows import Dense, Sparse
    from harpist.io.storage import File
    from harpist.runtime.api import connect, run
    from harpist.runtime.chunks import Chunks
    from harpist.runtime.documents import Documents
    from harpist.runtime.job import Job, Snapshot
    from harpist.runtime.numbering import Numbering
    from harpist.runtime.options import Range
    from harpist.runtime.ratings import Pairs, Ratings
    from harpist.runtime.raw_table import RawTable

__version__ = "0.1.0"

__all__ = [
    "Chunks",
    "CollectiveError",
    "Corpus",
    "Dense",
    "DocumentOptions",
    "Documents",
    "File",
    "Frame",
    "Job",
    "JobError",
    "Names",
    "Numbering",
    "Pairs",
    "Partition",
    "Range",
    "Ratings",
    "RawTable",
    "Result",
    "Snapshot",
    "Sparse",
    "Table",
    "TableOptions",
    "UserError",
    "connect",
    "load",
    "run",
]

# Names are imported when first used, so that a command pays only for what it touches.
_HOMES = {
    "algorithms.text.corpus": ("Corpus",),
    "collective": ("Partition", "Table"),
    "errors": ("CollectiveError", "JobError", "UserError"),
    "io.frame": ("Frame",),
    "io.names": ("Names",),
    "io.options": ("DocumentOptions", "TableOptions"),
    "io.result": ("Result", "load"),
    "io.rows": ("Dense", "Sparse"),
    "io.storage": ("File",),
    "runtime.api": ("connect", "run"),
    "runtime.chunks": ("Chunks",),
    "runtime.documents": ("Documents",),
    "runtime.job": ("Job", "Snapshot"),
    "runtime.numbering": ("Numbering",),
    "runtime.options": ("Range",),
    "runtime.ratings": ("Pairs", "Ratings"),
    "runtime.raw_table": ("RawTable",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"harpist.{module}"), name)
    raise AttributeError(f"module 'harpist' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
