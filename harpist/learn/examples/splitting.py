"""Which of a training table's rows are held out for scoring, and their folds."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

import numpy as np

from harpist.errors import UserError, counted
from harpist.learn.dates import date_order, telling_dates
from harpist.learn.doubts import gathered_doubts
from harpist.learn.encoder.translator import times_of
from harpist.learn.examples.source import Source
from harpist.learn.spelling import spelled
from harpist.runtime.job.job import Job
from harpist.spill import read_ahead

if TYPE_CHECKING:
    from harpist.learn.dates import Order
    from harpist.learn.examples.survey import Survey

FOLDS = 5
"""The number of folds."""

_USUAL_SHARE, _ENOUGH_HELD = 0.2, 100_000  # The default share, and the rows at which it stops.
_FEWEST_ROWS = 25  # By default, a smaller table is not split.
_STRATIFIED_ROWS = 500_000  # In more, a draw for each row is as even, and needs no memory.


class Split:
    """Held-out rows and folds that are the same at any worker count. `LabelledTable` makes it.

    Attributes:
        share: The share of the rows that was asked for, or 0 if none are held out.
    """

    def __init__(
        self,
        job: Job,
        source: Source,
        survey: Survey,
        share: float | None,
        by: tuple[str, bool, Order | None] | None,
    ) -> None:
        self._job, self._source, self._by = job, source, by
        usual = min(_USUAL_SHARE, _ENOUGH_HELD / survey.rows) if by is None else _USUAL_SHARE
        self.share = usual if share is None else share
        if share is None and by is None and survey.rows < _FEWEST_ROWS:
            job.note(f"With {counted(survey.rows, 'row')}, none are held out to score the model.")
            self.share = 0
        self._is_drawn = by is None and survey.rows > _STRATIFIED_ROWS
        self._ids, self._keys = np.empty(0, np.int64), dict[str, np.ndarray]()
        self._held = self._folds = np.empty(0, np.int8)
        self._has_keys = False
        if self.share and not self._is_drawn:
            self._hold_out()

    def held(self, row_ids: np.ndarray) -> np.ndarray:
        """Tell which of this worker's rows are held out.

        Args:
            row_ids: Those of some rows that have a target.

        Returns:
            A mask of them.
        """
        from harpist.learn import splits

        if self._is_drawn and self.share:
            return splits.at_random(self._job.seed, self.share, row_ids)
        return (
            self._held[self._ids.searchsorted(row_ids)]
            if self.share
            else np.zeros(len(row_ids), bool)
        )

    def make_folds(self) -> None:
        """Deal the rows into five folds. All workers must call, before the source's `lots`."""
        from harpist.learn import splits

        if not self._is_drawn:
            self._read_keys()
            self._folds = splits.folds(self._job, self._ids, FOLDS, **self._keys)

    def folds(self, row_ids: np.ndarray) -> np.ndarray:
        """Tell the folds of this worker's rows, after `make_folds`.

        Args:
            row_ids: Those of some rows that have a target.

        Returns:
            Each one's fold, from 0.
        """
        from harpist.kernels.dealing import uniform_draws

        if self._is_drawn:
            return (FOLDS * uniform_draws(self._job.seed, row_ids, row_ids)).astype(np.int8)
        return self._folds[self._ids.searchsorted(row_ids)]

    def _hold_out(self) -> None:
        """Choose the rows, or refuse a split that would hold out none."""
        from harpist.learn import splits

        self._read_keys()
        self._held = splits.held_out(self._job, self._ids, self.share, **self._keys)
        if self._job.allreduce(int(self._held.sum())):
            return
        if self._by:
            raise UserError(
                f"--split-by {self._by[0]}: it has one value, so no rows can be held out"
            )
        self._job.note(
            "There are too few rows to hold any out, so the model is not scored on them."
        )
        self.share = 0

    def _read_keys(self) -> None:
        """Collect the id of each row that has a target, and its class, its group or its time."""
        if self._has_keys:
            return
        source, by_code = self._source, self._keys_by_code()
        ids, keys = [np.empty(0, np.int64)], [np.empty(0, by_code.dtype)]
        with gathered_doubts():
            for piece in read_ahead(source.pieces):
                targets, row_ids = source.targets(piece), source.row_ids(piece)
                found = by_code[source.codes(piece, self._by[0])] if self._by else targets[:, 0]
                if by_code.dtype.kind == "i":  # A row without a group is one of its own.
                    found = np.where(found < 0, row_ids, found)
                is_kept = ~np.isnan(targets).any(axis=1)
                ids.append(row_ids[is_kept])
                keys.append(found[is_kept])
        order, target = np.argsort(everyone := np.concatenate(ids)), source.encoder.target
        self._ids, self._has_keys = everyone[order], True
        if self._by or (target and target.classes):
            kind = "classes" if not self._by else "times" if self._by[1] else "groups"
            self._keys = {kind: np.concatenate(keys)[order]}

    def _keys_by_code(self) -> np.ndarray:
        """Give each text of the --split-by column its time, or its hash, or -1 if missing."""
        if self._by is None:
            return np.empty(0)
        (name, is_date, order), table = self._by, self._source.table
        texts = self._source.names(name).texts()
        if is_date:
            order = order or date_order(
                set().union(*self._job.allgather(telling_dates(texts))), name
            )
            return times_of(texts, name, table.missing, True, order)
        digests = (
            hashlib.blake2b(spelled(text).encode(), digest_size=7).digest() for text in texts
        )
        hashes = np.fromiter(map(int.from_bytes, digests), np.int64, len(texts))
        return np.where([text in table.missing_marks for text in texts], -1, hashes)
