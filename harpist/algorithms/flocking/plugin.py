"""The `flock` command."""

import math
from typing import Annotated, Any, Literal

import numpy as np

from harpist import Job, Range, RawTable, Result, UserError, plugin
from harpist.algorithms.flocking.collection import Collection
from harpist.algorithms.flocking.flight.rules import PUBLISHED, tuned
from harpist.algorithms.flocking.report import sections

_WATCHED = 3000


@plugin(steps="generations", report=sections)
def flock(
    job: Job,
    collection: Annotated[Collection, "texts, counts, a result of `harpist corpus`, or vectors"],
    *,
    resolution: Annotated[
        float | None,
        "higher for finer clusters (default: 0.18, or less at a clear gap)",
        Range(-1, 1),
    ] = None,
    generations: Annotated[int, "steps of the flight", Range(0)] = 200,
    all_pairs: Annotated[bool, "the published algorithm and settings, with no grid"] = False,
    device: Annotated[Literal["cpu", "cuda"], "where the birds are moved"] = "cpu",
    vectors: Annotated[RawTable | None, "your own, a row for each document of the input"] = None,
    reference: Annotated[
        Result | None, "a result of `harpist corpus` that says how rare words are"
    ] = None,
    dimensions: Annotated[
        int | None,
        "of the embedding; 0 skips it (default: 32 to 64, by the documents' number)",
        Range(0, 4096),
    ] = None,
    threshold: Annotated[
        float | None,
        "unit vectors nearer than this are similar (default: 8% of pairs)",
        Range(above=0, most=2),
    ] = None,
    neighbours: Annotated[
        int, "the most that a bird looks at on the grid; 0 for all", Range(0)
    ] = 128,
    sky: Annotated[
        float | None,
        "the sky's side (default: by the documents' number; published: 300)",
        Range(1, 1e6),
    ] = None,
    radius: Annotated[float, "how far a bird sees", Range(1e-3, 1e6)] = 30.0,
    speed: Annotated[float, "how far it flies in a generation", Range(0, 1e6)] = 3.0,
    turn: Annotated[
        float | None,
        "its sharpest turn, in radians (default: 1; published: 0.35)",
        Range(0, math.pi),
    ] = None,
    separation: Annotated[
        float | None, "the weight of keeping away (default: 2; published: 5)", Range(0, 1e6)
    ] = None,
    alignment: Annotated[float, "of heading as similar birds do", Range(0, 1e6)] = 3.0,
    cohesion: Annotated[float, "of steering toward them", Range(0, 1e6)] = 3.0,
    graded: Annotated[
        bool | None,
        "weigh neighbours by how alike or unlike they are (default: yes; published: no)",
    ] = None,
) -> dict[str, Any]:
    """Cluster documents or vectors without choosing how many clusters (document flocking)."""
    from harpist.algorithms.flocking import outputs
    from harpist.algorithms.flocking.flight import generations as flight
    from harpist.algorithms.flocking.flight import gpu
    from harpist.algorithms.flocking.vectors import calibrated, sample, vectors_of

    if collection.corpus is None and (vectors is not None or reference is not None):
        raise UserError("the input is vectors already, so --vectors and --reference do not apply")
    if device == "cuda":
        gpu.require_gpu(job)
    found = vectors_of(job, collection, vectors, reference, dimensions)
    count = job.allreduce(len(found.ids))
    similar = calibrated(job, found) if threshold is None else 1 - threshold**2 / 2
    given: dict[str, Any] = {"sky": sky, "turn": turn, "separation": separation, "graded": graded}
    given |= {"radius": radius, "speed": speed, "alignment": alignment, "cohesion": cohesion}
    rules = (PUBLISHED if all_pairs else tuned(count, radius))._replace(
        similar=similar,
        neighbours=min(neighbours or count, count),
        **{name: value for name, value in given.items() if value is not None},
    )

    birds = flight.take_off(job, found, rules, all_pairs, device)
    watched = sample(job, found.ids, _WATCHED)
    frames = flight.fly(job, birds, generations, watched)
    return {
        **outputs.of_flight(job, collection, found, birds, rules, resolution, watched),
        "flight": np.stack(list(frames.values())),
        "flight_generations": np.array(list(frames)),
        "threshold": (2 - 2 * similar) ** 0.5,
        "sky": rules.sky,
    }
