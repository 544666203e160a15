"""Sizes and checksums, by which damage to stored files shows."""

import io
import json
import zlib
from typing import IO, Any, TypeAlias, TypedDict

from harpist.io.migrations import manifests

Manifest: TypeAlias = dict[str, Any]  # The content of result.json or checkpoint.json.

_PIECE_BYTES = 1 << 22


class Checksum(TypedDict):
    """Of one file."""

    size: int
    crc32: int


class DamageError(ValueError):
    """A file is not as it was written."""


class SummingWriter(io.RawIOBase):
    """Passes on what is written to it, and keeps its `checksum`. It cannot seek."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.checksum = stream, Checksum(size=0, crc32=0)

    def writable(self) -> bool:
        """It always is."""
        return True

    def tell(self) -> int:
        """The bytes written so far."""
        return self.checksum["size"]

    def write(self, data: Any) -> int:
        """Write all of any contiguous buffer."""
        size = memoryview(data).nbytes
        self._stream.write(data)
        self.checksum["size"] += size
        self.checksum["crc32"] = zlib.crc32(data, self.checksum["crc32"])
        return size


def summed(data: bytes | memoryview) -> Checksum:
    """The checksum of some bytes."""
    return Checksum(size=len(data), crc32=zlib.crc32(data))


def checksum_of(stream: IO[bytes]) -> Checksum:
    """Read a stream to its end."""
    size = crc32 = 0
    while piece := stream.read(_PIECE_BYTES):
        size, crc32 = size + len(piece), zlib.crc32(piece, crc32)
    return Checksum(size=size, crc32=crc32)


def joined(first: Checksum, second: Checksum) -> Checksum:
    """The checksum of two runs of bytes, one after the other, from theirs alone."""
    from isal.isal_zlib import crc32_combine

    crc32 = crc32_combine(first["crc32"], second["crc32"], second["size"])
    return Checksum(size=first["size"] + second["size"], crc32=crc32)


def require_size(size: int, written: Checksum) -> None:
    """Raise `DamageError` if a file has another size than it was written with."""
    if size != written["size"]:
        raise DamageError(f"it has {size:,} bytes, but {written['size']:,} were written")


def require_content(stream: IO[bytes], written: Checksum) -> None:
    """Read a file through, and raise `DamageError` unless it is what was written."""
    found = checksum_of(stream)
    require_size(found["size"], written)
    if found["crc32"] != written["crc32"]:
        raise DamageError("its content has changed since it was written")


def sealed(manifest: Manifest) -> bytes:
    """A manifest as JSON, with a checksum of its own content."""
    return json.dumps(manifest | {"crc32": _crc_of(manifest)}, indent=1).encode()


def unsealed(stream: IO[bytes]) -> Manifest:
    """Read a manifest, check it, and bring it to today's form."""
    if not isinstance(manifest := json.load(stream), dict):
        raise DamageError("it holds no JSON object")
    if not manifests.is_unsealed(manifest) and manifest.pop("crc32", None) != _crc_of(manifest):
        raise DamageError("its content has changed since it was written")
    return manifests.upgraded(manifest)


def _crc_of(manifest: Manifest) -> int:
    """The checksum of a manifest's values, which its layout as text does not affect."""
    return zlib.crc32(json.dumps(manifest).encode())
