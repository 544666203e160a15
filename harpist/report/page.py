"""One self-contained page about a result. Python picks the data, and JavaScript draws it."""

import html
import json
import math
import os
from collections.abc import Mapping
from pathlib import Path

from harpist.errors import UserError
from harpist.io.results.folder import ResultFolder
from harpist.io.storage.schemes import is_url, storage_for
from harpist.io.storage.swap import MARKER
from harpist.report.common import Declared, sections_of, title_of

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{title}</title>
<style>{style}</style>
<main><h1>{title}</h1><noscript>This page needs JavaScript.</noscript></main>
<script type="application/json" id="data">{data}</script>
{scripts}
</html>
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
_OPENING = _PAGE.partition("{title}")[0].format(policy=_POLICY).encode()  # Marks a report.
_LONGEST_TEXT = 300
_ASSETS = Path(__file__).parent


def page(result: ResultFolder, declared: Declared) -> str:
    """The HTML of a report that has the plugin's own sections among the common ones.

    Users' text reaches the page only as JSON without a `<`, and is shown only as text nodes.
    """
    sections = sections_of(result, declared)
    data = [
        {**section.data, "kind": section.kind, "title": section.title}
        | {"about": section.about.encode(errors="replace")}
        for section in sections
    ]
    added = dict.fromkeys(Path(section.script) for section in sections if section.script)
    scripts = [
        *((_ASSETS / name).read_text("utf-8") for name in ("parts.js", "charts.js", "sections.js")),
        # In a function of its own, a plugin's script may use any names, whatever ours become.
        *(f"(() => {{{script.read_text('utf-8')}\n}})();" for script in added),
        (_ASSETS / "page.js").read_text("utf-8"),
    ]
    return _PAGE.format(
        policy=_POLICY,
        title=html.escape(title_of(result, declared)),
        style=(_ASSETS / "report.css").read_text("utf-8"),
        scripts="\n".join(f"<script>{script}</script>" for script in scripts),
        data=json.dumps(_plain(data), separators=(",", ":")).replace("<", "\\u003c"),
    )


def framed(text: str) -> str:
    """A page inside a frame, which keeps it apart from a notebook's styles and scripts."""
    source, style = html.escape(text), "width:100%;height:720px;border:0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{source}"></iframe>'


def write_page(text: str, path: str) -> None:
    """Write a report, provided that it replaces nothing but another report."""
    try:
        if not _is_replaceable(path):
            raise UserError(f"{path} exists and is not a report. Name another place with -o.")
        with storage_for(path).create(path) as stream:
            stream.write(text.encode(errors="replace"))
    except OSError as error:
        raise UserError(
            f"cannot write {path}: {error.strerror}. Name another place with -o."
        ) from error


def _is_replaceable(path: str) -> bool:
    """Whether nothing would be lost: there is no file, or a report, or an empty placeholder."""
    if not is_url(path) and not os.path.isfile(path):
        return True  # Perhaps a pipe or a terminal.
    storage = storage_for(path)
    if (found := storage.find(path)) is None or not found.size:
        return os.path.basename(path) != MARKER
    with storage.open(path) as stream:
        return stream.read(len(_OPENING)) == _OPENING


def _plain(value: object) -> object:
    """A value as JSON can hold it. Text is cut short to bound the page, but bytes stay whole."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return value if value.is_integer() else float(f"{value:.12g}")
    if isinstance(value, float):
        return None if math.isnan(value) else str(value)
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        return value[:_LONGEST_TEXT] + "..."
    return value.decode() if isinstance(value, bytes) else value
