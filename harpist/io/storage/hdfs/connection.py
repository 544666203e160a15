"""Calls to one cluster, with timeouts, retries and errors that say what is likely wrong."""

import errno
import getpass
import logging
import re
import socket
import time
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import urlsplit

import hdfs
import requests
import urllib3

from harpist.errors import UserError, printable
from harpist.io.storage.hdfs.address import Identity
from harpist.io.storage.retries import Retries, Setback

Value = TypeVar("Value")

TIMEOUTS = 3.05, 10.0  # To connect, and between two bytes.
# `requests` gives each piece of a body the first timeout, and then buffers have yet to drain.
UPLOAD_TIMEOUTS = 10.0, 60.0
_REDIRECTS = 12  # Retries without a pause, to be sent to a DataNode that is not known to be down.
_DOWN_SECONDS = 30.0
_UNSENT_BYTES = 1 << 18

_PERMANENT_ERRORS = {
    "FileNotFoundException": errno.ENOENT,
    "ParentNotDirectoryException": errno.ENOTDIR,
    "FileAlreadyExistsException": errno.EEXIST,
    "AccessControlException": errno.EACCES,
    "AuthorizationException": errno.EACCES,
    "SecurityException": errno.EACCES,
    "InvalidToken": errno.EACCES,
    "InvalidPathException": errno.EINVAL,
    "IllegalArgumentException": errno.EINVAL,
    "HadoopIllegalArgumentException": errno.EINVAL,
    "DSQuotaExceededException": errno.EDQUOT,
    "NSQuotaExceededException": errno.EDQUOT,
    "UnsupportedOperationException": errno.ENOTSUP,
}
_SILENCES = requests.RequestException, urllib3.exceptions.HTTPError, EOFError
_NO_APPEND = re.compile(r"append.*(\bEC\b|striped|erasure)", re.IGNORECASE)
_KERBEROS = "Kerberos (kinit, HADOOP_CONF_DIR and its extra) or a valid HARPIST_HDFS_TOKEN"

logging.getLogger("hdfs").setLevel(logging.CRITICAL)  # It logs what we report, tokens and all.


class _Client(hdfs.Client):
    """The `hdfs` package's client, made to take paths literally."""

    concat = hdfs.client._Request("POST")  # noqa: SLF001  The package lacks this operation.

    def resolve(self, hdfs_path: str) -> str:
        return hdfs_path  # The package's own would expand #LATEST.


class _Adapter(requests.adapters.HTTPAdapter):  # type: ignore[misc,unused-ignore]
    """Keeps a socket's queue short. On a slow link, a long one looks like a peer that stalls."""

    def init_poolmanager(self, *arguments: object, **options: object) -> None:
        """Make the pool of connections, with the socket option where the system has it."""
        flags = list(urllib3.connection.HTTPConnection.default_socket_options)
        if hasattr(socket, "TCP_NOTSENT_LOWAT"):
            flags.append((socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES))
        super().init_poolmanager(*arguments, **options, socket_options=flags)


class _Session(requests.Session):  # type: ignore[misc,unused-ignore]
    """An HTTP session that remembers the last node it called, and which DataNodes are down."""

    def __init__(self, name_nodes: list[str]) -> None:
        super().__init__()
        self.name_nodes, self.last = name_nodes, name_nodes[0]
        self.down: dict[str, float] = {}
        for prefix in ("http://", "https://"):
            self.mount(prefix, _Adapter())

    def send(self, request: requests.PreparedRequest, **options: object) -> requests.Response:
        """Send a request, and raise if the answer is not from WebHDFS."""
        self.last = node = "{0.scheme}://{0.netloc}".format(urlsplit(request.url))
        if time.monotonic() < self.down.get(node, 0):
            raise requests.ConnectionError("it did not answer a moment ago")
        if hasattr(request.body, "read"):
            options["timeout"] = UPLOAD_TIMEOUTS
        response = super().send(request, **options)
        if "Hadoop IPC port" in (response.text if response.status_code == 404 else ""):
            raise UserError(
                f"{node} is the NameNode's RPC port, which speaks no HTTP. Use its web port, "
                "usually 9870, or write the path as hdfs://HOST:PORT/..."
            )
        if (
            response.status_code >= 400
            and "RemoteException" not in response.text
            and response.status_code != 401
        ):
            raise requests.HTTPError(response=response)
        return response


class Connection:
    """A client of one cluster, which retries across its NameNodes and DataNodes."""

    def __init__(self, urls: list[str], identity: Identity) -> None:
        self._identity, self._retries = identity, Retries()
        self._user = identity.user or getpass.getuser()
        self._session = session = _Session([url.lower() for url in urls])
        if identity.token:
            session.params = {"delegation": identity.token}
        elif identity.kerberos:
            session.auth = _kerberos()
        else:
            session.params = {"user.name": self._user}
        self._client = _Client(";".join(urls), timeout=TIMEOUTS, session=session)

    def call(self, action: Callable[[hdfs.Client], Value], url: str) -> Value:
        """Run `action(client)`, retrying after temporary failures. `url` is for messages."""
        session, failures, problem = self._session, 0, ""

        def explain(error: Exception) -> Setback:
            nonlocal failures, problem
            is_data_node, failures = session.last not in session.name_nodes, failures + 1
            if isinstance(error, hdfs.HdfsError):
                problem = self._explain_refusal(error, url)
            elif not isinstance(error, _SILENCES):
                raise error
            elif time.monotonic() < session.down.get(session.last, 0):
                problem = problem or self._explain_silence(error, url)
            else:
                problem = self._explain_silence(error, url)
                if is_data_node:
                    session.down[session.last] = time.monotonic() + _DOWN_SECONDS
            if needs_pause := session.last not in session.down or failures % _REDIRECTS == 0:
                session.down.clear()
            # A transfer may have used up all the time before it first broke off.
            return Setback(f"{url}: {problem}", needs_pause, is_data_node and failures == 1)

        return self._retries.call(lambda: action(self._client), explain)

    def _explain_refusal(self, error: hdfs.HdfsError, url: str) -> str:
        """Describe an error that HDFS answered with, or raise it if no retry can help."""
        text = re.sub(r"delegation=[^&\s]+", "delegation=...", str(error).partition("\n")[0])
        text = printable(text.replace(self._identity.token or "\0", "..."), 300)
        code = _PERMANENT_ERRORS.get(error.exception, errno.EACCES * ("Permission denied" in text))
        if text.startswith("Authentication failure"):
            text, code = f"the cluster wants {_KERBEROS}", errno.EACCES
        elif _NO_APPEND.search(text):
            code = errno.ENOTSUP
        elif code == errno.EACCES:
            text += (
                ". Renew HARPIST_HDFS_TOKEN, or check its rights"
                if self._identity.token
                else ". HADOOP_USER_NAME sets the user"
            )
        if "StandbyException" in (error.exception, *re.findall(r"\w+", text)):
            return (
                f"no NameNode among {', '.join(self._session.name_nodes)} is active. Name all of "
                "them with --hdfs-url 'A;B'."
            )
        if code or text.startswith("Unable to rename"):
            raise OSError(code or errno.EIO, text, url)
        return f"HDFS at {self._session.last} answers: {text}"

    def _explain_silence(self, error: Exception, url: str) -> str:
        """Describe a failed request, without the error's own text, which may hold a token."""
        node = self._session.last
        proxy = requests.utils.get_environ_proxies(self._session.last)
        hint = " A proxy variable is set: add the cluster's hosts to NO_PROXY." * bool(
            proxy.get(node.partition(":")[0])
        )
        if isinstance(error, requests.exceptions.SSLError):
            raise UserError(
                f"cannot set up TLS with {node}. Check that it speaks HTTPS, and name its "
                "authority's certificate in REQUESTS_CA_BUNDLE."
            ) from None
        if isinstance(error, requests.HTTPError) and error.response is not None:
            if error.response.status_code == 403:
                problem = f"{node} denies access (status 403). It probably wants {_KERBEROS}.{hint}"
                raise OSError(errno.EACCES, problem, url) from None
            problem = (
                f"{node} answers with status {error.response.status_code}, and not as WebHDFS "
                f"does. Check the port.{hint}"
            )
            if error.response.status_code < 500:
                raise UserError(problem) from None
            return problem
        causes = {
            "NameResolution": "has no known address",
            "refused": "refuses connections",
            "imed out": "does not answer in time",
        }
        cause = next(
            (words for sign, words in causes.items() if sign in repr(error)), "broke off its answer"
        )
        if node in self._session.name_nodes:
            nodes = " and ".join(self._session.name_nodes)
            return (
                f"the NameNode at {nodes} {cause}. It may be down, or have another web address: "
                f"see --hdfs-url.{hint}"
            )
        return (
            f"the DataNode at {node} {cause}. Every worker must be able to reach every DataNode by "
            f"its name.{hint}"
        )


def _kerberos() -> requests.auth.AuthBase:
    """Make the Kerberos authentication, which needs an optional package."""
    try:
        from requests_kerberos import OPTIONAL, HTTPKerberosAuth
    except ImportError:
        raise UserError(
            "this cluster uses Kerberos: run `pip install '.[kerberos]'` and `kinit`"
        ) from None
    return HTTPKerberosAuth(OPTIONAL)
