"""The file formats of tables and documents. A package adds one by subclassing `Format`."""

from harpist.io.formats.interface import Batch, Format

__all__ = ["Batch", "Format"]
