"""The `harpist` command."""

from harpist.runtime.cli.command import main

__all__ = ["main"]
