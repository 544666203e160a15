"""Nested plain values and arrays in one .npz file, with nothing pickled."""

import json
from typing import IO, Any

import numpy as np


def write_archive(stream: IO[bytes], value: Any) -> None:
    arrays: list[np.ndarray] = []

    def outline(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic) and not item.dtype.hasobject:
            arrays.append(np.asarray(item))
            return {"scalar" if isinstance(item, np.generic) else "array": len(arrays) - 1}
        if type(item) in (list, tuple):
            return {type(item).__name__: [outline(each) for each in item]}
        if type(item) is dict:
            return {"dict": [[outline(key), outline(each)] for key, each in item.items()]}
        if item is None or isinstance(item, bool | int | float | str):
            return item
        raise TypeError(
            f"cannot save a {type(item).__name__}: use arrays, numbers and text, "
            "or lists, tuples and dicts of them"
        )

    text = np.frombuffer(json.dumps(outline(value)).encode(), np.uint8)
    np.savez(stream, *arrays, outline=text)


def read_archive(stream: IO[bytes]) -> Any:
    def value(item: Any) -> Any:
        if not isinstance(item, dict):
            return item
        [(kind, content)] = item.items()
        if kind in ("array", "scalar"):
            array = members[f"arr_{content}"]
            return array if kind == "array" else array[()]
        if kind == "dict":
            return {value(key): value(each) for key, each in content}
        return (list if kind == "list" else tuple)(map(value, content))

    with np.load(stream) as members:
        return value(json.loads(members["outline"].tobytes()))
