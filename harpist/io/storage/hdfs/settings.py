"""Reads Hadoop's XML configuration."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from harpist.errors import UserError

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_XINCLUDE = "{http://www.w3.org/2001/XInclude}"


def hadoop_settings() -> dict[str, str]:
    """Read the properties in HADOOP_CONF_DIR, with their variables substituted."""
    settings: dict[str, str] = {}
    if folder := os.getenv("HADOOP_CONF_DIR"):
        for name in ("core-site.xml", "hdfs-site.xml"):
            if os.path.exists(path := os.path.join(folder, name)):
                settings.update(_file_properties(path, ()))
    return {
        key: re.sub(r"\$\{(.+?)\}", lambda m: settings.get(m[1], m[0]), value)
        for key, value in settings.items()
    }


def _file_properties(path: str, above: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield a file's names and values in order. `above` are the files that include it."""
    from xml.etree import ElementTree

    if os.path.realpath(path) in map(os.path.realpath, above):
        raise UserError(f"cannot read {path}: it includes itself")
    try:
        root = ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError) as error:
        raise UserError(f"cannot read {path}: {error}") from error
    yield from _properties(root, (*above, path))


def _properties(element: Element, files: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield the names and values at or below an element of the last of `files`."""
    if element.tag == "property":
        yield element.findtext("name", "").strip(), element.findtext("value", "").strip()
    elif element.tag == f"{_XINCLUDE}include":
        yield from _included(element, files)
    else:
        for child in element:
            yield from _properties(child, files)


def _included(include: Element, files: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Follow an `xi:include` to a local file, or else take its `xi:fallback`."""
    from urllib.parse import unquote, urlsplit

    href = include.get("href", "")
    name = unquote(urlsplit(href).path) if href.startswith("file:") else href
    if os.path.isfile(path := os.path.join(os.path.dirname(files[-1]), name)):
        yield from _file_properties(path, files)
    elif (fallback := include.find(f"{_XINCLUDE}fallback")) is not None:
        yield from _properties(fallback, files)
    else:
        raise UserError(f"{files[-1]} includes {href}, which is not a file on this host")
