"""The folder of an output's checkpoints."""

import os
import re
from collections.abc import Collection
from contextlib import suppress

from harpist.io.storage.schemes import storage_for

MANIFEST = "checkpoint.json"

# A run that starts again while another's checkpoints still stand gets the next number.
_NAME = re.compile(r"loop-(?P<loop>\d+)-step-(?P<step>\d+)(-run-(?P<run>\d+))?")


class CheckpointFolder:
    """`OUTPUT.checkpoints`, with a folder for each checkpoint. Anything else is left alone."""

    def __init__(self, output: str) -> None:
        self.path = output + ".checkpoints"
        self._storage = storage_for(self.path)

    def place(self, run: int, loop: int, step: int) -> str:
        """The path for a checkpoint."""
        return os.path.join(self.path, f"loop-{loop}-step-{step}" + f"-run-{run}" * (run > 1))

    def whole(self) -> list[str]:
        """The paths of those that were written to their end, newest first."""
        paths = [p for p in self._all() if self._storage.find(os.path.join(p, MANIFEST))]
        return sorted(paths, key=position_of, reverse=True)

    def remove(self, keep: Collection[str] = ()) -> None:
        """Remove all checkpoints but these, and the folder if that leaves it empty."""
        for path in set(self._all()).difference(keep):
            self._storage.remove(os.path.join(path, MANIFEST))
            self._storage.remove(path)
        with suppress(PermissionError):
            if not keep and self._storage.find(self.path) and not self._storage.names(self.path):
                self._storage.remove(self.path)

    def _all(self) -> list[str]:
        """The paths of all checkpoints, whole or not."""
        try:
            found = self._storage.find(self.path)
        except PermissionError:  # A user may have rights to the output alone.
            return []
        names = self._storage.names(self.path) if found and found.is_folder else []
        return [os.path.join(self.path, name) for name in names if _NAME.fullmatch(name)]


def position_of(path: str) -> tuple[int, int, int]:
    """A checkpoint's run, loop and step."""
    match = _NAME.fullmatch(os.path.basename(path))
    assert match
    return int(match["run"] or 1), int(match["loop"]), int(match["step"])
