"""`check` tries a plugin in the ways that break distributed code, and its model by every way in."""

from harpist.testing.scenarios import check

__all__ = ["check"]
