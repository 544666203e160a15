"""The `linear` and `linear-predict` commands."""

from typing import Annotated, Literal

from harpist import Formerly, Job, Outputs, Range, Result, plugin
from harpist.algorithms.sgd.linear.losses import classifies
from harpist.algorithms.sgd.linear.model import LinearModel
from harpist.algorithms.sgd.linear.report import METRICS, sections
from harpist.algorithms.sgd.linear.settings import LinearSettings
from harpist.learn.examples import LabelledTable
from harpist.learn.report import answer_sections
from harpist.learn.supervision import (
    ClassWeight,
    Holdout,
    Memory,
    Positive,
    Quantile,
    Scoring,
    SplitBy,
    Test,
    Threshold,
)
from harpist.models import NewRows
from harpist.spill import SpillStore


@plugin(
    steps="epochs",
    model=LinearModel,
    predictor="linear-predict",
    report=sections,
    title="A linear model",
    metrics=METRICS,
)
def linear(
    job: Job,
    table: Annotated[LabelledTable, "a table with a column to predict, or LIBSVM"],
    *,
    loss: Annotated[
        str,
        "logistic, hinge, squared, poisson, quantile or file.py:function; auto goes by the target",
    ] = "auto",
    quantile: Quantile = None,
    holdout: Annotated[Holdout, Formerly(0.0)] = None,
    split_by: SplitBy = None,
    threshold: Threshold = None,
    positive: Positive = None,
    solver: Annotated[
        Literal["auto", "sgd", "lbfgs", "exact"],
        "auto chooses by the size and the other options",
        Formerly("sgd"),
    ] = "auto",
    class_weight: ClassWeight = None,
    epochs: Annotated[
        int | None, "passes of SGD (default: 5 to 200), or the most steps of L-BFGS", Range(1)
    ] = None,
    learning_rate: Annotated[
        float | None,
        "the first step size, on scaled features (default: chosen from the features)",
        Range(above=0),
    ] = None,
    l1: Annotated[float, "the L1 penalty on the scaled coefficients", Range(0, 1e6)] = 0.0,
    l2: Annotated[
        float | list[float] | None,
        "the L2 penalty on the scaled coefficients; give several to compare them",
        Range(0, 1e6),
    ] = None,
    sync: Annotated[
        Literal["average", "gradient"], "whether workers average models or gradients"
    ] = "average",
    test: Test = None,
    memory: Memory = None,
) -> Outputs:
    """Learn to predict a column from the others (logistic or linear regression, or an SVM)."""
    from harpist.algorithms.sgd.linear.fitting import fit

    classifies(loss)  # A wrong name is better refused before reading.
    (scoring := Scoring(loss, holdout, split_by, quantile, threshold, positive)).check()
    l2, choices = (None, tuple(l2)) if isinstance(l2, list | tuple) else (l2, ())
    settings = LinearSettings(
        loss, epochs, learning_rate, l1, l2, sync, solver, choices, bool(class_weight)
    )
    return fit(job, table, test, SpillStore.within(memory), settings, scoring)


@plugin(title="Predictions", report=answer_sections, metrics=METRICS)
def linear_predict(
    job: Job,
    model: Annotated[Result, "a result of `harpist linear`"],
    table: Annotated[NewRows, "rows with the columns that the model was trained on"],
    *,
    all_probabilities: Annotated[
        bool, "write the probability of each of more than two classes"
    ] = False,
    threshold: Threshold = None,
    positive: Positive = None,
    explain: Annotated[int, "name so many columns that moved each prediction most", Range(0)] = 0,
) -> Outputs:
    """Predict with a linear model."""
    decision = {"threshold": threshold, "positive": positive}
    return LinearModel(model).predict_table(
        job, table, all_probabilities=all_probabilities, explain=explain, **decision
    )
