"""What HDFS and the object stores share: requests that are tried again, and reading by ranges."""

import errno
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, TypeAlias

from harpist.errors import WORTH_RETRYING, JobError
from harpist.io.storage.base import Storage, explained
from harpist.io.storage.streams import by_ranges

Action: TypeAlias = Callable[[Any], Any]  # It makes requests with a library's client.

RETRY_SECONDS = 15.0  # No retry starts later than this after the first attempt, unless it is owed.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0


class Setback(Exception):
    """A failure that may pass."""

    is_owed_a_retry = False


class Connection(ABC):
    """One server's client. Once it has given up on a request, others fail at once for a while."""

    _given_up = 0.0, ""  # Until when, and why.

    @abstractmethod
    def attempt(self, action: Action, url: str) -> Any:
        """Run an action once. A failure is a `Setback`, or an error that no retry can mend."""

    def call(self, action: Action, url: str, may_repeat: bool = True) -> Any:
        """Run an action, again after each setback while there is time. `url` is for messages."""
        deadline, pause = time.monotonic() + RETRY_SECONDS, _FIRST_PAUSE
        while time.monotonic() >= self._given_up[0]:  # Cleaning up need not wait all over again.
            try:
                return self.attempt(action, url)
            except Setback as setback:
                is_owed = setback.is_owed_a_retry and pause == _FIRST_PAUSE
                if not may_repeat or (time.monotonic() > deadline and not is_owed):
                    self._given_up = time.monotonic() + RETRY_SECONDS, f"{url}: {setback}"
                    break
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        raise JobError(self._given_up[1], WORTH_RETRYING)


@dataclass(frozen=True)
class Place:
    """A path on a server. `place.status()` calls `client.status(place.path)`, with retries."""

    connection: Connection
    url: str
    path: str

    def call(self, action: Action, may_repeat: bool = True) -> Any:
        """Run any action on the server's client."""
        return self.connection.call(action, self.url, may_repeat)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def request(*arguments: object, **options: object) -> Any:
            return self.call(lambda c: getattr(c, method)(self.path, *arguments, **options))

        return request


class RemoteStorage(Storage):
    """A storage that lists a folder in one request, and reads a file by ranges of bytes."""

    @abstractmethod
    def at(self, url: str) -> Place:
        """Connect to a URL's server."""

    @abstractmethod
    def fetch(self, file: Place, start: int, length: int) -> bytes | bytearray:
        """Request a range of a file, and return at least its first byte."""

    def names(self, folder: str) -> list[str]:
        """List a folder."""
        return list(self.children(folder))

    def open(self, path: str, size: int | None = None) -> BinaryIO:
        """Open a file for reading by byte ranges."""
        if size is None:
            if not (found := self.find(path)):
                raise FileNotFoundError(errno.ENOENT, "no such file", path)
            size = found.size
        fetch = partial(self.fetch, self.at(path))
        return by_ranges(size, explained(f"cannot read {path}")(fetch))
