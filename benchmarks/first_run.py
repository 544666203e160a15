"""What each plugin's first run on a machine costs: whole commands with an empty kernel cache."""

import os
import tempfile
import time

from harness import CORES, HARPIST, IS_SMOKE_RUN, begin, duration, row, run

import harpist

JOBS = [
    "moments sample:table",
    "corpus sample:text",
    "lda sample:text --iterations 20",
    "lda sample:text --iterations 20 --topics 1000 --holdout 0.1",
    "lda-infer {lda} sample:text",
    "mf sample:ratings",
    "mf-predict {mf} sample:ratings",
    "mf-recommend {mf}",
    "linear sample:labelled",
    "linear-predict {linear} sample:labelled",
    "flock sample:text",
]

if __name__ == "__main__":
    begin("numba", columns=("Command", "First run", "Of that, compiling", "Next run"))
    with tempfile.TemporaryDirectory() as folder:
        results: dict[str, str] = {}
        for number, job in enumerate(JOBS):
            output = f"{folder}/{number}"
            if not IS_SMOKE_RUN:
                os.environ["HARPIST_CACHE"] = f"{folder}/cache-{number}"
            words, seconds = [word.format(**results) for word in job.split()], []
            for name in (output, f"{output}-again"):
                start = time.perf_counter()
                run(HARPIST, *words, "-n", CORES, "-o", name)
                seconds.append(time.perf_counter() - start)
            results.setdefault(words[0], output)
            row(
                f"`{job.format(lda='MODEL', mf='MODEL', linear='MODEL')}`",
                duration(seconds[0]),
                duration(harpist.load(output).timings["compile"]),
                duration(seconds[1]),
            )
