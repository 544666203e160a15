"""Which sampler suits a corpus, and whether it fits in memory."""

import numpy as np

from harpist import Job, UserError
from harpist.algorithms.lda.sampling.dense import DenseSampler
from harpist.algorithms.lda.sampling.ftree import TreeSampler
from harpist.algorithms.lda.sampling.layout import SLICES_A_WORKER
from harpist.algorithms.lda.sampling.sampler import LANES, Sampler

MAX_WORKER_TOKENS = 2**31 - 1
_TOKEN_BYTES = 10
# A token costs the tree sampler as much as this many vectors of topics cost the dense one, plus so
# many for each topic in its document.
_TREE_OVERHEAD, _TREE_PER_TOPIC = 12, 0.14


def choose_sampler(
    job: Job, lengths: np.ndarray, frequencies: np.ndarray, topics: int, name: str
) -> type[Sampler]:
    """Return the named sampler, or the faster for `auto`, unless it would not fit in memory.

    `lengths` has the tokens of this worker's documents, and `frequencies` those of each word in the
    whole corpus.
    """
    tokens = frequencies.sum()
    if name == "auto":
        listed = job.allreduce(float(lengths @ np.minimum(lengths, topics))) / (2 * tokens)
        vectors = topics / job.allreduce(LANES, "min")
        name = "dense" if vectors <= _TREE_OVERHEAD + _TREE_PER_TOPIC * listed else "ftree"
    kind: type[Sampler] = DenseSampler if name == "dense" else TreeSampler

    documents, _ = kind.row_bytes(lengths, topics)
    _, model = kind.row_bytes(frequencies, topics)
    share = (SLICES_A_WORKER + 1) / SLICES_A_WORKER / job.size if job.size > 1 else 1
    share += (name == "ftree") / (SLICES_A_WORKER * job.size)  # A slice's lists get room to grow.
    # At the end the counts are also held as sparse matrices, of 8 bytes an entry. The tree
    # sampler's rows are upper bounds, whose unused part makes up for about half of that.
    entry_bytes = 8.0 if name == "dense" else 4.0
    entries = np.minimum(lengths, topics).sum() + np.minimum(frequencies, topics).sum() / job.size
    job.require_memory(
        _TOKEN_BYTES * float(lengths.sum()) + documents + share * model + entry_bytes * entries,
        f"a model of {topics:,} topics and {len(frequencies):,} words, over {tokens:,} tokens,",
        "Use fewer topics, prune the words (--max-words), or spread the job over more machines"
        + (". --sampler ftree stores only the counts above zero." if name == "dense" else "."),
    )
    if job.allreduce(lengths.sum(), "max") > MAX_WORKER_TOKENS:
        raise UserError(f"a worker can hold {MAX_WORKER_TOKENS:,} tokens; use more workers")
    job.note(f"Sampling {topics:,} topics with the {name} sampler.")
    return kind
