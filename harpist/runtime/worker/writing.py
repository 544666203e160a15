"""The workers write one file together, each having formatted its own rows."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import reduce
from typing import NamedTuple

import numpy as np

from harpist.io.results.checksums import Checksum, joined
from harpist.io.results.output import Output
from harpist.runtime.job.job import Job
from harpist.runtime.worker.shards import piece_cuts


class Formatted(NamedTuple):
    """Rows as the bytes of a file, by ascending key."""

    keys: np.ndarray
    lengths: np.ndarray
    data: np.ndarray


def write_together(
    job: Job,
    output: Output,
    in_place: bool,
    name: str,
    head: bytes,
    keys: np.ndarray,
    width: int,
    rows: Callable[[int, int], Formatted],
) -> Checksum:
    """Write `head` and everyone's rows, and return the checksum, which is whole on the master.

    This worker's rows have these keys and `width` cells each, and `rows(start, stop)` formats some.
    In each round, every writer puts one piece of the file in order. If that can be written
    `in_place`, all workers are writers, and otherwise only the master is.
    """
    cuts = piece_cuts(job, keys, np.broadcast_to(width, len(keys)))
    writers = job.size if in_place and len(cuts) > 2 else 1
    checksum, offset = _checksum_of(head), len(head)
    with output.create(name) if job.rank == 0 else nullcontext() as stream:
        if stream:
            stream.write(head)
        for data in _pieces(job, cuts, rows, writers) if writers == 1 else ():
            if stream:
                stream.write(data)
                checksum = joined(checksum, _checksum_of(data))
    for data in _pieces(job, cuts, rows, writers) if writers > 1 else ():
        start = offset + job.scan(len(data))
        if len(data):
            output.write_at(name, start, data)
        checksum = reduce(joined, job.gather(_checksum_of(data)) or (), checksum)
        offset += job.allreduce(len(data))
    return checksum


def _pieces(
    job: Job, cuts: list[int], rows: Callable[[int, int], Formatted], writers: int
) -> Iterator[bytes | memoryview]:
    """Yield the bytes that this worker is to write in each round, which may be none."""
    for first in range(0, len(cuts) - 1, writers):
        spans = zip(range(writers), cuts[first:], cuts[first + 1 :], strict=False)
        outgoing = {rank: rows(start, stop) for rank, start, stop in spans if start < stop}
        yield _merged(job.exchange(outgoing).values())


def _merged(shares: Iterable[Formatted]) -> bytes | memoryview:
    """Put the workers' shares of a piece in the order of the keys, a run of rows at a time."""
    if len(shares := list(shares)) <= 1:
        return shares[0].data.data if shares else b""
    keys, lengths, data = map(np.concatenate, zip(*shares, strict=True))
    order, ends = np.argsort(keys, kind="stable"), lengths.cumsum()
    if lengths.min() == lengths.max():
        return data.reshape(len(keys), -1)[order].reshape(-1).data
    breaks = np.flatnonzero(np.diff(order) != 1)
    starts, stops = (ends - lengths)[order[np.r_[0, breaks + 1]]], ends[order[np.r_[breaks, -1]]]
    text = data.data
    return b"".join([text[start:stop] for start, stop in zip(starts.data, stops.data, strict=True)])


def _checksum_of(data: bytes | memoryview) -> Checksum:
    """The checksum of some bytes."""
    return Checksum(size=len(data), crc32=zlib.crc32(data))
