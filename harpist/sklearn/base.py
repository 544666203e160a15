"""What the estimators share: checking the input, running the job, and pickling the result."""

import io
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

import harpist
from harpist import Result, Session, UserError
from harpist.io.data.foreign import is_frame
from harpist.models.copies import private_copy

Data = Any  # An array, a SciPy matrix, a data frame or a list.
Workers = int | Session | None

_SMALL_CELLS, _SMALL_LETTERS = (
    5_000_000,
    2_000_000,
)  # Up to so many, workers cost more than they save.


class Estimator(BaseEstimator):
    """An estimator whose `fit` is a job, and whose `result_` is that job's result."""

    result_: Result
    _labels: Sequence[object] = ()  # Those of the frame that it was fitted to, if any.
    workers: Workers
    options: dict[str, Any] | None

    def _run(self, plugin: str, data: Data, size: float, **options: Any) -> None:
        """Run a job. Its `size` is over 1 if it is worth starting workers for."""
        options = {name: value for name, value in options.items() if value is not None}
        if (state := getattr(self, "random_state", None)) is not None:
            is_number = isinstance(state, Integral)
            options["seed"] = int(state if is_number else check_random_state(state).randint(2**31))
        options = {"quiet": True, **options, **(self.options or {})}
        try:
            if isinstance(self.workers, Session):
                self.result_ = self.workers.run(plugin, data, **options)
            elif self.workers == 1 or (self.workers is None and size <= 1):
                self.result_ = harpist.run(plugin, data, in_process=True, **options)
            else:
                self.result_ = harpist.run(plugin, data, workers=self.workers, **options)
        except UserError as error:
            raise ValueError(str(error)) from error

    def _numbers(self, rows: Data, *, reset: bool, **checks: Any) -> Data:
        """Check a matrix as scikit-learn does, by this estimator's tags."""
        if not reset:
            check_is_fitted(self)
        if hasattr(rows, "iloc") and rows.ndim == 2:  # scikit-learn checks only names of text.
            self._labels = list(rows.columns) if reset else self._labels
            order = self._labels or range(rows.shape[1])
            is_shuffled = {*order} == {*rows.columns} and not isinstance(rows.columns[0], str)
            rows = rows[list(order)] if is_shuffled and rows.columns.is_unique else rows
        elif reset:
            self._labels = []
        tags = self.__sklearn_tags__().input_tags
        return validate_data(
            self,
            rows,
            reset=reset,
            accept_sparse="csr" if tags.sparse else False,
            ensure_all_finite="allow-nan" if tags.allow_nan else True,
            dtype=[np.float64, np.float32],
            **checks,
        )

    def _numbers_or_texts(self, rows: Data, *, reset: bool, **checks: Any) -> Data:
        """The same, but a list or a series of texts becomes the column `text`."""
        is_flat = isinstance(rows, list | tuple) or len(getattr(rows, "shape", ())) == 1
        if not (is_flat and len(rows) and any(isinstance(row, str) for row in rows)):
            return self._numbers(rows, reset=reset, **checks)
        if not reset:
            check_is_fitted(self)
        return {"text": harpist.Given(rows, ["text"]).texts("text")}

    def _apply(self, method: str, rows: Data) -> Any:
        """Call a method of the model."""
        try:
            return getattr(self.result_.model, method)(rows)
        except UserError as error:
            raise ValueError(str(error)) from error

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if isinstance(self.workers, Session):
            state["workers"] = None  # Its processes cannot travel.
        if "result_" in state:
            state["result_"] = {name: file.read() for name, file in self.result_.stored_files()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "result_" in state:
            files = ((name, io.BytesIO(data)) for name, data in state["result_"].items())
            state = state | {"result_": private_copy(files)}
        super().__setstate__(state)


def size_of(rows: Data) -> float:
    """The size of an input, where 1 is the most that is better handled in the caller."""
    if isinstance(rows, dict):
        return sum(map(len, rows["text"])) / _SMALL_LETTERS
    return (np.prod(rows.shape) if is_frame(rows) else rows.size) / _SMALL_CELLS
