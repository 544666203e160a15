"""Requests to one cluster, with timeouts and with errors that say what is likely wrong."""

import errno
import functools
import getpass
import logging
import os
import re
import socket
import threading
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import hdfs
import requests

from harpist.errors import UserError, printable
from harpist.io.storage import remote
from harpist.io.storage.hdfs import address
from harpist.io.storage.hdfs.settings import hadoop_settings, hdfscli_alias

TIMEOUTS = 3.05, 10.0  # To connect, and between two bytes.
# `requests` gives each piece of a body the first timeout, and then buffers have yet to drain.
UPLOAD_TIMEOUTS = 10.0, 60.0
_REDIRECTS = 12  # In one attempt, to be sent to a DataNode that is not known to be down.
_DOWN_SECONDS = 30.0
_SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    # On a slow link, a long queue of unsent bytes would look like a peer that stalls.
    (socket.IPPROTO_TCP, getattr(socket, "TCP_NOTSENT_LOWAT", 25), 1 << 18),  # Linux's number.
]
_LASTING = {  # By the names of Hadoop's exceptions, and by what they say.
    errno.ENOENT: "FileNotFound",
    errno.ENOTDIR: "ParentNotDirectory|is not a directory",
    errno.EEXIST: "FileAlreadyExists",
    errno.EACCES: "AccessControl|Authorization|Security|InvalidToken|Permission denied",
    errno.EINVAL: "InvalidPath|IllegalArgument",
    errno.EDQUOT: "QuotaExceeded",
    errno.ENOTSUP: "UnsupportedOperation",
}
_SILENCES = {
    "NameResolution": "has no known address",
    "refused": "refuses connections",
    "imed out": "does not answer in time",
}

logging.getLogger("hdfs").setLevel(logging.CRITICAL)  # It logs what we report, tokens and all.


class _NameNodeDown(remote.Setback, requests.ConnectionError):
    """On this, the `hdfs` package tries the next NameNode."""


class _DataNodeDown(remote.Setback):
    """A transfer broke off, perhaps after it had used up all the time for retries."""

    is_owed_a_retry = True


class _KnownDown(remote.Setback):
    """A NameNode has sent a request on to a DataNode that failed a moment ago."""


class _Client(hdfs.Client):
    """The `hdfs` package's client, made to take paths literally."""

    concat = hdfs.client._Request("POST")  # noqa: SLF001  The package lacks this operation.

    def resolve(self, hdfs_path: str) -> str:
        return hdfs_path  # The package's own would expand #LATEST.

    def read_some(self, path: str, start: int, length: int) -> bytearray:
        """Read a range of a file, or as much of it as comes before the answer breaks off."""
        held = bytearray()
        with self.read(path, start, length, chunk_size=1 << 16) as chunks, suppress(OSError):
            for chunk in chunks:
                held += chunk
        if not held:
            raise self._session.silence(EOFError())
        return held


class Connection(remote.Connection, requests.Session):
    """An HTTP session that explains each failure, and avoids the DataNodes that are down."""

    def __init__(self, urls: tuple[str, ...], user: str, token: str, kerberos: bool) -> None:
        super().__init__()
        self._name_nodes, self._token, self._down = urls, token, dict[str, float]()
        self._client = _Client(";".join(urls), timeout=TIMEOUTS, session=self)
        for adapter in self.adapters.values():
            adapter.poolmanager.connection_pool_kw["socket_options"] = _SOCKET_OPTIONS
        if token:
            self.params = {"delegation": token}
        elif kerberos:
            self.auth = _kerberos()
        else:
            self.params = {"user.name": user}

    def attempt(self, action: remote.Action, url: str) -> Any:
        """Run an action on the client."""
        self._url = url
        try:
            for _ in range(_REDIRECTS):
                with suppress(_KnownDown):
                    return action(self._client)
            self._down.clear()
            return action(self._client)
        except hdfs.HdfsError as error:
            raise OSError(errno.EIO, str(error), url) from None

    def send(self, request: requests.PreparedRequest, **options: object) -> requests.Response:
        """Send a request, or the one that it is redirected to, and raise unless it succeeds."""
        self._node = "{0.scheme}://{0.netloc}".format(urlsplit(request.url))
        if time.monotonic() < self._down.get(self._node, 0):
            raise _KnownDown
        if hasattr(request.body, "read"):
            options["timeout"] = UPLOAD_TIMEOUTS
        try:
            response = super().send(request, **options)
            if not response.ok:
                raise self._refusal(response)
        except _NameNodeDown:
            raise
        except requests.RequestException as error:
            raise self.silence(error) from None  # The error's own text may hold a token.
        return response

    def silence(self, error: Exception) -> Exception:
        """Explain why the last node gave no whole answer."""
        if isinstance(error, requests.exceptions.SSLError):
            return UserError(
                f"cannot set up TLS with {self._node}. Check that it speaks HTTPS, and name its "
                "authority's certificate in REQUESTS_CA_BUNDLE."
            )
        causes = (words for sign, words in _SILENCES.items() if sign in repr(error))
        cause = next(causes, "broke off its answer")
        if self._node in self._name_nodes:
            return _NameNodeDown(
                f"the NameNode at {' and '.join(self._name_nodes)} {cause}. It may be down, or "
                f"have another web address: see --hdfs-url.{self._proxy_hint}"
            )
        self._down[self._node] = time.monotonic() + _DOWN_SECONDS
        return _DataNodeDown(
            f"the DataNode at {self._node} {cause}. Every worker must be able to reach every "
            f"DataNode by its name.{self._proxy_hint}"
        )

    def _refusal(self, response: requests.Response) -> Exception:
        """Explain an answer that reports a failure."""
        try:
            fault = response.json()["RemoteException"]
            kind, text = fault["exception"], (fault["message"] or "").partition("\n")[0]
        except (ValueError, KeyError, TypeError):
            return self._foreign_answer(response)
        text = re.sub(r"delegation=[^&\s]+", "delegation=...", text)
        text = printable(text.replace(self._token or "\0", "..."), 300)
        if "StandbyException" in kind + text:
            return _NameNodeDown(
                f"no NameNode among {', '.join(self._name_nodes)} is active. Name all of them "
                "with --hdfs-url 'A;B'."
            )
        codes = (code for code, signs in _LASTING.items() if re.search(signs, kind + text))
        if not (code := next(codes, 0)):
            return self._setback(f"HDFS at {self._node} answers: {text}")
        if code == errno.EACCES and self._token:
            text += ". Renew HARPIST_HDFS_TOKEN, or check its rights"
        elif code == errno.EACCES:
            text += ". HADOOP_USER_NAME sets the user"
        return OSError(code, text, self._url)

    def _foreign_answer(self, response: requests.Response) -> Exception:
        """Explain a failure that is not reported as WebHDFS does it."""
        node, status = self._node, response.status_code
        if "Hadoop IPC port" in response.text:
            return UserError(
                f"{node} is the NameNode's RPC port, which speaks no HTTP. Use its web port, "
                "usually 9870, or write the path as hdfs://HOST:PORT/..."
            )
        if status in (401, 403):
            problem = (
                f"{node} denies access (status {status}). It probably wants Kerberos (kinit, "
                f"HADOOP_CONF_DIR and its extra) or a valid HARPIST_HDFS_TOKEN.{self._proxy_hint}"
            )
            return OSError(errno.EACCES, problem, self._url)
        problem = f"{node} answers with status {status}, and not as WebHDFS does. Check the port."
        return (UserError if status < 500 else self._setback)(problem + self._proxy_hint)

    def _setback(self, problem: str) -> remote.Setback:
        """Report a failure of the last node, which another node may not have."""
        return (_NameNodeDown if self._node in self._name_nodes else _DataNodeDown)(problem)

    @property
    def _proxy_hint(self) -> str:
        """A sentence on the proxy, if requests to the last node go through one."""
        proxy = requests.utils.get_environ_proxies(self._node).get(self._node.partition(":")[0])
        return " A proxy variable is set: add the cluster's hosts to NO_PROXY." if proxy else ""


def place_at(url: str) -> remote.Place:
    """Connect to a URL's cluster: by a token if there is one, else by Kerberos or a user name."""
    scheme, hosts, path = address.split(address.locate(url)[0])
    alias = hdfscli_alias(address.name_of(hosts))
    is_secure = hadoop_settings().get("hadoop.security.authentication", "").lower() == "kerberos"
    connection = _connected(
        (os.getpid(), threading.get_ident()),
        tuple(address.http_urls(scheme, hosts.lower())),
        os.getenv("HADOOP_USER_NAME") or alias.get("user") or getpass.getuser(),
        os.getenv("HARPIST_HDFS_TOKEN") or alias.get("token", ""),
        is_secure or alias.get("client") == "KerberosClient",
    )
    return remote.Place(connection, url, path)


@functools.lru_cache
def _connected(caller: object, *settings: Any) -> Connection:
    """Make a connection, once for each identity in each process and thread."""
    return Connection(*settings)


def _kerberos() -> requests.auth.AuthBase:
    """Make the Kerberos authentication, which needs an optional package."""
    try:
        from requests_kerberos import OPTIONAL, HTTPKerberosAuth
    except ImportError:
        raise UserError(
            "this cluster uses Kerberos: run `pip install '.[kerberos]'` and `kinit`"
        ) from None
    return HTTPKerberosAuth(OPTIONAL)
