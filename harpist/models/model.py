"""What every model offers, and `predict`, `serve`, `export` and the estimators rely on."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from harpist.errors import UserError
from harpist.io.data.frame import Frame
from harpist.runtime import limits, machine
from harpist.runtime.declaration import Outputs
from harpist.runtime.result import Result

if TYPE_CHECKING:
    from harpist.learn.encoder import Encoder
    from harpist.models.export.graph import Graph


@dataclass(frozen=True)
class Description:
    """What `harpist serve` tells people about a model, so that they can read its answers.

    Attributes:
        purpose: A sentence or two on what the model takes and gives.
        scores: The metrics that say how good it is, beside any `test_*` and `holdout_*`.
        legend: A row for each class, topic or cluster, in order. Its first column is named like the
            column of `apply` that holds those. The service adds its other columns to the answers,
            and its page names the columns of a matrix by it.
        defaults: Options of `apply` that the service sets, unless a request does.
        costly: For each option of `apply` that is slow, the most rows of a request that uses it.
    """

    purpose: str = ""
    scores: Sequence[str] = ()
    legend: Frame | None = None
    defaults: Mapping[str, object] = field(default_factory=dict)
    costly: Mapping[str, int] = field(default_factory=dict)


class Model(ABC):
    """The base of a model class. A subclass needs only `apply`.

    `harpist predict` calls `apply` on each chunk of a file, and `harpist serve` offers it as
    `POST /apply`, so a row gets one answer everywhere.

    Args:
        result: The result of the training job.

    Attributes:
        result: That result.
    """

    def __init__(self, result: Result) -> None:
        self.result = result

    @abstractmethod
    def apply(self, rows: object) -> Frame:
        """Answer for some rows. Any keyword-only parameters become flags of `predict`.

        Args:
            rows: A data frame of any library, a dict of columns, a list of dicts, an array or a
                SciPy matrix. For a model of texts, a list of those too.

        Returns:
            The table that `harpist predict` writes, with `id` as its first column.
        """

    @cached_property
    def encoder(self) -> Encoder:
        """What turns rows into features, if the plugin returned the `files` of its `Examples`."""
        from harpist.learn.encoder import Encoder

        return Encoder.saved_in(self.result)

    @cached_property
    def threads(self) -> int:
        """How many a large batch may take: the cores, at most `OMP_NUM_THREADS`, and in a job 1."""
        if machine.WORKER_VARIABLE in os.environ:  # Its threads each have a chunk already.
            return 1
        return min(cores := machine.cores(), limits.number("OMP_NUM_THREADS") or cores)

    @property
    def takes_texts(self) -> bool:
        """Whether `harpist predict` reads documents, and not a table."""
        return "vocabulary" in self.result and "encoder" not in self.result

    def files(self, answers: Frame) -> Outputs:
        """Say what `harpist predict` writes.

        Args:
            answers: What `apply` gave for this worker's rows, with their `order`.

        Returns:
            The files by name. By default that is `predictions`.
        """
        return {"predictions": answers}

    def add_to_graph(self, graph: Graph) -> None:
        """Express the model for `harpist export`. By default that is refused.

        Args:
            graph: An empty graph, which is to get its inputs, nodes and outputs.
        """
        raise UserError(f"the model of {self.result.plugin} cannot be exported to ONNX")

    def describe(self) -> Description:
        """Tell the users of `harpist serve` what the model does.

        Returns:
            By default, nothing more than the result itself tells.
        """
        return Description()

    def example_calls(self) -> dict[str, dict[str, object]]:
        """Declare what `harpist serve` offers.

        Returns:
            Arguments that work, for each method. They warm the model and fill the page.
        """
        return {"apply": {"rows": [self.encoder.example()]} if "encoder" in self.result else {}}
