"""What a warm session and the default of threads save, and what small files and float32 cost."""

from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from corpora import texts
from harness import (
    CORES,
    HARPIST,
    begin,
    duration,
    faster,
    generated,
    medians,
    peak_memory,
    row,
    run,
    sized,
)

import harpist
from harpist import Dense, Job

FILES, ROWS_A_FILE = sized(1000, 20), 200


def table_text(rows: int, seed: int) -> str:
    """Make rows of a label and ten numbers."""
    values = np.random.default_rng(seed).normal(size=(rows, 10))
    return "".join(f"s{seed}," + ",".join(f"{v:.4f}" for v in each) + "\n" for each in values)


def small_files() -> None:
    """Compare a folder of small files with the same rows in one."""
    header = "site," + ",".join(f"x{n}" for n in range(10)) + "\n"

    def write_parts(folder: Path) -> None:
        folder.mkdir()
        for number in range(FILES):
            (folder / f"part-{number}.csv").write_text(header + table_text(ROWS_A_FILE, number))

    def write_whole(path: Path) -> None:
        path.write_text(header + "".join(table_text(ROWS_A_FILE, n) for n in range(FILES)))

    parts, whole = generated("parts", write_parts), generated("whole.csv", write_whole)
    many, one = medians(
        *(lambda p=p: run(HARPIST, "moments", p, "-n", CORES) for p in (parts, whole))
    )
    work = "`moments` of 1,000 files of 200 rows"
    row(work, duration(many), f"one file {duration(one)}", f"{many / one:.2f}x the time")


def warm_session() -> None:
    """Compare a small job in a session with the same job on new workers."""
    path = generated("small.csv", lambda path: path.write_text(table_text(10_000, 0)))
    with harpist.Session(workers=CORES, quiet=True) as session:
        data = session.read(path)
        kept, parsed, cold = medians(
            lambda: session.run("moments", data),
            lambda: session.run("moments", path),
            lambda: harpist.run("moments", path, workers=CORES, quiet=True),
            runs=7,
        )
    for how, seconds in {"kept by `read`": kept, "parsed again": parsed}.items():
        work, peer = f"`moments` of 10,000 rows in a session, {how}", f"`run` {duration(cold)}"
        row(work, duration(seconds), peer, f"{seconds / cold:.3f}x the time")


def defaults() -> None:
    """Compare a job without flags, which takes threads, with the same job on workers."""
    path = generated(
        "middling.csv", lambda path: path.write_text(table_text(sized(300_000, 500), 0))
    )
    text = sized(texts("bbc.csv.gz"), "sample:text")
    for name, words in {
        "`moments` of 300,000 rows": ("moments", path),
        "`lda` of the BBC's news, 100 sweeps": ("lda", text, "--iterations", sized(100, 2)),
    }.items():
        ours, workers = medians(
            partial(run, HARPIST, *words), partial(run, HARPIST, *words, "-n", CORES), runs=3
        )
        faster(f"{name}, no flags", ours, f"`-n {CORES}`", workers)


def total(job: Job, rows: Annotated[Dense, np.float32]) -> dict[str, float]:
    """Hold a whole table."""
    return {"total": job.allreduce(float(rows.values.sum()))}


def float32() -> None:
    """Measure the memory of one worker that holds an array of float32."""
    shape = sized(4_000_000, 1000), 64
    path = generated("narrow.npy", lambda path: np.save(path, np.ones(shape, np.float32)))
    peak = peak_memory(HARPIST, "run", f"{__file__}:total", path, "-n", 1, "-q")
    size = path.stat().st_size / 1e6
    row(
        "Memory to hold float32",
        f"{peak:,.0f} MB",
        f"the file {size:,.0f} MB",
        f"{peak / size:.2f}x",
    )


if __name__ == "__main__":
    begin("numba")
    warm_session()
    small_files()
    defaults()
    float32()
