"""Private copies of a result, which nothing else changes while a model reads from them."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from harpist import Result, UserError, load
from harpist.process import Scratch


def private_copy(files: Iterable[tuple[str, IO[bytes]]], plugin: str | None = None) -> Result:
    """Write a result's `stored_files` to a folder that lasts as long as the copy. Check them."""
    scratch = Scratch()
    folder = Path(scratch.path).resolve()
    try:
        for name, stream in files:
            if folder not in (path := (folder / name).resolve()).parents:
                raise UserError(f"the result names a file outside its folder: {name}")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        result = load(folder, plugin)
        result.verify()
    except BaseException:
        scratch.remove()
        raise
    scratch.tie_to(result)
    return result
