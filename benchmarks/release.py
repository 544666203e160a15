"""Whole commands of this checkout against those of another, such as the last release.

Both sides run in turns, in this environment. The other checkout must hold its own package
metadata, so that its plugins are found: `pip install --no-deps --target DIR CHECKOUT` makes one.
"""

import argparse
import compileall
import sys
import tempfile
from functools import partial
from pathlib import Path

import corpora
import linear
import moments
import ratings
from harness import CORES, HERE, begin, duration, medians, row, run, sized


def python_of(checkout: Path) -> tuple[str, ...]:
    """Return the command that starts Python with a checkout's package, after checking that."""
    command = "env", f"PYTHONPATH={checkout}", sys.executable, "-P"
    found = Path(run(*command, "-c", "import harpist; print(harpist.__file__)").strip())
    if found.parent != checkout / "harpist":
        sys.exit(f"{checkout} holds no Harpist package.")
    compileall.compile_dir(found.parent, quiet=1)
    return command


def jobs() -> dict[str, tuple[int, tuple[object, ...]]]:
    """Return each job's number of runs and its arguments, by its name in the table."""
    tiny, both = moments.tiny(), ("-n", CORES)
    table, news = moments.table("short.csv", 2e9, 4), corpora.counts("20 newsgroups")
    sweeps = "--topics", 100, "--iterations", sized(60, 3)
    return {
        "Start-up, one worker": (7, ("moments", tiny, "-n", 1)),
        "Start-up, two workers": (7, ("moments", tiny, *both)),
        "`moments`, 2 GB CSV": (3, ("moments", table, *both)),
        "`lda`, 20 newsgroups, K = 100, 60 sweeps": (3, ("lda", news, *sweeps, *both)),
        "`mf`, 10M ratings, 5 epochs": (3, ("mf", ratings.as_text(10), "--epochs", 5, *both)),
        "`linear`, 2M x 64, 5 epochs": (
            3,
            ("linear", linear.labelled(), "--target", 65, "--epochs", 5, *both),
        ),
        "`flock`, BBC": (3, ("flock", corpora.texts("bbc.csv.gz"), *both)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the folder that holds the other `harpist/`")
    checkouts = HERE.parent.resolve(), parser.parse_args().other.resolve()
    pythons = [python_of(checkout) for checkout in checkouts]
    begin("numba", columns=("Whole command", "This checkout", str(checkouts[1]), "Ratio"))
    for work, (runs, words) in jobs().items():
        with tempfile.TemporaryDirectory() as folder:
            commands = (
                partial(run, *python, "-m", "harpist", *words, "-o", f"{folder}/{n}", "--overwrite")
                for n, python in enumerate(pythons)
            )
            ours, theirs = medians(*commands, runs=runs)
        row(work, duration(ours), duration(theirs), f"{ours / theirs:.2f}x the time")
