"""MALLET's sampler on two threads, with the same tokens and fixed priors. It needs Maven."""

import re
import subprocess
import time
from pathlib import Path

from harness import CORES, generated, run

_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>bench</groupId><artifactId>mallet</artifactId><version>1</version>
<dependencies><dependency>
<groupId>cc.mallet</groupId><artifactId>mallet</artifactId><version>2.0.8</version>
</dependency></dependencies></project>"""


def train(counts: Path, topics: int, sweeps: int, seed: int) -> tuple[float, float]:
    """The seconds from its first sweep to its last, and the joint log-likelihood a token."""
    java = "java", "-Xmx8g", "-cp", generated("mallet-jars", _fetch) / "*"
    corpus = generated(f"{counts.stem}.mallet", lambda path: _convert(java, counts, path))
    options = {
        "input": corpus,
        "num-topics": topics,
        "num-iterations": sweeps,
        "num-threads": CORES,
        "alpha": 0.1 * topics,  # It takes the sum.
        "beta": 0.01,
        "optimize-interval": 0,
        "show-topics-interval": 0,
        "random-seed": seed + 1,
    }
    flags = [str(word) for name, value in options.items() for word in (f"--{name}", value)]
    command = [*map(str, java), "cc.mallet.topics.tui.TopicTrainer", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        lines = [(time.perf_counter(), line) for line in process.stderr]
    start = next(at for at, line in lines if "total tokens" in line)
    end, last = next((at, line) for at, line in lines if f"<{sweeps}> LL/token" in line)
    return end - start, float(re.findall(r"-[\d.]+", last)[-1])


def _fetch(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "pom.xml").write_text(_POM)
    run("mvn", "-q", "-f", folder, "dependency:copy-dependencies", f"-DoutputDirectory={folder}")


def _convert(java: tuple[object, ...], counts: Path, path: Path) -> None:
    text = path.with_suffix(".txt")
    with counts.open() as lines, text.open("w") as file:
        for number, line in enumerate(lines):
            pairs = (pair.split(":") for pair in line.split()[1:])
            print(number, "x", *(word for word, n in pairs for _ in range(int(n))), file=file)
    flags = "--input", text, "--output", path, "--keep-sequence", "--token-regex", r"\S+"
    run(*java, "cc.mallet.classify.tui.Csv2Vectors", *flags)
    text.unlink()
