"""Nested values in one .npz file, with nothing pickled. Checkpoints are made of these."""

import json
from collections.abc import Callable
from typing import IO, Any, TypeAlias

import numpy as np

from harpist.io.data.frame import Frame
from harpist.io.data.rows import Dense, Sparse, csr

Nested: TypeAlias = Any  # Arrays, numbers, text, rows and frames, in lists, tuples and dicts.

_ROW_FIELDS = ("values", "row_ids", "names", "labels", "codes")
_MAKERS: dict[str, Callable[..., Nested]] = {  # They put each kind of value together again.
    "list": lambda *items: list(items),
    "tuple": lambda *items: items,
    "objects": lambda *items: np.fromiter(items, object, len(items)),
    "frame": Frame,
    "dense": lambda fields: Dense(**fields),
    "sparse": lambda fields: Sparse(**fields),
    "csr": csr,
}


def write_archive(stream: IO[bytes], value: Nested) -> None:
    """Write the arrays as members, and the rest as a JSON outline that refers to them."""
    arrays: list[np.ndarray] = []

    def outline(item: Nested) -> Nested:
        if isinstance(item, np.ndarray | np.generic) and not item.dtype.hasobject:
            arrays.append(np.asarray(item))
            return {"scalar" if isinstance(item, np.generic) else "array": len(arrays) - 1}
        if type(item) in (list, tuple):
            return {type(item).__name__: [outline(each) for each in item]}
        if type(item) is dict:
            return {"dict": [[outline(key), outline(each)] for key, each in item.items()]}
        if item is None or isinstance(item, bool | int | float | str):
            return item
        kind, parts = _taken_apart(item)
        return {kind: [outline(part) for part in parts]}

    text = np.frombuffer(json.dumps(outline(value)).encode(), np.uint8)
    np.savez(stream, *arrays, outline=text)


def read_archive(stream: IO[bytes]) -> Nested:
    """Read what `write_archive` wrote."""

    def value(item: Nested) -> Nested:
        if not isinstance(item, dict):
            return item
        [(kind, content)] = item.items()
        if kind in ("array", "scalar"):
            array = members[f"arr_{content}"]
            return array if kind == "array" else array[()]
        if kind == "dict":
            return {value(key): value(each) for key, each in content}
        return _MAKERS[kind](*map(value, content))

    with np.load(stream) as members:
        return value(json.loads(members["outline"].tobytes()))


def _taken_apart(item: Nested) -> tuple[str, list[Nested]]:
    """The kind of a value that is made of simpler ones, and those."""
    if isinstance(item, np.ndarray) and item.ndim == 1:
        return "objects", item.tolist()
    if isinstance(item, Frame):
        return "frame", [{name: item[name] for name in item}, item.order]
    if isinstance(item, Dense | Sparse):
        columns = item.columns if isinstance(item.columns, list) else []
        fields = {name: getattr(item, name) for name in _ROW_FIELDS} | {"columns": columns}
        if isinstance(item, Sparse):
            return "sparse", [fields | {"is_transposed": item.is_transposed}]
        return "dense", [fields]
    if type(item).__name__ == "csr_array":
        return "csr", [item.data, item.indices, item.indptr, item.shape[1]]
    raise TypeError(
        f"cannot save a {type(item).__name__}: use arrays, numbers and text, "
        "or lists, tuples and dicts of them"
    )
