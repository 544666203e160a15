"""Data-parallel analytics on a laptop or an MPI cluster. docs/api.md lists what is public."""

from importlib import import_module
from typing import TYPE_CHECKING

from harpist.version import __version__ as __version__

if TYPE_CHECKING:
    from harpist.collective import Partition, Table
    from harpist.errors import CollectiveError, DataWarning, JobError, UserError
    from harpist.io.data.frame import Coded, Frame
    from harpist.io.data.given import Given
    from harpist.io.data.names import Names
    from harpist.io.data.rows import Dense, Sparse
    from harpist.io.options import DocumentOptions, TableOptions
    from harpist.io.storage.file import File
    from harpist.learn.examples import Examples
    from harpist.models.model import Model
    from harpist.registry import Formerly
    from harpist.runtime.api import connect, run
    from harpist.runtime.declaration import Outputs, plugin
    from harpist.runtime.in_memory import Dataset
    from harpist.runtime.inputs.chunks import Chunks
    from harpist.runtime.inputs.documents import Documents
    from harpist.runtime.inputs.numbering import Numbering
    from harpist.runtime.inputs.ratings import Pairs, Ratings
    from harpist.runtime.inputs.raw_table import RawTable
    from harpist.runtime.job.job import Job, Snapshot
    from harpist.runtime.plugins.options import Range
    from harpist.runtime.result import Result, load
    from harpist.runtime.session import Session
    from harpist.text.corpus import Corpus

__all__ = [
    "Chunks",
    "Coded",
    "CollectiveError",
    "Corpus",
    "DataWarning",
    "Dataset",
    "Dense",
    "DocumentOptions",
    "Documents",
    "Examples",
    "File",
    "Formerly",
    "Frame",
    "Given",
    "Job",
    "JobError",
    "Model",
    "Names",
    "Numbering",
    "Outputs",
    "Pairs",
    "Partition",
    "Range",
    "Ratings",
    "RawTable",
    "Result",
    "Session",
    "Snapshot",
    "Sparse",
    "Table",
    "TableOptions",
    "UserError",
    "connect",
    "load",
    "plugin",
    "run",
]

# Names are imported when first used, so that a command pays only for what it touches.
_HOMES = {
    "collective": ("Partition", "Table"),
    "errors": ("CollectiveError", "DataWarning", "JobError", "UserError"),
    "io.data.frame": ("Coded", "Frame"),
    "io.data.given": ("Given",),
    "io.data.names": ("Names",),
    "io.data.rows": ("Dense", "Sparse"),
    "io.options": ("DocumentOptions", "TableOptions"),
    "io.storage.file": ("File",),
    "learn.examples": ("Examples",),
    "models.model": ("Model",),
    "runtime.api": ("connect", "run"),
    "runtime.declaration": ("Outputs", "plugin"),
    "runtime.inputs.chunks": ("Chunks",),
    "runtime.inputs.documents": ("Documents",),
    "runtime.inputs.numbering": ("Numbering",),
    "runtime.inputs.ratings": ("Pairs", "Ratings"),
    "runtime.inputs.raw_table": ("RawTable",),
    "runtime.job.job": ("Job", "Snapshot"),
    "registry": ("Formerly",),
    "runtime.plugins.options": ("Range",),
    "runtime.result": ("Result", "load"),
    "runtime.in_memory": ("Dataset",),
    "runtime.session": ("Session",),
    "text.corpus": ("Corpus",),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"harpist.{module}"), name)
    raise AttributeError(f"module 'harpist' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
