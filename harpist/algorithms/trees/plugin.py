"""The `boost` and `forest` commands."""

from typing import Annotated, Literal

from harpist import Job, Outputs, Range, plugin
from harpist.algorithms.trees.model import TreeModel
from harpist.algorithms.trees.report import sections
from harpist.learn.examples import LabelledTable
from harpist.learn.scorecard import METRICS as SCORES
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
from harpist.spill import SpillStore

Table = Annotated[LabelledTable, "a table with a column to predict, or LIBSVM"]
MinRows = Annotated[
    int | None, "the fewest rows in a leaf (default: by the table's size)", Range(1, 10**9)
]
_METRICS = {**SCORES, "trees": "the trees in the model; when boosting many classes, for each class"}


@plugin(steps="trees", model=TreeModel, report=sections, title="Boosted trees", metrics=_METRICS)
def boost(
    job: Job,
    table: Table,
    *,
    loss: Annotated[
        Literal["auto", "logistic", "squared", "poisson", "quantile"], "auto goes by the target"
    ] = "auto",
    quantile: Quantile = None,
    holdout: Holdout = None,
    split_by: SplitBy = None,
    threshold: Threshold = None,
    positive: Positive = None,
    class_weight: ClassWeight = None,
    trees: Annotated[
        int | None,
        "the most trees; with --holdout 0, exactly so many (default: until they stop helping)",
        Range(1, 10**6),
    ] = None,
    leaves: Annotated[
        int | None, "the most leaves of a tree (default: by the table's size)", Range(2, 1 << 17)
    ] = None,
    learning_rate: Annotated[
        float | None,
        "the share of each tree's step that is taken (default: 0.1 with --trees, else rising)",
        Range(above=0, most=1),
    ] = None,
    min_rows: MinRows = None,
    l2: Annotated[float, "the penalty on the leaves' values", Range(0, 1e9)] = 1.0,
    subsample: Annotated[
        float | None,
        "the share of the rows that each tree grows on (default: by the table's size)",
        Range(above=0, most=1),
    ] = None,
    monotone: Annotated[
        list[str] | None, "columns with which the prediction only rises or falls, like area+,age-"
    ] = None,
    test: Test = None,
    memory: Memory = None,
) -> Outputs | None:
    """Learn to predict a column from the others, with gradient-boosted trees."""
    from harpist.algorithms.trees.boosting.settings import Options
    from harpist.algorithms.trees.boosting.training import boosted
    from harpist.algorithms.trees.run import Run

    scoring = Scoring(loss, holdout, split_by, quantile, threshold, positive)
    store = SpillStore.within(memory)
    run = Run(job, table, test, scoring, store, bool(class_weight), monotone or ())
    options = Options(trees, leaves, learning_rate, min_rows, l2, subsample)
    return boosted(job, run, options)


@plugin(model=TreeModel, report=sections, title="A random forest", metrics=_METRICS)
def forest(
    job: Job,
    table: Table,
    *,
    loss: Annotated[
        Literal["auto", "logistic", "squared"],
        "logistic for classes and squared for a number; auto goes by the target",
    ] = "auto",
    holdout: Annotated[
        float | None,
        "the share of the rows to score on, or 0 (default: score each row by the trees without it)",
        Range(0, below=1),
    ] = None,
    split_by: SplitBy = None,
    threshold: Threshold = None,
    positive: Positive = None,
    class_weight: ClassWeight = None,
    trees: Annotated[int, "the number of trees", Range(1, 10**5)] = 100,
    min_rows: MinRows = None,
    test: Test = None,
) -> Outputs | None:
    """Learn to predict a column from the others, with a random forest."""
    from harpist.algorithms.trees.forest import forested
    from harpist.algorithms.trees.run import Run

    is_bagged = holdout is None and split_by is None
    scoring = Scoring(loss, 0 if is_bagged else holdout, split_by, None, threshold, positive)
    run = Run(job, table, test, scoring, SpillStore(), bool(class_weight))
    return forested(job, run, trees, min_rows, is_bagged)
