"""What the benchmarks share: side-by-side timing, a place for their data, and the table.

With HARPIST_BENCH_SMOKE=1, every script runs once on tiny data, which shows only that it works.
"""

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
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import TypeVar

Value = TypeVar("Value")
Part = Callable[[], None]

HERE = Path(__file__).parent
BIN = Path(sys.executable).parent
HARPIST = str(BIN / "harpist")
CORES = 2
PUBLIC = Path(os.getenv("HARPIST_BENCH_PUBLIC", HERE.parent.parent / "shared/data"))
IS_SMOKE_RUN = bool(os.getenv("HARPIST_BENCH_SMOKE"))
DATA = Path(
    os.getenv("HARPIST_BENCH_DATA", Path(tempfile.gettempdir(), "harpist-bench")),
    "smoke" if IS_SMOKE_RUN else "",
)
COLUMNS = "Work", "Harpist", "Compared with", "Ratio"


def sized(full: Value, smoke: Value) -> Value:
    """Return the first value or, in a smoke run, the second."""
    return smoke if IS_SMOKE_RUN else full


def run_parts(usual: list[Part], extra: list[Part], *packages: str) -> None:
    """Run the parts that `--parts` names, or else the usual ones."""
    by_name = {part.__name__: part for part in usual + extra}
    names = [part.__name__ for part in usual]
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=by_name, default=names, help=f"default: {' '.join(names)}"
    )
    chosen = parser.parse_args().parts
    begin(*packages)
    for name in chosen:
        by_name[name]()


def begin(*packages: str, columns: Sequence[str] = COLUMNS, cores: int = CORES) -> None:
    """Keep this process and its children to so many cores, and say what is being compared."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    compileall.compile_dir(HERE.parent / "harpist", quiet=1)  # As pip did for the peers.
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.split(": ")[1] for line in lines if "model name" in line), platform.machine())
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in packages)
    if IS_SMOKE_RUN:
        print("This is a smoke run: the data is smaller than the rows say.\n")
    print(f"{cores} cores of {cpu}; {versions}\n")
    header(*columns)


def header(*columns: str) -> None:
    """Print the head of a table."""
    row(*columns)
    print("|---" * len(columns) + "|", flush=True)


def row(*cells: str) -> None:
    """Print a row of the table. Empty cells fill it up to the usual four."""
    print("|", " | ".join([*cells, *[""] * (len(COLUMNS) - len(cells))]), "|", flush=True)


def faster(work: str, ours: float, peer: str, theirs: float) -> None:
    """Print a row that compares our seconds with a peer's."""
    row(work, duration(ours), f"{peer} {duration(theirs)}", f"{theirs / ours:.2f}x as fast")


def duration(seconds: float) -> str:
    """Format a time in seconds or milliseconds."""
    return f"{seconds:.2f} s" if seconds >= 0.2 else f"{1000 * seconds:.1f} ms"


def in_turns(*contenders: Callable[[], float], runs: int) -> list[float]:
    """Return the median of the seconds that each returns. Taking turns spreads a slow spell."""
    rounds = [[contender() for contender in contenders] for _ in range(sized(runs, 1))]
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]


def medians(*contenders: Callable[[], object], runs: int = 5, warm_up: bool = True) -> list[float]:
    """Return each one's median time. They take turns, after a run each to warm up."""
    for contender in contenders if warm_up and not IS_SMOKE_RUN else ():
        contender()
    return in_turns(*(functools.partial(time_of, each) for each in contenders), runs=runs)


def scales(work: str, train: Callable[..., float], ways: dict[str, dict], runs: int) -> None:
    """Print a row for each way to use both cores, given as flags for `train`, against one core.

    Two separate one-worker jobs at once show how much two cores can give at that moment.
    """

    def side_by_side() -> float:
        with ThreadPoolExecutor(CORES) as pool:
            return max(pool.map(lambda _: train(workers=1), range(CORES)))

    shared = [functools.partial(train, **flags) for flags in ways.values()]
    one, apart, *twos = in_turns(
        functools.partial(train, workers=1), side_by_side, *shared, runs=runs
    )
    for way, two in zip(ways, twos, strict=True):
        ratio = f"{one / two:.2f}x as fast (limit {CORES * one / apart:.2f}x)"
        row(f"Two {way}, {work}", duration(two), f"one {duration(one)}", ratio)


def time_of(action: Callable[[], object]) -> float:
    """Call a function, and return the seconds that it took."""
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def run(*command: object) -> str:
    """Run a command and return its output, or end the script if it fails."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def generated(name: str, write: Callable[[Path], object]) -> Path:
    """Return the path of a file under DATA, which `write` makes the first time."""
    path = DATA / name
    if not path.exists():
        DATA.mkdir(parents=True, exist_ok=True)
        write(draft := path.with_name(f"draft-{name}"))
        draft.rename(path)
    return path


def peak_memory(*command: object, together: bool = False) -> float:
    """Run a command, and return the highest resident size of any of its workers, in MB.

    With `together`, it is the sum of the highest sizes of all its processes.
    """
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
    peaks, own = {}, [Path("/proc", str(process.pid))] * together
    while process.poll() is None:
        for folder in own + _descendants(process.pid):
            try:
                status = dict(line.split(":", 1) for line in (folder / "status").open())
                peaks[folder] = int(status["VmHWM"].split()[0])
            except (OSError, KeyError):
                continue  # It just ended.
        time.sleep(0.005)
    if process.returncode:
        sys.exit(f"{command} failed")
    return (sum if together else max)(peaks.values()) * 1024 / 1e6


def _descendants(pid: int) -> list[Path]:
    """List the /proc folders of a process's children, their children, and so on."""
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return []
    return [
        path for child in children for path in [Path("/proc", child), *_descendants(int(child))]
    ]
