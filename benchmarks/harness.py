"""What the benchmarks share: side-by-side timing, a place for their data, and the table."""

import argparse
import compileall
import functools
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
BIN = Path(sys.executable).parent
HARPIST = str(BIN / "harpist")
CORES = 2
DATA = Path(os.getenv("HARPIST_BENCH_DATA", Path(tempfile.gettempdir(), "harpist-bench")))


def run_parts(parts: list[Callable[[], None]], *packages: str) -> None:
    """Those that `--parts` names, or all."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--parts", nargs="+", choices=by_name, default=by_name)
    chosen = parser.parse_args().parts
    begin(*packages)
    for name in chosen:
        by_name[name]()


def begin(*packages: str) -> None:
    """Keep this process and its children to CORES cores, and say what is being compared."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    compileall.compile_dir(HERE.parent / "harpist", quiet=1)  # As pip did for the peers.
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.split(": ")[1] for line in lines if "model name" in line), platform.machine())
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in packages)
    print(f"{CORES} cores of {cpu}; {versions}\n")
    print("| Work | Harpist | Peer | Ratio | Target | From the limit |")
    print("|---|---|---|---|---|---|", flush=True)


def row(
    work: str, ours: str, peer: str = "", ratio: str = "", target: str = "", limit: str = ""
) -> None:
    print(f"| {' | '.join([work, ours, peer, ratio, target, limit])} |", flush=True)


def faster(work: str, ours: float, peer: str, theirs: float, target: str, limit: str = "") -> None:
    ratio = f"{theirs / ours:.2f}x as fast"
    row(work, duration(ours), f"{peer} {duration(theirs)}", ratio, target, limit)


def from_memory(seconds: float, size: float) -> str:
    """How many times as long that is as all cores need just to read `size` bytes."""
    return f"{seconds * _bandwidth() / size:,.1f}x memory at {_bandwidth() / 1e9:.0f} GB/s"


@functools.cache
def _bandwidth() -> float:
    arrays = np.ones((CORES, 1 << 26))
    with ThreadPoolExecutor(CORES) as pool:
        return arrays.nbytes / medians(lambda: list(pool.map(np.max, arrays)))[0]


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.2 else f"{1000 * seconds:.1f} ms"


def in_turns(*contenders: Callable[[], float], runs: int) -> list[float]:
    """The median of the seconds that each returns. By turns, a slow spell falls on all of them."""
    rounds = [[contender() for contender in contenders] for _ in range(runs)]
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]


def medians(*contenders: Callable[[], object], runs: int = 5) -> list[float]:
    """Each one's median time. They take turns, after a run each to warm up."""
    for contender in contenders:
        contender()
    return in_turns(*(functools.partial(_time, each) for each in contenders), runs=runs)


def scales(work: str, train: Callable[..., float], ways: dict[str, dict], runs: int) -> None:
    """A row for each way to use both cores, which is given as flags for `train`, against one core.

    Two lone workers at once show how much two cores can give at that moment.
    """

    def side_by_side() -> float:
        with ThreadPoolExecutor(CORES) as pool:
            return max(pool.map(lambda _: train(workers=1), range(CORES)))

    shared = [functools.partial(train, **flags) for flags in ways.values()]
    one, apart, *twos = in_turns(
        functools.partial(train, workers=1), side_by_side, *shared, runs=runs
    )
    limit = f"two lone workers {CORES * one / apart:.2f}x"
    for way, two in zip(ways, twos, strict=True):
        faster(f"Two {way}, {work}", two, "one", one, "1.7x", limit)


def _time(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def run(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def generated(name: str, write: Callable[[Path], object]) -> Path:
    """A file under DATA, which `write` makes the first time."""
    path = DATA / name
    if not path.exists():
        DATA.mkdir(parents=True, exist_ok=True)
        write(draft := path.with_name(f"draft-{name}"))
        draft.rename(path)
    return path


def peak_memory(*command: object) -> float:
    """The highest resident size of any worker, in MB, by the kernel's own high-water mark."""
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        for folder in _descendants(process.pid):
            try:
                status = dict(line.split(":", 1) for line in (folder / "status").open())
                peak = max(peak, int(status["VmHWM"].split()[0]))
            except (OSError, KeyError):
                continue  # It just ended.
        time.sleep(0.005)
    if process.returncode:
        sys.exit(f"{command} failed")
    return peak * 1024 / 1e6


def _descendants(pid: int) -> list[Path]:
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return []
    return [
        path for child in children for path in [Path("/proc", child), *_descendants(int(child))]
    ]
