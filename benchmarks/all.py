"""Runs the benchmarks, and puts each one's table in its place in the docs. That takes hours.

`all.py sgd flocking` runs only those. Flags go to the one script named, and then only the rows
that it prints are replaced: `all.py lda --parts tomotopy --topics 1000`.
"""

import re
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

from harness import HERE

PAGES = [HERE.parent / "docs" / name for name in ("performance.md", "scaling.md")]
PLACE = re.compile(r"<!-- (\w+) -->\n(.*?)<!-- end -->", re.DOTALL)


def measured(name: str, flags: list[str]) -> list[str]:
    command, lines = [sys.executable, str(HERE / f"{name}.py"), *flags], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    if process.returncode:
        sys.exit(f"{name}.py failed, so its table was left as it is.")
    return lines


def merged(old: list[str], new: list[str]) -> list[str]:
    """A row is known by its work and its peer's name. The first line names the machine."""
    if old[:1] != new[:1]:
        sys.exit("The table's other rows are from another machine or version. Run all of it.")

    def key(line: str) -> tuple[str, ...]:
        cells = line.split("|")
        return (cells[1], *cells[3].split()[:1]) if len(cells) > 3 else (line,)

    return list({key(line): line for line in old + new}.values())


def publish(page: Path, name: str, lines: list[str], is_whole: bool) -> None:
    text = page.read_text()
    [place] = (match for match in PLACE.finditer(text) if match[1] == name)
    lines = lines if is_whole else merged(place[2].splitlines(keepends=True), lines)
    page.write_text(text[: place.start(2)] + "".join(lines) + text[place.end(2) :])


if __name__ == "__main__":
    pages = {match[1]: page for page in PAGES for match in PLACE.finditer(page.read_text())}
    names = list(takewhile(lambda word: not word.startswith("-"), sys.argv[1:]))
    flags = sys.argv[1 + len(names) :]
    if set(names) - set(pages) or (flags and len(names) != 1):
        sys.exit(f"{__doc__}\nThe benchmarks are: {', '.join(pages)}.")
    for name in names or pages:
        publish(pages[name], name, measured(name, flags), is_whole=not flags)
