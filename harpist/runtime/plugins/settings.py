"""The options that every job has."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from harpist.errors import UserError
from harpist.runtime.plugins.options import Range

_HOST = re.compile(r"(\w[\w.-]*)(?::([1-9]\d*)|\s+slots=([1-9]\d*)(?:\s+max[_-]slots=\d+)?)?")


@dataclass(frozen=True, kw_only=True)
class JobSettings:
    """The options of every job, whatever its plugin."""

    output: Annotated[str | None, "the folder to write the result to"] = None
    workers: Annotated[
        int | None, "processes (default: what the cores and the input justify)", Range(1, 4096)
    ] = None
    threads: Annotated[
        int | None, "in each worker (default: its share of the cores; with -n, 1)", Range(1, 1024)
    ] = None
    seed: Annotated[int, "the seed of all random numbers", Range(0, 2**64 - 1)] = 0
    overwrite: Annotated[bool, "replace an earlier result in the output folder"] = False
    output_format: Annotated[
        Literal["csv", "raw-csv", "parquet"],
        "raw-csv does not guard text from spreadsheets; with parquet each worker writes its part",
    ] = "csv"
    checkpoint_every: Annotated[int | None, "save the state after this many steps", Range(1)] = None
    checkpoint_minutes: Annotated[float, "or else this often; 0 for never", Range(0)] = 5.0
    resume: Annotated[bool, "start, go on from the last checkpoint, or find the work done"] = False
    restarts: Annotated[int, "resume up to this often after losing a worker", Range(0)] = 0
    keep_state: Annotated[bool, "keep the last state in the result, for more steps later"] = True
    grace: Annotated[float, "seconds to finish and save a step when interrupted", Range(0)] = 25.0
    stall_timeout: Annotated[
        float, "end the job after so many seconds without a worker's heartbeat", Range(3)
    ] = 60.0
    step_timeout: Annotated[
        float | None, "end it if a step or a wait takes this many seconds", Range(above=0)
    ] = None
    hosts: Annotated[list[str] | None, "run on these, by ssh: NAME or NAME:WORKERS"] = None
    hostfile: Annotated[Path | None, "likewise, from a file with a host a line"] = None
    interface: Annotated[str | None, "the network interface on which hosts reach this one"] = None
    mpi: Annotated[Literal["bundled", "system"], "system is the mpiexec on the PATH"] = "bundled"
    trace: Annotated[bool, "write a timeline for Perfetto to the result's trace.json"] = False
    hdfs_url: Annotated[str | None, "the NameNode's web address, like http://host:9870"] = None
    require_success: Annotated[bool, "refuse input folders that have no _SUCCESS marker"] = False
    quiet: Annotated[bool, "show no progress or notes"] = False


# A plugin may not use these names. The list never grows: if a later release adds an option
# whose name a plugin already uses, the plugin keeps it.
RESERVED = frozenset(
    """
    checkpoint_every columns decimal exclude first_index format header help id_column in_process
    input missing output output_format overwrite plugin quiet quote resume seed separator
    skip_lines threads workers
    """.split()  # noqa: SIM905
)


def hosts_of(settings: JobSettings, usual: int = 1) -> list[tuple[str, int]]:
    """Each host, and how many workers it takes. One that is only named, once, takes the `usual`."""
    try:
        lines = settings.hostfile.read_text("utf-8-sig").splitlines() if settings.hostfile else []
    except (OSError, UnicodeError) as error:
        raise UserError(f"--hostfile: cannot read {settings.hostfile}: {error}") from error
    entries = [*(settings.hosts or ()), *(line.partition("#")[0] for line in lines)]
    hosts = Counter[str]()
    for entry, times in Counter(filter(None, map(str.strip, entries))).items():
        if not (match := _HOST.fullmatch(entry)):
            raise UserError(f"a host is NAME, NAME:WORKERS or NAME slots=WORKERS, not {entry!r}")
        hosts[match[1]] += times * int(match[2] or match[3] or (usual if times == 1 else 1))
    if settings.hostfile and not hosts:
        raise UserError(f"--hostfile: {settings.hostfile} names no host")
    return list(hosts.items())
