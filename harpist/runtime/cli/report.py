"""`harpist report`: writes the page about a result."""

import os

from harpist.io.results.output import REPORT
from harpist.report.page import write_page
from harpist.runtime.result import load


def write_report(folder: str, path: str | None = None, plugin: str | None = None) -> str:
    """Write the report to `path`, or else into the result's folder. Returns where it went."""
    result = load(folder, plugin)
    path = path or os.path.join(result.path, REPORT)
    write_page(result.report_page(), path)
    return path
