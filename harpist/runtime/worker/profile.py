"""Each worker's time and bytes, for result.json, and the timeline for --trace."""

import json
import os
import time
from typing import Any

import numpy as np

from harpist.clock import WAIT
from harpist.runtime.job.job import Job
from harpist.runtime.worker.writing import JointFile

WorkerProfile = dict[str, Any]  # An entry of `result.profile`.


def gather_profile(job: Job) -> list[WorkerProfile]:
    """Each worker's time and bytes, on the master."""
    keys, clock = ("calls", "seconds", WAIT, "bytes"), job.parts.clock
    collectives = {
        name: {key: sums[key] for key in keys} for name, sums in sorted(clock.collectives.items())
    }
    mine = {"rank": job.rank, "host": os.uname().nodename, **clock.seconds()}
    mine |= {
        "bytes": sum(sums["bytes"] for sums in collectives.values()),
        "collectives": collectives,
    }
    return job.gather(mine) or []


def write_trace(job: Job, file: JointFile) -> None:
    """Write everyone's timeline in Chrome's trace format."""
    spans, job.parts.clock.spans = job.parts.clock.spans or [], None
    job.barrier()
    now = time.perf_counter()  # Hosts' clocks differ, but all leave the barrier together.
    origin = now - job.allreduce(now - min((span[2] for span in spans), default=now), "max")
    place = {"pid": 1, "tid": job.rank + 1}
    events: list[dict[str, object]]
    events = [{"ph": "M", "name": "thread_name", "args": {"name": f"worker {job.rank}"}}]
    for kind, name, start, end in spans:
        times = {"ts": round(1e6 * (start - origin), 3), "dur": round(1e6 * (end - start), 3)}
        events.append({"ph": "X", "cat": kind, "name": name, **times})
    text = ",\n" if job.rank else '{"traceEvents": [\n'
    text += ",\n".join(json.dumps(event | place) for event in events)
    data = np.frombuffer(text.encode(), np.uint8)
    file.write_rows(np.array([job.rank]), np.array([len(data)]), lambda start, stop: data)
    file.write(b"\n]}")
