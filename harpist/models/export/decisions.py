"""A `Decision` as the last part of a graph."""

import numpy as np

from harpist.learn.decisions import Decision
from harpist.models.export.graph import Graph, Value


def add_answers(graph: Graph, decision: Decision, outputs: Value) -> None:
    """Give the graph an output for each of `Decision.columns`, with every class's probability."""
    target = decision.target
    if target.classes is None:
        for place, name in enumerate(target.columns):
            suffix = f"_{name}" if len(target.columns) > 1 else ""
            graph.output(f"prediction{suffix}", outputs.column(place))
        return
    if len(target.classes) > 2:
        guesses = graph.op("ArgMax", outputs, axis=1, keepdims=0)
    else:
        positive, margins = decision.positive, outputs.column(0)
        is_flagged = margins * (2.0 * positive - 1) > _least_margin(decision)
        guesses = graph.op("Where", is_flagged, positive, 1 - positive)
        outputs = graph.stacked([margins * 0.0, margins])
    graph.output("prediction", graph.op("Gather", target.labels, guesses), target.labels.dtype)
    if decision.has_probabilities:
        found = graph.op("Softmax", outputs, axis=1)
        own = graph.op("GatherElements", found, graph.stacked([guesses]), axis=1)
        graph.output("probability", own.column(0))
        for number, label in enumerate(target.classes):
            graph.output(f"probability_{label}", found.column(number))


def _least_margin(decision: Decision) -> float:
    """The threshold on the scale of the outputs."""
    if (threshold := decision.threshold) is None or not decision.has_probabilities:
        return float(threshold or 0)
    with np.errstate(divide="ignore"):
        return float(np.log(np.divide(threshold, 1 - threshold)))
