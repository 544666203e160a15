"""What a plugin says about itself beyond its signature."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from harpist.io.data.frame import Frame
from harpist.report import Section

Outputs = Mapping[str, object]
"""What a plugin returns: numbers, which become metrics, and values to write, by name."""

PluginFunction = Callable[..., Outputs | None]
Function = TypeVar("Function", bound=PluginFunction)

_ATTRIBUTE = "__harpist_declaration__"


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """Declare what a plugin's signature cannot say. A plain function is a plugin too.

    It is a decorator, which marks the function and returns it unchanged.

    Args:
        steps: The option that counts the plugin's steps. Raising it with `--resume` extends a
            run. Every other option belongs to the run's identity.
        model: The class of `result.model`, which is made from the `Result`.
        report: A function from the `Result` to the plugin's own sections of its report.
        curves_by: A reported name whose value labels a step's curve, in a plugin that trains
            several models in turn.
        rehearsal: A function from a dict of the plugin's options, which runs its kernels on tiny
            data, so that they are compiled. `harpist compile` calls it, and so does a spare
            process while the workers of the plugin's first run on a machine read.
        predictor: The installed plugin that `harpist predict` runs for this one's results. Without
            it, the model's `predict` or `transform` is called on each worker's rows.
        title: What its results are, such as "Topics", to head their reports.
        metrics: A phrase that explains each metric in the report. That of `loss` also serves
            `train_loss` and `test_loss`.
        rows: The table with a row for each row of the input, which a later job reads when it is
            given the result. A result's only table needs no declaration.
        read_rows: A function from the `Result` to batches of rows, if a later job should get
            others than that table holds.
    """

    steps: str | None = None
    model: Callable[..., object] | None = None
    report: Callable[..., Sequence[Section]] | None = None
    curves_by: str | None = None
    rehearsal: Callable[..., object] | None = None
    predictor: str | None = None
    title: str | None = None
    metrics: Mapping[str, str] | None = None
    rows: str = "predictions"
    read_rows: Callable[..., Iterator[Frame]] | None = None

    def __call__(self, function: Function) -> Function:
        """Mark the function."""
        setattr(function, _ATTRIBUTE, self)
        return function

    def __bool__(self) -> bool:
        return self != Declaration()


plugin = Declaration


def declaration_of(function: PluginFunction | None) -> Declaration:
    """What a function declares, which may be nothing."""
    return getattr(function, _ATTRIBUTE, Declaration())
