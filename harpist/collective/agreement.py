"""Workers check that they are in the same call, and fail together when they cannot go on.

Every collective starts with a meeting: a sum over the workers of one buffer of doubles, whose
size never varies. It holds a signature of the call, one of its details, two facts, and room for a
small array. A signature is pieces of a hash and their squares. Both sums are the number of workers
times a worker's own only if all workers' are equal, so each worker can tell that by itself.
"""

from __future__ import annotations

import functools
import hashlib
import inspect
import struct
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from harpist.clock import WAIT, Account
from harpist.collective.deadlock import Lookout
from harpist.errors import CollectiveError, listing
from harpist.stack import plugin_place

if TYPE_CHECKING:
    from harpist.collective.transport import Transport

_PIECES, _PIECE_BITS = 3, 19  # Doubles sum the squares exactly on up to 32,768 workers.
_SIGNATURE_BYTES = 2 * _PIECES * 8
_FACTS = struct.Struct("2d")
_HEADER_BYTES = 2 * _SIGNATURE_BYTES + _FACTS.size
_MEETING_BYTES = 2048  # MPICH takes more rounds for a longer buffer.
CARRIED_NUMBERS = (_MEETING_BYTES - _HEADER_BYTES) // 8


def digest(*parts: str | np.ndarray) -> int:
    """A 63-bit hash that is the same in every process."""
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part.encode() if isinstance(part, str) else np.ascontiguousarray(part).data)
    return int.from_bytes(hasher.digest()[:8]) >> 1


class Gate:
    """Every collective passes through here, to be timed and to meet the other workers."""

    def __init__(self, transport: Transport, lookout: Lookout | None = None) -> None:
        self.transport, self._clock = transport, transport.clock
        self.refusal = ""  # Why no collective may be called now.
        self.lookout = lookout or Lookout(transport)
        mine, totals = np.zeros((2, _MEETING_BYTES // 8))
        self._sum = transport.standing_sum(mine, totals, self.lookout.look)
        self._mine, self._totals = mine.data.cast("B"), totals.data.cast("B")
        # What is put in `carried` before a meeting is summed into `carried_totals`.
        self.carried, self.carried_totals = mine[-CARRIED_NUMBERS:], totals[-CARRIED_NUMBERS:]

    def timed(self, label: str, phase: str = "communicate") -> Account:
        """Time a `with` block as a call of this collective, unless none may be called now."""
        if self.refusal:
            raise CollectiveError(self.refusal)
        return self._clock.phase(phase, label)

    @contextmanager
    def call(self, name: str) -> Iterator[None]:
        """Time a collective under the first word of its name, and meet the others in it."""
        with self.timed(name.partition(" ")[0]):
            self.wait_for_all(name)
            yield

    def wait_for_all(
        self, call: str, details: Hashable = None, facts: tuple[float, float] = (0, 0)
    ) -> bool:
        """Like `meet`, with the time counted as waiting."""
        with self._clock.wait():
            return self.meet(call, details, facts)

    def meet(
        self, call: str, details: Hashable = None, facts: tuple[float, float] = (0, 0)
    ) -> bool:
        """Wait until all workers are in `call`, and return whether their `details` are equal."""
        signatures, expected = _signatures(call, details, self.transport.size)
        self._mine[: 2 * _SIGNATURE_BYTES] = signatures
        _FACTS.pack_into(self._mine, 2 * _SIGNATURE_BYTES, *facts)
        self.lookout.meetings += 1
        self._sum()
        found = self._totals[: 2 * _SIGNATURE_BYTES].tobytes()
        if found == expected:
            return True
        if found[:_SIGNATURE_BYTES] != expected[:_SIGNATURE_BYTES]:
            raise self._mismatch(call)
        return False

    @property
    def facts(self) -> tuple[float, float]:
        """The sums of the facts that the workers brought to the last meeting."""
        return _FACTS.unpack_from(self._totals, 2 * _SIGNATURE_BYTES)

    def sums(
        self, call: str, facts: tuple[float, float] = (0, 0), label: str = "barrier"
    ) -> tuple[float, float]:
        """A call that does nothing but meet. Returns the sums of everyone's facts."""
        with self.timed(label, WAIT):
            self.meet(call, None, facts)
        return self.facts

    def _mismatch(self, call: str) -> CollectiveError:
        """Find out which workers are at which line, for the error that all of them raise."""
        ranks: dict[str, list[int]] = {}
        line = plugin_place(inspect.currentframe())
        places = self.transport.allgather(f"{call} at {line}" if line else call)
        for rank, place in enumerate(places):
            ranks.setdefault(place, []).append(rank)
        lines = [f"  worker {listing(group)}: {place}" for place, group in ranks.items()]
        return CollectiveError("\n".join(["the workers are not in the same collective:", *lines]))


@contextmanager
def together(transport: Transport, kind: type[Exception] = Exception) -> Iterator[None]:
    """Run local work. If it raises this kind of error on any worker, all raise CollectiveError."""
    failure = None
    try:
        yield
    except kind as error:
        failure = error
    if not transport.count(failure is not None):
        return
    messages = transport.allgather(None if failure is None else _describe(failure, transport.rank))
    raise CollectiveError(next(filter(None, messages))) from failure


@functools.lru_cache(4096)
def _signatures(call: str, details: Hashable, workers: int) -> tuple[bytes, bytes]:
    """The signatures of a call and its details, and what their sums are if all workers agree."""
    hashes = np.array([[digest(call)], [digest(repr(details))]])
    pieces = hashes >> _PIECE_BITS * np.arange(_PIECES) & (1 << _PIECE_BITS) - 1
    mine = np.hstack([pieces, pieces**2]).astype(np.float64)
    return mine.tobytes(), (workers * mine).tobytes()


def _describe(error: Exception, rank: int) -> str:
    """A worker's error, as the others are to see it."""
    if isinstance(error, CollectiveError):
        return str(error)
    return f"on worker {rank}, {type(error).__name__}: {error}"
