"""Runs the benchmarks, and puts each one's table in its place in the docs.

`all.py linear flocking` runs only those. The docs hold only default runs, so it takes no flags.
"""

import re
import subprocess
import sys
import time
from pathlib import Path

from harness import HERE, IS_SMOKE_RUN

PAGES = [HERE.parent / "docs" / name for name in ("performance.md", "scaling.md")]
PLACE = re.compile(r"<!-- (\w+) -->\n(.*?)<!-- end -->", re.DOTALL)


def measured(name: str) -> str | None:
    """Run a script and show what it prints. Return that text, or None if the script failed."""
    command, lines, start = [sys.executable, str(HERE / f"{name}.py")], [], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    print(f"\n{name}.py took {time.perf_counter() - start:.0f} s.\n", file=sys.stderr)
    return None if process.returncode else "".join(lines)


def publish(page: Path, name: str, table: str) -> None:
    """Replace what stands between the script's markers on the page."""
    text = page.read_text()
    [place] = (match for match in PLACE.finditer(text) if match[1] == name)
    page.write_text(text[: place.start(2)] + table + text[place.end(2) :])


if __name__ == "__main__":
    pages = {match[1]: page for page in PAGES for match in PLACE.finditer(page.read_text())}
    if set(sys.argv[1:]) - set(pages):
        sys.exit(f"{__doc__}\nThe benchmarks are: {', '.join(pages)}.")
    if IS_SMOKE_RUN:
        sys.exit("A smoke run's times mean nothing. Unset HARPIST_BENCH_SMOKE to publish tables.")
    failed = []
    for name in sys.argv[1:] or pages:
        if table := measured(name):
            publish(pages[name], name, table)
        else:
            failed.append(name)
    if failed:
        sys.exit(f"These failed, so their tables were left as they are: {', '.join(failed)}.")
