"""A table with a column to predict, encoded and held in memory."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from harpist.io.data.frame import Frame
from harpist.io.storage.file import File
from harpist.learn.encoder import Encoder, Features
from harpist.learn.encoder.reading import kept_name
from harpist.learn.examples.table import LabelledTable
from harpist.learn.roles import LearnerOptions
from harpist.runtime.job.job import Job
from harpist.spill import SpillStore
from harpist.text.corpus import per_document


@dataclass(frozen=True)
class Examples:
    """This worker's rows of a table with a column to predict, as features.

    A plugin that takes one gains `--target` and the flags for the roles of columns. Rows without
    a target are skipped. `len(examples)` is the number of rows.

    Attributes:
        features: The encoded rows. `features.matrix()` has all features side by side.
        targets: Each row's number, or the number of its class. With several, rows x targets.
        weights: How much each row counts: 1, or its cell of `--weight-column`.
        ids: What the user calls the rows: their id column, or else their numbers from 0.
        row_ids: Each row's number in the whole input.
        classes: The classes that `targets` number, or None if the target is a number.
        encoder: What made the features. A model gets it back as its `encoder`.
    """

    features: Features
    targets: np.ndarray
    weights: np.ndarray
    ids: np.ndarray
    row_ids: np.ndarray
    classes: np.ndarray | None
    encoder: Encoder
    _labels: Frame
    _files: dict[str, object]

    @classmethod
    def read(cls, job: Job, files: list[File], options: LearnerOptions) -> Examples:
        """Read and encode an input. Harpist calls this for a parameter of this type.

        Args:
            job: The running job.
            files: The input's files.
            options: The user's options.

        Returns:
            This worker's rows.
        """
        table = LabelledTable(job, files, options)
        labelling = {kept_name(name): name for name in table.roles.kept}
        labelling = {"id": table.roles.id, **labelling} if table.roles.id else labelling
        encoder = table.fit(SpillStore(), also=[*labelling.values()]).encoder
        source = table.source
        pieces = [stored.get() for stored in source.pieces]
        [rows] = source.lots([len(pieces)])
        all_ids = np.concatenate([rows.row_ids[:0], *map(source.row_ids, pieces[::-1])])
        labels = {"id": rows.row_ids}
        for label, name in labelling.items():
            codes = np.concatenate(
                [rows.row_ids[:0], *(source.codes(p, name) for p in pieces[::-1])]
            )
            labels[label] = np.array(source.names(name).texts(), object)[
                codes[np.isin(all_ids, rows.row_ids)]
            ]
        order = np.argsort(rows.row_ids)
        frame, target = Frame(labels, rows.row_ids)[order], encoder.target
        assert target is not None
        targets = rows.targets[order] if len(target.columns) > 1 else rows.targets[order, 0]
        return cls(
            rows.features[order],
            targets.astype(np.intp) if target.classes else targets,
            rows.weights[order],
            frame["id"],
            rows.row_ids[order],
            target.labels if target.classes else None,
            encoder,
            frame,
            table.files(),
        )

    def files(self) -> dict[str, object]:
        """Give what a plugin must return, so that its model finds the encoder.

        Returns:
            The files of the encoder, and `roles`.
        """
        return self._files

    def per_row(self, **columns: ArrayLike) -> Frame:
        """Make a table of a value for each row, to be written in the input's order.

        Args:
            **columns: The values, by column name.

        Returns:
            The rows' ids and kept columns, and then these.
        """
        return per_document(self._labels, **columns)

    def __len__(self) -> int:
        return len(self.targets)
