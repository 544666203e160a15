"""Runs benchmarks, and puts each one's table in its place in the docs. All of them take hours.

`all.py sgd flocking` runs only those.
"""

import re
import subprocess
import sys

from harness import HERE

PAGES = [HERE.parent / "docs" / name for name in ("performance.md", "scaling.md")]
PLACE = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)

if __name__ == "__main__":
    places = {match[2]: page for page in PAGES for match in PLACE.finditer(page.read_text())}
    if unknown := set(sys.argv[1:]) - set(places):
        sys.exit(f"There is no benchmark {unknown.pop()}. There are: {', '.join(places)}.")
    for name in sys.argv[1:] or places:
        table = subprocess.run(
            [sys.executable, HERE / f"{name}.py"], check=True, stdout=subprocess.PIPE, text=True
        ).stdout
        print(table, flush=True)
        text = places[name].read_text()
        [place] = (match for match in PLACE.finditer(text) if match[2] == name)
        places[name].write_text(text[: place.end(1)] + table + text[place.start(3) :])
