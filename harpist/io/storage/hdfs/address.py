"""Finds the HTTP addresses of the NameNodes for an HDFS URL.

A URL's full form is `webhdfs://host:port[;host:port]/path`, which a worker can use without any
configuration of its own.
"""

import os
import posixpath
import re
from collections.abc import Iterator

from harpist.errors import UserError
from harpist.io.storage.hdfs.settings import hadoop_settings, hdfscli_alias, hdfscli_path

_HOST = r"(?P<name>[\w.-]+|\[[\da-fA-F:.]+\])(?::(?P<port>\d{1,5}))?"
_ADDRESS = re.compile(
    rf"(?:(?P<secure>https|swebhdfs)://|http://|webhdfs://|){_HOST}(/webhdfs/v1)?/?"
)
_RPC = "dfs.namenode.rpc-address"


def split(url: str) -> tuple[str, str, str]:
    """Split a URL into its scheme, hosts and path. In the path, %, # and ? are not special."""
    scheme, _, rest = url.partition("://")
    hosts, _, path = rest.partition("/")
    if "@" in hosts or re.search(r"[?&]delegation=", url):
        raise UserError(
            "an HDFS URL would be saved in the result, so it must hold no user or token: "
            "set HADOOP_USER_NAME or HARPIST_HDFS_TOKEN instead"
        )
    if hosts and not all(re.fullmatch(_HOST, host) for host in hosts.split(";")):
        raise UserError(f"{url}: {hosts!r} is not a host and port")
    return scheme.lower(), hosts, posixpath.normpath("/" + path.lstrip("/"))


def locate(url: str, given: str | None = None) -> tuple[str, str]:
    """Return a URL's full form, and a sentence about where its address came from."""
    scheme, hosts, path = split(url)
    source, found = next((each for each in _sources(scheme, hosts, given) if each[1]), ("", ""))
    if not found:
        raise UserError(
            f"{url} names no NameNode. Pass --hdfs-url http://HOST:9870, or set HADOOP_CONF_DIR."
        )
    addresses = re.split(r"\s*[;,]\s*", found.strip())
    if len(nodes := [*filter(None, map(_ADDRESS.fullmatch, addresses))]) < len(addresses):
        raise UserError(f"{source} must be like http://HOST:9870, or several joined by ;")
    scheme, port = ("swebhdfs", 9871) if nodes[0]["secure"] else ("webhdfs", 9870)
    hosts = ";".join(f"{node['name']}:{node['port'] or port}" for node in nodes)
    told = f"HDFS is at {' and '.join(http_urls(scheme, hosts))}, by {source}."
    return f"{scheme}://{hosts}{path}", told


def http_urls(scheme: str, hosts: str) -> list[str]:
    """List the HTTP or HTTPS address of each host."""
    return [f"http{'s' * (scheme == 'swebhdfs')}://{host}" for host in hosts.split(";")]


def name_of(hosts: str) -> str:
    """Return the name in `name:port`, or in the first of several."""
    return re.sub(r":\d+$", "", hosts.partition(";")[0])


def _sources(scheme: str, hosts: str, given: str | None) -> Iterator[tuple[str, str | None]]:
    """Yield each source of addresses with those that it has, if any, the best first."""
    if scheme != "hdfs" and all(re.search(r":\d+$", host) for host in hosts.split(";")):
        yield "the URL", f"{scheme}://{hosts}"
    yield "--hdfs-url", given
    yield "HARPIST_HDFS_URL", os.getenv("HARPIST_HDFS_URL")
    settings = hadoop_settings()
    default = re.match(r"s?(?:web)?hdfs://([^/]+)", settings.get("fs.defaultFS", ""))
    usual = name_of(default[1] if default else "")
    name = name_of(hosts) or usual
    is_secure = scheme == "swebhdfs" or settings.get("dfs.http.policy") == "HTTPS_ONLY"
    web = "https" if is_secure else "http"
    nodes = _configured(settings, name, web, name == usual) if name else []
    yield "HADOOP_CONF_DIR", ";".join(f"{web}://{node}" for node in nodes)
    yield hdfscli_path(), hdfscli_alias(name).get("url")
    yield "the default port", name and f"{web}://{name}"


def _configured(settings: dict[str, str], name: str, web: str, is_default: bool) -> list[str]:
    """Find the NameNodes of the service that has this name or this host, in Hadoop's settings."""

    def listed(key: str) -> list[str]:
        return re.findall(r"[^\s,]+", settings.get(key, ""))

    def reachable(suffix: str, host: str) -> str:  # Hadoop may listen on every address of a host.
        return re.sub(r"^(0\.0\.0\.0)?(?=:|$)", host, settings.get(key + suffix, ""))

    key = f"dfs.namenode.{web}-address"
    for service in (name, *listed("dfs.nameservices")):
        nodes = [f".{service}.{node}" for node in listed(f"dfs.ha.namenodes.{service}")]
        suffixes = [suffix for suffix in nodes or [f".{service}"] if _RPC + suffix in settings]
        hosts = [name_of(settings[_RPC + suffix]) for suffix in suffixes]
        if hosts and name in (service, *hosts):
            return [*map(reachable, suffixes, hosts)]
    is_meant = settings.get(key) and (is_default or name_of(settings[key]) == name)
    return [reachable("", name)] if is_meant else []
