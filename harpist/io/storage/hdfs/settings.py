"""Reads the configuration files of Hadoop and of HdfsCLI."""

import configparser
import os
import re
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

from harpist.errors import UserError

_XINCLUDE = "{http://www.w3.org/2001/XInclude}"


def hadoop_settings() -> dict[str, str]:
    """Read the properties in HADOOP_CONF_DIR, with their variables substituted."""
    settings: dict[str, str] = {}
    folder = os.getenv("HADOOP_CONF_DIR")
    for name in ("core-site.xml", "hdfs-site.xml"):
        if folder and os.path.exists(path := os.path.join(folder, name)):
            settings.update(_file_properties(path, ()))
    return {
        key: re.sub(r"\$\{(.+?)\}", lambda m: settings.get(m[1], m[0]), value)
        for key, value in settings.items()
    }


def hdfscli_path() -> str:
    """Return the path of HdfsCLI's configuration file."""
    return os.getenv("HDFSCLI_CONFIG") or os.path.expanduser("~/.hdfscli.cfg")


def hdfscli_alias(host: str) -> dict[str, str]:
    """Find the entry of that file with this host or name. Without a host, find its default."""
    parser = configparser.RawConfigParser()
    try:
        parser.read(hdfscli_path())
    except (configparser.Error, UnicodeError):  # Its message might quote a token.
        raise UserError(f"{hdfscli_path()} is not a valid configuration file") from None
    wanted = host or parser.get("global", "default.alias", fallback="")
    for section, alias in parser.items():
        hosts = re.findall(r"://(\[.*?\]|[^/;:]+)", alias.get("url", ""))
        if "url" in alias and wanted in (section.removesuffix(".alias"), *hosts):
            return dict(alias)
    return {}


def _file_properties(path: str, above: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield a file's names and values in order. `above` are the files that include it."""
    if os.path.realpath(path) in map(os.path.realpath, above):
        raise UserError(f"cannot read {path}: it includes itself")
    try:
        return _properties(ElementTree.parse(path).getroot(), (*above, path))
    except (OSError, ElementTree.ParseError) as error:
        raise UserError(f"cannot read {path}: {error}") from error


def _properties(parent: ElementTree.Element, files: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield the names and values below an element of the last of `files`, or included there."""
    for element in parent:
        href = element.get("href", "")
        name = unquote(urlsplit(href).path) if href.startswith("file:") else href
        if element.tag == "property":
            yield element.findtext("name", "").strip(), element.findtext("value", "").strip()
        elif href and os.path.isfile(path := os.path.join(os.path.dirname(files[-1]), name)):
            yield from _file_properties(path, files)
        elif href and element.find(f"{_XINCLUDE}fallback") is None:
            raise UserError(f"{files[-1]} includes {href}, which is not a file on this host")
        else:
            yield from _properties(element, files)
