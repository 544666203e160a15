"""Requests to one object store, with timeouts and with errors that hold no key."""

import errno
import functools
import os
import re
from importlib.util import find_spec
from typing import Any

import fsspec

from harpist.errors import UserError, printable
from harpist.io.storage import remote

TIMEOUTS = 5.0, 15.0  # To connect, and between two bytes.
ATTEMPTS = 3  # Of one request, by the store's own library.

_PACKAGES = {"s3": "s3fs", "gs": "gcsfs", "az": "adlfs"}
_CREDENTIALS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    "gs": "GOOGLE_APPLICATION_CREDENTIALS",
    "az": "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY",
}
_SETTING = re.compile(r"(AWS|AZURE|FSSPEC|GCSFS|GOOGLE)_")
_SECRET = re.compile(r"KEY|SECRET|TOKEN|PASSWORD|CONNECTION_STRING")
_SECRET_PARAMETER = re.compile(
    r"[?&](x-(amz|goog)-[\w-]+|sig|signature|[\w-]*(key|keyid|key_id|secret|token|password))=", re.I
)


def split(url: str) -> tuple[str, str]:
    """Split a URL into its scheme and `bucket/key`. A refusal never repeats what may be a key."""
    scheme, _, path = url.partition("://")
    scheme, bucket = scheme.lower(), path.partition("/")[0]
    if "@" in bucket or ":" in bucket or _SECRET_PARAMETER.search(path):
        raise UserError(
            f"a URL would be saved in the result, so it must be {scheme}://BUCKET/PATH with no "
            f"key, signature or port in it: set {_CREDENTIALS[scheme]} instead"
        )
    if not re.fullmatch(r"[\w.$-]+", bucket):
        raise UserError(f"{url} must start with one bucket's name, as in {scheme}://BUCKET/PATH")
    if "?versionId=" in path:
        raise UserError(f"{url}: only an object's current version can be read")
    return scheme, path.rstrip("/")


class Connection(remote.Connection):
    """An fsspec file system that caches no listing, and whose failures are explained."""

    def __init__(self, scheme: str, secrets: list[str]) -> None:
        self._scheme, self._secrets = scheme, sorted(secrets, key=len, reverse=True)

    @functools.cached_property
    def files(self) -> fsspec.AbstractFileSystem:
        """The file system. The user's own fsspec settings win over these timeouts."""
        (connect, read), given = TIMEOUTS, fsspec.config.conf.get(self._scheme, {})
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

    def attempt(self, action: remote.Action, url: str) -> Any:
        """Run an action on the file system."""
        try:
            return action(self.files)
        except (MemoryError, ImportError):
            raise
        except Exception as error:
            raise self._explained(error, url) from None  # The original's text may hold a key.

    def _explained(self, error: Exception, url: str) -> Exception:
        """Convert a failure by its status and its classes' names: the libraries share no class."""
        classes = " ".join(kind.__name__ for kind in type(error).__mro__)
        text, is_s3 = self._text(error), self._scheme == "s3"

        def shows(signs: str) -> bool:
            return bool(re.search(signs, f"{classes} {_status(error)}"))

        if shows("PermissionError|Credential|Profile|Token|Authentication|SSO| 40[13]"):
            advice = f"Check your rights, and {_CREDENTIALS[self._scheme]}"
            return OSError(errno.EACCES, f"access is denied ({text}). {advice}", url)
        if shows("FileNotFoundError| 404"):
            return OSError(errno.ENOENT, "no such object or bucket", url)
        if shows("FileExistsError| 409| 412"):
            return OSError(errno.EEXIST, f"something is already there ({text})", url)
        if shows("SSL|Certificate"):
            hint = ". Name a private authority in AWS_CA_BUNDLE" * is_s3
            return OSError(errno.EIO, f"cannot set up TLS ({text}){hint}", url)
        if shows(" 501"):
            return OSError(errno.ENOTSUP, text, url)
        is_cut_off = shows("Connect|Timeout|Payload|Incomplete|HTTPClient|ServiceRe|Streaming")
        if is_cut_off or shows(" 5| 408| 429") or "RequestTimeout" in str(error.__cause__):
            hint = ". If it is not Amazon's, check AWS_ENDPOINT_URL." * is_s3
            return remote.Setback(f"the store is unreachable or failing ({text}){hint}")
        return OSError(errno.EIO, text, url)

    def _text(self, error: Exception) -> str:
        """Give an error's first lines, without keys, or the passwords and queries of URLs."""
        text = getattr(error, "strerror", None) or str(error) or type(error).__name__
        for secret in self._secrets:
            text = text.replace(secret, "...") if len(secret) >= 8 else text
        text = re.sub(r"(?<=://)\S*@|\?[^\s\"']+", "", " ".join(text.splitlines()[:2]))
        return printable(text.rstrip("."), 300)


def place_at(url: str) -> remote.Place:
    """Connect to a URL's store under the current environment."""
    scheme, key = split(url)
    settings = frozenset(item for item in os.environ.items() if _SETTING.match(item[0]))
    return remote.Place(_connected(scheme, settings, os.getpid()), url, key)


@functools.cache
def _connected(scheme: str, settings: frozenset[tuple[str, str]], pid: int) -> Connection:
    """Make a connection, once for each set of settings. A fork needs its own."""
    if not find_spec(package := _PACKAGES[scheme]):
        wanted = "'.[s3]'" if scheme == "s3" else package
        raise UserError(f"{scheme}:// needs {package}: run `pip install {wanted}` on every host")
    return Connection(scheme, [value for name, value in settings if _SECRET.search(name)])


def _status(error: Exception) -> object:
    """Find the HTTP status behind an error of botocore, gcsfs or Azure, if there is one."""
    for each in (error, error.__cause__):
        if isinstance(response := getattr(each, "response", None), dict):
            return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        for name in ("status_code", "code"):
            if isinstance(status := getattr(each, name, None), int):
                return status
    return None
