"""Calls to one object store, with timeouts, retries and errors that hold no key."""

from __future__ import annotations

import errno
import functools
import os
import re
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeVar

from harpist.errors import UserError, printable
from harpist.io.storage.objects.address import SERVICES
from harpist.io.storage.retries import Retries, Setback

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

Value = TypeVar("Value")

TIMEOUTS = 5.0, 15.0  # To connect, and between two bytes.
ATTEMPTS = 3  # Of one request, by the store's own library.

_SETTING = re.compile(r"(AWS|AZURE|FSSPEC|GCSFS|GOOGLE)_")
_SECRET = re.compile(r"KEY|SECRET|TOKEN|PASSWORD|CONNECTION_STRING")
# The libraries share no exception classes, so the names of those are matched.
_TEMPORARY = re.compile(r"Connect|Timeout|Payload|Incomplete|HTTPClient|ServiceRe|Streaming")
_NO_IDENTITY = re.compile(r"Credential|Profile|Token|Authentication|SSO")
_ERRORS_BY_STATUS = {
    401: errno.EACCES,
    403: errno.EACCES,
    404: errno.ENOENT,
    409: errno.EEXIST,
    412: errno.EEXIST,
    501: errno.ENOTSUP,
}


def connection_to(scheme: str) -> Connection:
    """Return the connection for a scheme under the current environment."""
    settings = frozenset(item for item in os.environ.items() if _SETTING.match(item[0]))
    return _connected(scheme, settings, os.getpid())


@functools.cache
def _connected(scheme: str, settings: frozenset[tuple[str, str]], pid: int) -> Connection:
    """Make a connection, once for each set of settings. A fork needs its own."""
    if not find_spec(package := SERVICES[scheme].package):
        raise UserError(
            f"{scheme}:// needs the package {package}: run "
            f"`pip install {SERVICES[scheme].requirement}` on every host"
        )
    return Connection(scheme, [value for name, value in settings if _SECRET.search(name)])


class Connection:
    """An fsspec file system that caches no listing, and whose failures are explained."""

    def __init__(self, scheme: str, secrets: list[str]) -> None:
        self._scheme, self._secrets, self._retries = scheme, secrets, Retries()
        self.buckets: set[str] = set()  # Those that are known to exist.

    def call(
        self, action: Callable[[AbstractFileSystem], Value], url: str, may_repeat: bool = True
    ) -> Value:
        """Run `action(files)`, again after a temporary failure. `url` is for messages."""

        def explain(error: Exception) -> Setback:
            if isinstance(error, MemoryError | ImportError):
                raise error
            if lasting := self._lasting_failure(error, url):
                raise lasting from None  # The original's text may hold a key.
            hint = ". If it is not Amazon's, check AWS_ENDPOINT_URL." * (self._scheme == "s3")
            return Setback(
                f"{url}: the store is unreachable or failing ({self._text(error)}){hint}"
            )

        return self._retries.call(lambda: action(self._files), explain, may_repeat)

    @functools.cached_property
    def _files(self) -> AbstractFileSystem:
        """The file system. The user's own fsspec settings win over these timeouts."""
        import fsspec

        connect, read = TIMEOUTS
        given = fsspec.config.conf.get(self._scheme, {})
        options: dict[str, object]
        if self._scheme == "s3":
            limits: dict[str, object] = {"connect_timeout": connect, "read_timeout": read}
            if "AWS_MAX_ATTEMPTS" not in os.environ:
                limits["retries"] = {"total_max_attempts": ATTEMPTS, "mode": "standard"}
            options = {"fixed_upload_size": True} | given  # Cloudflare R2 needs equal parts.
            options["config_kwargs"] = limits | given.get("config_kwargs", {})
        elif self._scheme == "gs":
            options = {"requests_timeout": 20 * read} | given  # For a whole request.
        else:
            options = {"connection_timeout": connect, "read_timeout": read} | given
        options |= {"use_listings_cache": False, "skip_instance_cache": True}
        files = fsspec.filesystem(self._scheme, **options)
        if self._scheme == "s3":
            files.retries = 1  # Its own retries would multiply those of botocore.
        return files

    def _lasting_failure(self, error: Exception, url: str) -> OSError | None:
        """Convert a failure that no retry can mend. Return None for any other."""
        kinds, text = " ".join(kind.__name__ for kind in type(error).__mro__), self._text(error)
        status = _status(error)
        code = _ERRORS_BY_STATUS.get(status, 0)
        if isinstance(error, PermissionError) or code == errno.EACCES or _NO_IDENTITY.search(kinds):
            advice = f"Check your rights, and {SERVICES[self._scheme].credentials}"
            return OSError(errno.EACCES, f"access is denied ({text}). {advice}", url)
        if isinstance(error, FileNotFoundError) or code == errno.ENOENT:
            return OSError(errno.ENOENT, "no such object or bucket", url)
        if isinstance(error, FileExistsError):
            return OSError(errno.EEXIST, "something is already there", url)
        if re.search("SSL|Certificate", kinds):
            hint = ". Name a private authority in AWS_CA_BUNDLE" * (self._scheme == "s3")
            return OSError(errno.EIO, f"cannot set up TLS ({text}){hint}", url)
        is_busy = status >= 500 or status in (408, 429) or "RequestTimeout" in str(error.__cause__)
        if not code and (is_busy or _TEMPORARY.search(kinds)):
            return None
        return OSError(code or errno.EIO, text, url)

    def _text(self, error: Exception) -> str:
        """Give an error's first line, without keys, or the passwords and queries of URLs."""
        text = getattr(error, "strerror", None) or str(error) or type(error).__name__
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "...") if len(secret) >= 8 else text
        text = re.sub(r"(?<=://)\S*@|\?[^\s\"']+", "", " ".join(text.splitlines()[:2]))
        return printable(text.rstrip("."), 300)


def _status(error: Exception) -> int:
    """Find the HTTP status behind an error of botocore, gcsfs or Azure, or return 0."""
    for each in (error, error.__cause__):
        if isinstance(response := getattr(each, "response", None), dict):
            return response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        for name in ("status_code", "code"):
            if isinstance(status := getattr(each, name, None), int):
                return status
    return 0
