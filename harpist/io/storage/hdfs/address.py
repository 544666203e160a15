"""Finds the HTTP addresses of the NameNodes for an HDFS URL, and the identity to use there.

A URL's full form is `webhdfs://host:port[;host:port]/path`, which a worker can use without any
configuration of its own.
"""

import os
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from harpist.errors import UserError
from harpist.io.storage.hdfs.settings import hadoop_settings

SCHEMES = ("hdfs", "webhdfs", "swebhdfs")
_DEFAULT_PORTS = {"webhdfs": 9870, "swebhdfs": 9871}
_HOST = re.compile(r"([\w.-]+|\[[\da-fA-F:.]+\])(?::(\d{1,5}))?")
_HTTP = re.compile(r"(https?|s?webhdfs)://([^/]+)(/webhdfs/v1)?/?")


class Identity(NamedTuple):
    """How to authenticate: by a token if there is one, else by Kerberos or by a user name."""

    user: str | None
    token: str | None
    kerberos: bool


def split(url: str) -> tuple[str, str, str]:
    """Split a URL into its scheme, hosts and path. In the path, %, # and ? are not special."""
    scheme, _, rest = url.partition("://")
    hosts, _, path = rest.partition("/")
    if "@" in hosts or re.search(r"[?&]delegation=", url):
        raise UserError(
            "an HDFS URL would be saved in the result, so it must hold no user or token: "
            "set HADOOP_USER_NAME or HARPIST_HDFS_TOKEN instead"
        )
    if hosts and not all(map(_HOST.fullmatch, hosts.split(";"))):
        raise UserError(f"{url}: {hosts!r} is not a host and port")
    return scheme.lower(), hosts, posixpath.normpath("/" + path.lstrip("/"))


def locate(url: str, given: str | None = None) -> tuple[str, str]:
    """Return a URL's full form, and a sentence about where its address came from."""
    scheme, hosts, path = split(url)
    if scheme != "hdfs" and hosts and all(_port(host) for host in hosts.split(";")):
        source = "the URL"
    else:
        source, (scheme, hosts) = next(_candidates(scheme, hosts, given, url))
    return (
        f"{scheme}://{hosts}{path}",
        f"HDFS is at {' and '.join(http_urls(scheme, hosts))}, by {source}.",
    )


def http_urls(scheme: str, hosts: str) -> list[str]:
    """List the HTTP or HTTPS address of each host."""
    return [f"http{'s' * (scheme == 'swebhdfs')}://{host}" for host in hosts.split(";")]


def identity(hosts: str) -> Identity:
    """Read the identity for these hosts from the environment and the configuration files."""
    alias = _alias(hosts) or {}
    is_secure = hadoop_settings().get("hadoop.security.authentication", "").lower() == "kerberos"
    return Identity(
        os.getenv("HADOOP_USER_NAME") or alias.get("user"),
        os.getenv("HARPIST_HDFS_TOKEN") or alias.get("token"),
        is_secure or alias.get("client") == "KerberosClient",
    )


def _candidates(
    scheme: str, hosts: str, given: str | None, url: str
) -> Iterator[tuple[str, tuple[str, str]]]:
    """Yield each source of an address with the scheme and hosts that it gives, best first."""
    for source, urls in {
        "--hdfs-url": given,
        "HARPIST_HDFS_URL": os.getenv("HARPIST_HDFS_URL"),
    }.items():
        if urls:
            yield source, _parsed(urls, source)
    settings = hadoop_settings()
    default = re.match(r"s?(?:web)?hdfs://([^/]+)", settings.get("fs.defaultFS", ""))
    hosts = hosts or (default[1] if default else "")
    is_secure = scheme == "swebhdfs" or settings.get("dfs.http.policy") == "HTTPS_ONLY"
    scheme = "swebhdfs" if is_secure else "webhdfs"
    if hosts and (
        found := _configured(
            settings, hosts, is_secure, bool(default and _name(default[1]) == _name(hosts))
        )
    ):
        yield "HADOOP_CONF_DIR", (scheme, found)
    if alias := _alias(hosts):
        yield _hdfscli_path(), _parsed(alias["url"], _hdfscli_path())
    if not hosts:
        raise UserError(
            f"{url} names no NameNode. Pass --hdfs-url http://HOST:9870, or set HADOOP_CONF_DIR."
        )
    yield "the default port", (scheme, f"{_name(hosts)}:{_DEFAULT_PORTS[scheme]}")


def _configured(settings: dict[str, str], host: str, is_secure: bool, is_default: bool) -> str:
    """Find the NameNodes of the service that has this name or this host, in Hadoop's settings."""
    key, name = f"dfs.namenode.http{'s' * is_secure}-address", _name(host)
    services = [s.strip() for s in settings.get("dfs.nameservices", "").split(",") if s.strip()]
    for service in dict.fromkeys([name, *services]):
        nodes = [
            f".{service}.{node.strip()}"
            for node in settings.get(f"dfs.ha.namenodes.{service}", "").split(",")
            if node.strip()
        ]
        suffixes = [
            s for s in nodes or [f".{service}"] if f"dfs.namenode.rpc-address{s}" in settings
        ]
        names = [_name(settings[f"dfs.namenode.rpc-address{suffix}"]) for suffix in suffixes]
        if names and name in (service, *names):
            return ";".join(
                _reachable(settings.get(key + s, ""), n, is_secure)
                for s, n in zip(suffixes, names, strict=True)
            )
    address = settings.get(key, "")
    return (
        _reachable(address, name, is_secure)
        if address and (is_default or _name(address) == name)
        else ""
    )


def _reachable(address: str, name: str, is_secure: bool) -> str:
    """Complete an address that Hadoop listens on, which may lack a host or a port."""
    host = name if _name(address) in ("", "0.0.0.0") else _name(address)
    return f"{host}:{_port(address) or _DEFAULT_PORTS['swebhdfs' if is_secure else 'webhdfs']}"


def _parsed(urls: str, source: str) -> tuple[str, str]:
    """Turn a list of HTTP addresses into a scheme and hosts. Errors name the `source`."""
    matches = [
        _HTTP.fullmatch(url if "://" in url else f"http://{url}")
        for url in re.split(r"\s*[;,]\s*", urls.strip())
    ]
    found = [match for match in matches if match and _HOST.fullmatch(match[2])]
    if len(found) < len(matches):
        raise UserError(f"{source} must be like http://HOST:9870, or several joined by ;")
    scheme = "swebhdfs" if found[0][1] in ("https", "swebhdfs") else "webhdfs"
    return scheme, ";".join(
        _reachable(match[2], "localhost", scheme == "swebhdfs") for match in found
    )


def _alias(hosts: str) -> dict[str, str] | None:
    """Find the entry of HdfsCLI's file with this host or name. Without a host, find its default."""
    import configparser

    parser = configparser.RawConfigParser()
    try:
        parser.read(_hdfscli_path())
    except (configparser.Error, UnicodeError):  # Its message might quote a token.
        raise UserError(f"{_hdfscli_path()} is not a valid configuration file") from None
    wanted = _name(hosts.partition(";")[0]) or parser.get("global", "default.alias", fallback="")
    for section in parser.sections():
        url = parser.get(section, "url", fallback="")
        if url and wanted in (
            section.removesuffix(".alias"),
            *map(_name, re.findall(r"://([^/;]+)", url)),
        ):
            return dict(parser[section])
    return None


def _hdfscli_path() -> str:
    """Return the path of HdfsCLI's configuration file."""
    return os.getenv("HDFSCLI_CONFIG") or os.path.expanduser("~/.hdfscli.cfg")


def _name(host: str) -> str:
    """Return the name in `name:port`."""
    return re.sub(r":\d+$", "", host)


def _port(host: str) -> str:
    """Return the port in `name:port`, or an empty string if there is none."""
    return host[len(_name(host)) + 1 :]
