"""Collapsed Gibbs sampling. Documents stay put, and slices of the word-topic counts rotate."""

from functools import partial
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, vstack

from harpist import Corpus, Job, Table, UserError
from harpist.algorithms.lda.model import Model
from harpist.algorithms.lda.priors import Priors, Tally
from harpist.algorithms.lda.sampling import nomad
from harpist.algorithms.lda.sampling.choice import choose_sampler
from harpist.algorithms.lda.sampling.layout import Layout, Slices
from harpist.algorithms.lda.sampling.sampler import LANES, Block
from harpist.kernels.memory import padded
from harpist.kernels.random import seeds

_MOST_EXCHANGES = 64  # Of the topics' totals in a sweep, however many workers there are.


class Chain:
    """The sampler's state: a topic for every token, and the three counts that follow from them.

    The counts of a `past` model are added to those of the words and the topics, and never change.
    """

    def __init__(
        self,
        job: Job,
        corpus: Corpus,
        topics: int,
        sampler: str,
        sync: str = "rotate",
        past: Model | None = None,
    ) -> None:
        self._job, self._lengths = job, corpus.lengths
        frequencies = job.allreduce(mine := corpus.values.sum(axis=0, dtype=np.int64))
        self._routes: np.ndarray | None = None
        if sync == "nomad":
            slices, self._routes = nomad.routed_slices(job, mine, frequencies)
        else:
            slices = Slices.even(job, frequencies)
        kind = choose_sampler(job, self._lengths, frequencies, topics, sampler)
        if past:
            mine = np.zeros_like(frequencies)
            mine[past.words] = past.word_topic.sum(axis=1)
            frequencies = frequencies + job.allreduce(mine)
        self._past = past
        self._layout = Layout(job, corpus, frequencies, slices, topics, kind.tiles(topics))
        width = padded(topics, job.allreduce(LANES, "max"))  # Machines may differ in their vectors.
        self._sampler = kind(self._layout, self._lengths, topics, width)
        self._first_token = job.scan(len(self._layout.topics))
        self._recount()

    def sweep(self, priors: Priors | None) -> None:
        """Draw every token's topic anew or, without priors, count the topics that they have."""
        job, totals = self._job, self._totals
        thread_seeds = seeds(job.random(job.rank), job.threads, len(self._layout.groups))
        if self._routes is not None:
            nomad.sweep(
                job,
                self._word_topic,
                self._routes,
                totals.local,
                partial(self._visit, priors=priors, thread_seeds=thread_seeds),
            )
            return
        hops = len(self._layout.groups) // job.threads
        for hop, words in enumerate(job.rotation(self._word_topic), 1):
            self._visit(words.id, words.data, priors, thread_seeds)
            if (hops - hop) % -(-hops // _MOST_EXCHANGES) == 0:
                totals.exchange()  # Does not block: the others' moves arrive one exchange late.
        totals.settle()

    def _visit(
        self, slice: int, blocks: list[Block], priors: Priors | None, thread_seeds: np.ndarray
    ) -> None:
        """Take each thread's documents through each of the slice's groups of words."""
        threads, totals = self._job.threads, self._totals.local
        own_totals = [totals, *(totals.copy() for _ in range(1, threads))]

        def work(thread: int, block: int) -> None:
            group = slice * threads + block
            tokens = self._layout.tokens[thread][group]
            blocks[block] = self._sampler.visit(
                thread,
                tokens,
                blocks[block],
                own_totals[thread],
                priors,
                thread_seeds[thread, group],
            )

        before = totals.copy()
        for _ in self._layout.pool.rounds(work):
            for own in own_totals[1:]:
                totals += own - before
            for own in (before, *own_totals[1:]):
                own[:] = totals

    def _recount(self) -> None:
        """Rebuild all counts from the tokens' topics."""
        job, sampler, groups = self._job, self._sampler, self._own_groups()
        totals = np.zeros(sampler.width, np.int64)
        if self._past:
            rows = self._past.rows(job, np.concatenate([self._layout.owners[:0], *groups]))
            edges = np.cumsum([0, *map(len, groups)])
            blocks = [sampler.block_of(rows[start:stop]) for start, stop in pairwise(edges)]
            totals[: sampler.topics] = rows.sum(axis=0)  # This worker's part of the sum.
        else:
            blocks = [sampler.empty(len(words)) for words in groups]
        self._word_topic = Table(combiner="concat")  # A slice is a list of blocks, one a thread.
        for place, slice in enumerate(self._layout.own_slices):
            self._word_topic[slice] = blocks[place * job.threads : (place + 1) * job.threads]
        sampler.clear()
        self._totals = job.running_sum(totals)
        self.sweep(None)

    def _own_groups(self) -> list[np.ndarray]:
        """The words of each block that this worker holds between sweeps."""
        layout, threads = self._layout, self._job.threads
        return [layout.groups[s * threads + t] for s in layout.own_slices for t in range(threads)]

    def assignments(self) -> Table:
        """Return the state of this worker's tokens, for a checkpoint.

        A row's id is its token's number in the corpus, counted document by document and word by
        word. It holds the topic, and whatever else the sampler needs to go on exactly as it would
        have.
        """
        mine = self._sampler.state_of(self._layout.all_tokens)
        rows = np.empty_like(mine)
        rows[self._layout.serial_numbers()] = mine
        return Table.from_rows(np.arange(self._first_token, self._first_token + len(rows)), rows)

    def assign(self, assignments: Table) -> None:
        """Restore the state that `assignments` returned."""
        saved, tokens = self._job.allreduce((len(assignments), len(self._layout.topics)))
        if saved != tokens:
            raise UserError(
                f"cannot resume: the checkpoint has {saved:,} tokens, but this version of Harpist "
                f"reads {tokens:,} in the input. Start again with --overwrite."
            )
        rows = assignments.rows[self._layout.serial_numbers()]
        self._layout.topics[:] = rows[:, 0] if len(rows) else []
        self._recount()
        self._sampler.restore(self._layout.all_tokens, rows)

    def tally(self) -> Tally:
        """Summarise this worker's counts, for the likelihood and for learning the priors."""
        sampler = self._sampler
        in_words = [
            sampler.tally_words(block) for _, blocks in self._word_topic for block in blocks
        ]
        totals = self._totals.local[: sampler.topics]
        words = len(self._layout.owners)
        return Tally(
            sampler.tally_documents(),
            np.hstack([np.empty((3, 0), np.int64), *in_words]),
            self._lengths,
            totals,
            words,
        )

    def doc_topic(self) -> csr_array:
        """Return the topic counts of this worker's documents."""
        return self._sampler.doc_topic()

    def model(self, priors: Priors) -> Model:
        """Copy this worker's part of the word-topic counts into a model with these priors."""
        layout = self._layout
        words = np.concatenate([layout.owners[:0], *self._own_groups()])
        rows = [
            self._sampler.word_topic(block) for _, blocks in self._word_topic for block in blocks
        ]
        order = np.argsort(words)
        totals = self._totals.local[: self._sampler.topics].copy()
        return Model(
            vstack([csr_array((0, len(totals)), dtype=np.int32), *rows], format="csr")[order],
            words[order],
            layout.owners,
            totals,
            priors,
        )
