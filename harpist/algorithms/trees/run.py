"""What `boost` and `forest` do before their trees grow, and after."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

import numpy as np

from harpist import Job, Outputs, RawTable, UserError
from harpist.algorithms.trees.binning.table import BinnedTable
from harpist.algorithms.trees.ensemble import Link, joined, sums_of, tree_files
from harpist.algorithms.trees.explaining import column_effects, importance
from harpist.algorithms.trees.grower import Tree
from harpist.algorithms.trees.monotone import Monotone
from harpist.kernels.threads import ThreadPool
from harpist.learn.encoder import Encoder, Features
from harpist.learn.examples import LabelledTable
from harpist.learn.scorecard import Part, Scorecard
from harpist.learn.supervision import Scoring
from harpist.spill import SpillStore

_STAGED_BYTES = 1 << 26  # Rows as they were read are 8 times their bins, so more wait on disk.
_LOT_BYTES = 1 << 22


class Run:
    """Surveys a table and chooses its bins. Later it scores the model, and gives its files."""

    def __init__(
        self,
        job: Job,
        given: LabelledTable,
        test: RawTable | None,
        scoring: Scoring,
        store: SpillStore,
        is_balanced: bool,
        monotone: Sequence[str] = (),
    ) -> None:
        scoring.check()
        if len(given.roles.targets) > 1:
            raise UserError("trees predict one --target; train a model for each")
        self._job, self._given, self._is_balanced, self.store = job, given, is_balanced, store
        by = scoring.split_by and given.column(scoring.split_by, "--split-by")
        classifies = None if scoring.loss == "auto" else scoring.loss == "logistic"
        staging = SpillStore(min(_STAGED_BYTES, store.limit))
        self.survey = given.fit(
            staging, classifies=classifies, also=[by] if by else [], keeps_gaps=True
        )
        self.decision = scoring.decision(job, self.survey)
        if is_balanced and not self.decision.target.classes:
            raise UserError(
                f"--class-weight needs classes, but {given.roles.targets[0]!r} is a number"
            )
        self.monotone = Monotone(monotone, given, self.survey.encoder)
        self.split = given.split(scoring.holdout, by)
        self._test = given.alike(test, staging) if test else None
        self.table = BinnedTable(
            job, self.survey, given.source, self.split, [*self.monotone.columns]
        )
        self._card = Scorecard(job, self.decision)

    def require_memory(self, size: float, flag: str) -> None:
        """Refuse histograms of so many bytes unless they fit, and name the widest column."""
        encoder, table = self.survey.encoder, self.table
        advice = f"Use a lower {flag}, or fewer workers on each machine."
        if len(table.sizes):
            bins = np.bincount(table.binner.sources(encoder)[:, 0], table.sizes)
            advice = (
                f"There are {len(table.sizes):,} features. Column "
                f"{encoder.sources()[0][bins.argmax()]!r} has the most bins, {bins.max():,.0f} of "
                f"{bins.sum():,.0f}. Leave out columns with --exclude, or use a lower {flag}."
            )
        self._job.require_memory(size, "holding the trees' histograms", advice)

    def read(self) -> None:
        """Bin this worker's rows."""
        self.table.read(self.store.staging(), self._is_balanced)

    def score(self, part: Part, batches: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        """Score batches of this worker's rows, each of their targets and the model's outputs."""
        pairs = ((targets.reshape(-1, 1), outputs) for targets, outputs in batches)
        self._card.score(part, self.table.weigher.guess, pairs)

    def outputs(self, grown: list[Tree], link: Link, count: int) -> Outputs | None:
        """Score the test rows, and give the master all files and metrics, with `count` trees."""
        job, binner, trees = self._job, self.table.binner, joined(grown)
        encoder, pool = self._steady_encoder(), ThreadPool(job.threads)

        def sums(features: Features) -> np.ndarray:
            return sums_of(trees, binner.binned(features), len(link.centre), pool)

        if self._test:
            lots = self._test.lots(self._test.lot_sizes(_LOT_BYTES))
            batches = ((lot.targets, link.outputs(sums(lot.features))) for lot in lots)
            self.score("test", batches)
        found = {**self._card.told(), "rows": self._given.source.rows, "trees": count}
        if job.rank:
            return None
        ranked = importance(encoder, binner, trees, np.concatenate([tree.gains for tree in grown]))
        job.show(ranked[:10])
        effects = column_effects(
            encoder,
            self.decision,
            ranked,
            self.table.sample.features,
            lambda f: link.outputs(sums(f)),
        )
        schema = {"classes": self.decision.target.classes, **self.decision.stored()}
        found |= {"importance": ranked, "effects": effects, "schema": schema, "link": asdict(link)}
        return {
            **found,
            **self._given.files(),
            **encoder.files(),
            **binner.files(),
            **tree_files(trees),
        }

    def _steady_encoder(self) -> Encoder:
        """Give the encoder the sample's means, as those of all rows vary in their last digits."""
        encoder, numbers = self.survey.encoder, self.table.sample.features.numbers
        if not isinstance(numbers, np.ndarray):
            return replace(encoder, means=np.zeros(len(encoder.means)))
        means = np.nansum(numbers, axis=0) / np.maximum(1, (numbers == numbers).sum(axis=0))
        assert encoder.numbers.ranges is not None
        low, high, _ = encoder.numbers.ranges
        ranges = np.array([low, high, means[: len(low)].clip(low, high)])
        return replace(encoder, means=means, numbers=replace(encoder.numbers, ranges=ranges))
