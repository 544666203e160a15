"""Runs the benchmarks, and puts each one's table in its place in the docs. That takes hours.

`all.py linear flocking` runs only those. Flags go to the one script named, and then only the rows
that it prints are replaced: `all.py lda --parts races --topics 1000`.
"""

import re
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

from harness import HERE

PAGES = [HERE.parent / "docs" / name for name in ("performance.md", "scaling.md")]
PLACE = re.compile(r"<!-- (\w+) -->\n(.*?)<!-- end -->", re.DOTALL)
TABLE = re.compile(r"(.+\n\n.+\n\|-.+\n)((?:\|.+\n)*)")  # The machine and the header; the rows.


def measured(name: str, flags: list[str]) -> str:
    command, lines = [sys.executable, str(HERE / f"{name}.py"), *flags], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    if process.returncode:
        sys.exit(f"{name}.py failed, so its table was left as it is.")
    return "".join(lines)


def merged(old: str, new: str) -> str:
    """There is a table for each machine. A new row replaces the one of its work and its peer."""

    def key(row: str) -> tuple[str, ...]:
        cells = row.split("|")
        return cells[1], *cells[3].split()[:1]

    tables = {head: {key(r): r for r in rows.splitlines(True)} for head, rows in TABLE.findall(old)}
    [(head, rows)] = TABLE.findall(new)
    fresh = {key(row): row for row in rows.splitlines(True)}
    for other in tables.keys() - {head}:
        tables[other] = {name: row for name, row in tables[other].items() if name not in fresh}
    tables[head] = tables.get(head, {}) | fresh
    return "\n".join(head + "".join(rows.values()) for head, rows in tables.items() if rows)


def publish(page: Path, name: str, table: str, is_whole: bool) -> None:
    text = page.read_text()
    [place] = (match for match in PLACE.finditer(text) if match[1] == name)
    table = table if is_whole else merged(place[2], table)
    page.write_text(text[: place.start(2)] + table + text[place.end(2) :])


if __name__ == "__main__":
    pages = {match[1]: page for page in PAGES for match in PLACE.finditer(page.read_text())}
    names = list(takewhile(lambda word: not word.startswith("-"), sys.argv[1:]))
    flags = sys.argv[1 + len(names) :]
    if set(names) - set(pages) or (flags and len(names) != 1):
        sys.exit(f"{__doc__}\nThe benchmarks are: {', '.join(pages)}.")
    for name in names or pages:
        publish(pages[name], name, measured(name, flags), is_whole=not flags)
