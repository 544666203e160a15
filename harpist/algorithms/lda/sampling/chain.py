"""Collapsed Gibbs sampling. Documents stay put, and slices of the word-topic counts rotate."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, vstack

from harpist import Corpus, Job, Partition, Table, UserError
from harpist.algorithms.lda.model import Model
from harpist.algorithms.lda.priors import Priors, Tally
from harpist.algorithms.lda.sampling.choice import choose_sampler
from harpist.algorithms.lda.sampling.layout import Layout, Slices
from harpist.algorithms.lda.sampling.routes import routed_slices
from harpist.algorithms.lda.sampling.sampler import LANES, Block
from harpist.kernels.memory import padded
from harpist.kernels.random import seeds
from harpist.learn.sharing.nomad import laps_between_meetings, roam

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
        self._length_counts = np.unique(self._lengths, return_counts=True)
        self._routes: np.ndarray | None = None
        self.sweeps_at_once = 1
        if sync == "nomad":
            slices, self._routes = routed_slices(job, mine, frequencies)
            self.sweeps_at_once = laps_between_meetings(job, int(frequencies.sum()))
        else:
            slices = Slices.even(job, frequencies)
        kind = choose_sampler(job, self._lengths, frequencies, topics, sampler)
        inherited = np.zeros_like(frequencies)
        if past:
            inherited[past.words] = past.word_topic.sum(axis=1)
            inherited = job.allreduce(inherited)
        self._past = past
        self._layout = Layout(
            job, corpus, mine, frequencies, inherited, slices, topics, kind.tiles(topics)
        )
        width = padded(topics, job.allreduce(LANES, "max"))  # Machines may differ in their vectors.
        self._sampler = kind(self._layout, self._lengths, topics, width)
        self._first_token = job.scan(len(self._layout.topics))
        self._recount()

    def sweep(self, *priors: Priors | None) -> None:
        """Draw every token's topic anew with each of the priors. None only counts the topics.

        Nomads run through all of these sweeps before they meet.
        """
        job, totals, layout = self._job, self._totals, self._layout
        random = job.random(job.rank)
        if self._routes is not None:
            for lap, words in roam(job, self._word_topic, self._routes, len(priors), totals.local):
                self._visit(words, priors[lap], seeds(random, layout.threads, layout.threads))
            return
        hops = len(layout.slices)
        for each in priors:
            states = seeds(random, hops, layout.threads, layout.threads)
            for hop, words in enumerate(job.rotation(self._word_topic), 1):
                self._visit(words, each, states[words.id])
                if (hops - hop) % -(-hops // _MOST_EXCHANGES) == 0:
                    totals.exchange()  # Does not block: the others' moves arrive one exchange late.
            totals.settle()

    def _visit(self, words: Partition, priors: Priors | None, states: np.ndarray) -> None:
        """Take this worker's tokens through one slice of the words."""
        visit, [block] = self._layout.visits[words.id], words.data
        words.data = [self._sampler.visit(visit, block, self._totals.local, priors, states)]

    def _recount(self) -> None:
        """Rebuild all counts from the tokens' topics."""
        job, sampler, members = self._job, self._sampler, self._own_members()
        totals = np.zeros(sampler.width, np.int64)
        if self._past:
            words = np.concatenate([self._layout.owners[:0], *members])
            rows = self._past.rows(job, words)
            edges = np.cumsum([0, *map(len, members)])
            blocks = [sampler.block_of(rows[start:stop]) for start, stop in pairwise(edges)]
            _, firsts = np.unique(words, return_index=True)
            totals[: sampler.topics] = rows[firsts].sum(axis=0)  # This worker's part of the sum.
        else:
            blocks = [sampler.empty(len(words)) for words in members]
        self._word_topic = Table(combiner="concat")  # A partition is a list of one block.
        for slice, block in zip(self._layout.own_slices, blocks, strict=True):
            self._word_topic[slice] = [block]
        sampler.clear()
        self._totals = job.running_sum(totals)
        self.sweep(None)

    def _own_members(self) -> list[np.ndarray]:
        """The words of the rows of each block that this worker holds between sweeps."""
        return [self._layout.slices[slice].members for slice in self._layout.own_slices]

    def _own_blocks(self) -> list[Block]:
        """Those blocks."""
        return [self._word_topic[slice][0] for slice in self._layout.own_slices]

    def assignments(self) -> Table:
        """Return the state of this worker's tokens, for a checkpoint.

        A row's id is its token's number in the corpus, counted document by document and word by
        word. It holds the topic, and whatever else the sampler needs to go on exactly as it would
        have.
        """
        mine = self._sampler.state_of(self._layout.tokens)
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
        self._sampler.restore(self._layout.tokens, rows)

    def tally(self) -> Tally:
        """Summarise this worker's counts, for the likelihood and for learning the priors."""
        sampler = self._sampler
        _, counts, times = sampler.tally_words(self._own_blocks())
        counts, places = np.unique(counts, return_inverse=True)
        return Tally(
            sampler.tally_documents(),
            (counts, np.bincount(places, times, len(counts))),
            self._length_counts,
            self._totals.local[: sampler.topics],
            len(self._layout.owners),
        )

    def doc_topic(self) -> csr_array:
        """Return the topic counts of this worker's documents."""
        return self._sampler.doc_topic()

    def model(self, priors: Priors) -> Model:
        """Copy this worker's part of the word-topic counts into a model with these priors."""
        layout = self._layout
        members = np.concatenate([layout.owners[:0], *self._own_members()])
        rows = self._job.map(self._sampler.word_topic, self._own_blocks())
        words, firsts = np.unique(members, return_index=True)
        totals = self._totals.local[: self._sampler.topics].copy()
        return Model(
            vstack([csr_array((0, len(totals)), dtype=np.int32), *rows], format="csr")[firsts],
            words,
            layout.owners,
            totals,
            priors,
        )
