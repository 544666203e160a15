"""Workers check that they are in the same call, and fail together when they cannot go on."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from harpist.clock import WAIT
from harpist.errors import CollectiveError, listing
from harpist.stack import plugin_place

if TYPE_CHECKING:
    from harpist.collective.transport import Transport

_FACTS = 2
_NO_FACTS = np.empty((_FACTS, 0), np.int64)


def digest(*parts: str | np.ndarray) -> int:
    """A 63-bit hash that is the same in every process."""
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part.encode() if isinstance(part, str) else np.ascontiguousarray(part).data)
    return int.from_bytes(hasher.digest()[:8]) >> 1


def meet(transport: Transport, call: str, facts: Iterable[int] = ()) -> np.ndarray:
    """Wait until all workers are in `call`. Returns their facts: a row a fact, a column a rank."""
    mine = [digest(call), *facts, *[0] * _FACTS][: 1 + _FACTS]
    with transport.clock.phase(WAIT):
        everyone = transport.allgather_integers(mine).T
    if (everyone[0] != mine[0]).any():
        ranks: dict[str, list[int]] = {}
        line = plugin_place(inspect.currentframe())
        for rank, place in enumerate(transport.allgather(f"{call} at {line}" if line else call)):
            ranks.setdefault(place, []).append(rank)
        lines = [f"  worker {listing(group)}: {place}" for place, group in ranks.items()]
        raise CollectiveError("\n".join(["the workers are not in the same collective:", *lines]))
    return everyone[1:]


class Gate:
    """Every collective passes through here, to be timed and to meet the other workers."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.refusal = ""  # Why no collective may be called now.

    @contextmanager
    def call(
        self, name: str = "", facts: Iterable[int] = (), label: str = ""
    ) -> Iterator[np.ndarray]:
        """Time a collective under `label` and, given its `name`, `meet` the others in it."""
        if self.refusal:
            raise CollectiveError(self.refusal)
        with self.transport.clock.phase("communicate", label or name.partition(" ")[0]):
            yield meet(self.transport, name, facts) if name else _NO_FACTS

    def meet(self, name: str, facts: Iterable[int] = (), label: str = "barrier") -> np.ndarray:
        """A call that does nothing else. Returns everyone's facts."""
        with self.call(name, facts, label) as everyone:
            return everyone


@contextmanager
def together(transport: Transport, kind: type[Exception] = Exception) -> Iterator[None]:
    """Run local work. If it raises this kind of error on any worker, all raise CollectiveError."""
    failure = None
    try:
        yield
    except kind as error:
        failure = error
    if not transport.allgather_integers([failure is not None]).any():
        return
    messages = transport.allgather(None if failure is None else _describe(failure, transport.rank))
    raise CollectiveError(next(filter(None, messages))) from failure


def _describe(error: Exception, rank: int) -> str:
    """A worker's error, as the others are to see it."""
    if isinstance(error, CollectiveError):
        return str(error)
    return f"on worker {rank}, {type(error).__name__}: {error}"
