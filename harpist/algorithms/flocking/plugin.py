"""The `flock` and `flock-cut` commands."""

import math
from typing import Annotated, Literal

import numpy as np

from harpist import Job, Outputs, Range, RawTable, Result, UserError, plugin
from harpist.algorithms.flocking.collection import Collection
from harpist.algorithms.flocking.flight.rules import PUBLISHED, default_rules
from harpist.algorithms.flocking.model import FlockModel
from harpist.algorithms.flocking.report import METRICS, cut_sections, sections
from harpist.algorithms.flocking.rows import cluster_rows

_RECORDED = 3000  # About so many birds' positions are kept for the report's animation.

_Clusters = Annotated[int | None, "the number of clusters, if you know it", Range(1, 3000)]
_Resolution = Annotated[
    float | None,
    "flocks merge down to this cosine, so a higher one gives finer clusters",
    Range(-1, 1),
]


@plugin(
    steps="generations",
    model=FlockModel,
    report=sections,
    title="Clusters by flocking",
    metrics=METRICS,
    rows="documents",
    read_rows=cluster_rows,
)
def flock(
    job: Job,
    collection: Annotated[Collection, "texts, counts, a result of `harpist corpus`, or vectors"],
    *,
    clusters: _Clusters = None,
    resolution: _Resolution = None,
    generations: Annotated[int, "how many steps the birds fly", Range(0)] = 200,
    all_pairs: Annotated[
        bool, "use the published algorithm and settings, which compare every pair of birds"
    ] = False,
    device: Annotated[Literal["cpu", "cuda"], "compute the flight on the CPU or on GPUs"] = "cpu",
    vectors: Annotated[
        RawTable | None, "your own vectors, with a row for each document of the input"
    ] = None,
    reference: Annotated[
        Result | None, "a result of `harpist corpus` that says how rare words are"
    ] = None,
    dimensions: Annotated[
        int | None,
        "reduce the vectors to this many dimensions, or not at all with 0 (default: 48)",
        Range(0, 4096),
    ] = None,
    threshold: Annotated[
        float | None,
        "documents are similar if their unit vectors are nearer than this "
        "(default: set so that 8% of pairs are)",
        Range(above=0, most=2),
    ] = None,
    neighbours: Annotated[
        int, "the most neighbours that a bird looks at on the grid, or 0 for all", Range(0)
    ] = 128,
    sky: Annotated[
        float | None,
        "the side of the square sky (default: by the number of documents; published: 300)",
        Range(1, 1e6),
    ] = None,
    radius: Annotated[float, "how far a bird sees", Range(1e-3, 1e6)] = 30.0,
    speed: Annotated[float, "how far a bird flies in a generation", Range(0, 1e6)] = 3.0,
    turn: Annotated[
        float | None,
        "a bird's sharpest turn, in radians (default: 1; published: 0.35)",
        Range(0, math.pi),
    ] = None,
    separation: Annotated[
        float | None,
        "the weight of keeping away from other birds (default: 2; published: 5)",
        Range(0, 1e6),
    ] = None,
    alignment: Annotated[
        float, "the weight of heading the way that similar birds do", Range(0, 1e6)
    ] = 3.0,
    cohesion: Annotated[float, "the weight of steering toward similar birds", Range(0, 1e6)] = 3.0,
    graded: Annotated[
        bool | None,
        "weigh neighbours by how alike or unlike they are (default: yes; published: no)",
    ] = None,
    excerpts: Annotated[
        bool, "store how the documents of the animation begin, for the report"
    ] = True,
    similar: Annotated[
        bool, "store each document's main words or its vector, to find similar ones"
    ] = True,
) -> Outputs:
    """Cluster documents or vectors without choosing how many clusters (document flocking)."""
    from harpist.algorithms.flocking import outputs
    from harpist.algorithms.flocking.flight import generations as flight
    from harpist.algorithms.flocking.flight import gpu
    from harpist.algorithms.flocking.space.anchors import sample
    from harpist.algorithms.flocking.vectors import similar_cosine, vectors_of, with_vectors

    if collection.corpus is None and (vectors is not None or reference is not None):
        raise UserError("the input is vectors already, so --vectors and --reference do not apply")
    if clusters and resolution is not None:
        raise UserError("give --clusters or --resolution, not both")
    if vectors is not None and collection.vectors is not None:
        raise UserError("give --vectors or --embed, not both")
    if device == "cuda":
        gpu.select_gpu(job)
    if vectors is not None:
        collection = with_vectors(job, collection, vectors)
    found = vectors_of(job, collection, reference, dimensions)
    count = job.allreduce(len(found.ids))
    cosine = similar_cosine(job, found) if threshold is None else 1 - threshold**2 / 2
    given = {"sky": sky, "turn": turn, "separation": separation, "graded": graded}
    given |= {"radius": radius, "speed": speed, "alignment": alignment, "cohesion": cohesion}
    rules = (PUBLISHED if all_pairs else default_rules(count, radius))._replace(
        similar=cosine,
        neighbours=min(neighbours or count, count),
        **{name: value for name, value in given.items() if value is not None},  # type: ignore[arg-type]
    )

    birds = flight.start(job, found, rules, all_pairs, device)
    recorded = sample(job, found.ids, _RECORDED)
    frames = flight.fly(job, birds, generations, recorded)
    return {
        **outputs.of_flight(job, collection, found, birds, rules, clusters, resolution, recorded),
        **(
            collection.corpus.excerpts(job, [] if job.rank else recorded)
            if excerpts and collection.corpus is not None
            else {}
        ),
        **(outputs.searchable(job, collection, found) if similar else {}),
        **collection.files,
        "flight": np.stack(list(frames.values())),
        "flight_generations": np.array(list(frames)),
        "threshold": (2 - 2 * cosine) ** 0.5,
        "sky": rules.sky,
    }


@plugin(
    report=cut_sections,
    title="Clusters by flocking, cut anew",
    metrics=METRICS,
    rows="documents",
    read_rows=cluster_rows,
)
def flock_cut(
    job: Job,
    model: Annotated[Result, "a result of `harpist flock`"],
    *,
    clusters: _Clusters = None,
    resolution: _Resolution = None,
) -> Outputs:
    """Coarser or finer clusters from a result of `flock`, without a new flight."""
    from harpist.algorithms.flocking.cutting import cut

    if (clusters is None) == (resolution is None):
        raise UserError("give either --clusters or --resolution")
    return cut(job, model, clusters, resolution)
