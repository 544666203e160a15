"""Each worker's time and bytes, for result.json, and the timeline for --trace."""

import json
import os
import time
from typing import IO, Any

from harpist.clock import WAIT
from harpist.runtime.job.job import Job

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


def write_trace(job: Job, stream: IO[bytes] | None) -> None:
    """Write the timeline in Chrome's trace format. Only the master has a stream."""
    spans, job.parts.clock.spans = job.parts.clock.spans or [], None
    job.barrier()
    now = time.perf_counter()  # Hosts' clocks differ, but all leave the barrier together.
    origin = now - job.allreduce(now - min((span[2] for span in spans), default=now), "max")
    for rank in range(job.size):  # One at a time, so that the master holds only one's spans.
        mine = [
            (kind, name, 1e6 * (start - origin), 1e6 * (end - start))
            for kind, name, start, end in spans
            if rank == job.rank
        ]
        for theirs in job.exchange({0: mine} if rank == job.rank else {}).values():
            assert stream
            place = {"pid": 1, "tid": rank + 1}
            events = [
                {"ph": "M", "name": "thread_name", **place, "args": {"name": f"worker {rank}"}}
            ]
            events += [
                {
                    "ph": "X",
                    "cat": kind,
                    "name": name,
                    "ts": round(ts, 3),
                    "dur": round(dur, 3),
                    **place,
                }
                for kind, name, ts, dur in theirs
            ]
            opening = ",\n" if rank else '{"traceEvents": [\n'
            stream.write(
                (
                    opening + ",\n".join(map(json.dumps, events)) + "\n]}" * (rank == job.size - 1)
                ).encode()
            )
