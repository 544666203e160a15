"""The `linear` and `linear-predict` commands."""

from typing import Annotated, Literal

from harpist import Formerly, Job, Outputs, Range, RawTable, Result, plugin
from harpist.algorithms.sgd.linear.losses import find_loss
from harpist.algorithms.sgd.linear.model import LinearModel
from harpist.algorithms.sgd.linear.report import METRICS, sections
from harpist.algorithms.sgd.linear.settings import LinearSettings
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
    table: Annotated[RawTable, "a table with a column to predict, or LIBSVM"],
    *,
    target: Annotated[
        str | list[str] | None,
        "the column to predict, or several (default: one named target, label, class or y)",
    ] = None,
    loss: Annotated[
        str, "logistic, hinge, squared or file.py:function; auto chooses by the target's values"
    ] = "auto",
    categories: Annotated[list[str] | None, "numeric columns whose values are categories"] = None,
    text_column: Annotated[str | None, "a column of prose, whose words become features"] = None,
    solver: Annotated[
        Literal["auto", "sgd", "lbfgs", "exact"],
        "auto chooses by the size and the other options",
        Formerly("sgd"),
    ] = "auto",
    class_weight: Annotated[
        Literal["balanced"] | None, "let every class count as much as any other"
    ] = None,
    weight_column: Annotated[str | None, "a column that says how much each row counts"] = None,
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
    test: Annotated[RawTable | None, "rows that are only scored, never trained on"] = None,
    memory: Annotated[
        str | None, "each worker's memory for rows, like 2GB; the rest are read from disk"
    ] = None,
) -> Outputs:
    """Learn to predict a column from the others (logistic or linear regression, or an SVM)."""
    from harpist.algorithms.sgd.linear.columns import Columns
    from harpist.algorithms.sgd.linear.fitting import fit

    if loss != "auto":
        find_loss(loss)  # A wrong name is better refused before reading.
    columns = Columns.of(table, target, categories or (), weight_column, text_column)
    l2, choices = (None, tuple(l2)) if isinstance(l2, list | tuple) else (l2, ())
    settings = LinearSettings(
        loss, epochs, learning_rate, l1, l2, sync, solver, choices, bool(class_weight)
    )
    return fit(job, table, test, columns, SpillStore.within(memory), settings)


@plugin(title="Predictions", metrics=METRICS)
def linear_predict(
    job: Job,
    model: Annotated[Result, "a result of `harpist linear`"],
    table: Annotated[RawTable, "rows with the columns that the model was trained on"],
    *,
    all_probabilities: Annotated[
        bool, "write the probability of every class, not only of the predicted one"
    ] = False,
) -> Outputs:
    """Predict with a linear model."""
    from harpist.algorithms.sgd.linear.prediction import predict

    model.require("linear", package="harpist")
    return predict(job, model, table, all_probabilities)
