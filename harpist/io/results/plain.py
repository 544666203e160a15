"""Lists of lines as text files, and other plain values as JSON."""

import json
from typing import IO, TypeGuard


def are_lines(value: object) -> TypeGuard[list[str]]:
    """Whether the value is a list of texts that hold no line end."""
    return isinstance(value, list) and all(
        isinstance(item, str) and "\n" not in item and "\r" not in item for item in value
    )


def write_lines(stream: IO[bytes], lines: list[str]) -> None:
    """Write each text as a line of UTF-8."""
    stream.write("".join(f"{line}\n" for line in lines).encode())


def read_lines(stream: IO[bytes]) -> list[str]:
    """Read what `write_lines` wrote."""
    return stream.read().decode().split("\n")[:-1]


def write_json(stream: IO[bytes], value: object) -> None:
    """Write a value, with arrays as lists. Raises TypeError if JSON cannot hold it."""

    def listed(item: object) -> object:
        if not hasattr(item, "tolist"):
            raise TypeError(f"JSON cannot hold a {type(item).__name__}")
        return item.tolist()

    stream.write(json.dumps(value, indent=1, default=listed).encode())


def read_json(stream: IO[bytes]) -> object:
    """Read what `write_json` wrote."""
    return json.load(stream)
