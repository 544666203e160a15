"""One self-contained page about a result. Python picks the data, and report.js draws it."""

import html
import json
import math
import os
from importlib import resources
from typing import Any

from harpist.errors import UserError
from harpist.io.output import REPORT
from harpist.io.result import Result, load
from harpist.io.storage import storage_for
from harpist.report.sections import sections_of

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{title}</title>
<style>{style}</style>
<main><h1>{title}</h1><noscript>This page needs JavaScript.</noscript></main>
<script type="application/json" id="data">{data}</script>
<script>{script}</script>
</html>
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
_LONGEST_TEXT = 300


def page(result: Result) -> str:
    """Users' text reaches the page only as JSON without a `<`, and is shown only as text nodes."""
    assets = resources.files(__name__)
    return _PAGE.format(
        policy=_POLICY,
        title=html.escape(f"{result.plugin}: {os.path.basename(result.path)}"),
        style=assets.joinpath("report.css").read_text("utf-8"),
        script="".join(
            assets.joinpath(name).read_text("utf-8") for name in ("parts.js", "report.js")
        ),
        data=json.dumps(_plain(sections_of(result)), separators=(",", ":")).replace("<", "\\u003c"),
    )


def framed(result: Result) -> str:
    """For a notebook, apart from its styles and scripts."""
    source, style = html.escape(page(result)), "width:100%;height:720px;border:0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{source}"></iframe>'


def write_report(folder: str, path: str | None = None) -> str:
    result = load(folder)
    path, text = path or os.path.join(result.path, REPORT), page(result)
    try:
        with storage_for(path).create(path) as stream:
            stream.write(text.encode(errors="replace"))
    except OSError as error:
        raise UserError(
            f"cannot write {path}: {error.strerror}. Name another place with -o."
        ) from error
    return path


def _plain(value: Any) -> Any:
    """Bytes are ASCII that must stay whole. Other text is cut short, to bound the page's size."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return float(f"{value:.10g}")
    if isinstance(value, float):
        return None if math.isnan(value) else str(value)
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        return value[:_LONGEST_TEXT] + "..."
    return value.decode() if isinstance(value, bytes) else value
