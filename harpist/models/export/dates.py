"""Reads ISO dates in a graph, and encodes them as `learn.encoder.seasons` does."""

from collections.abc import Sequence

import numpy as np

from harpist.io.parsing.numbers import MISSING as USUAL_MARKS
from harpist.learn.dates import DAY
from harpist.learn.encoder.seasons import NAMES, YEAR, DateRule
from harpist.learn.encoder.translator import FIRST_DAY, LAST_DAY, ZERO_DAYS
from harpist.models.export.graph import Graph, Value

_ISO = (
    r"(\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    r"|(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)"
    r"([T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?(Z| ?UTC| ?[-+]\d\d(:?\d\d)?)?)?"
)
# What comes before the year, the month, the day, the hour, the minute and the second; their digits.
_FIELDS = [("", 4), (".{5}", 2), (".{8}", 2), (".{11}", 2), (".{14}", 2), (".{16}:", 2)]
_DIGITS_WITH_BIT = {1: "[13579]", 2: "[2367]", 4: "[4-7]", 8: "[89]"}
_DAYS_BEFORE_1970 = 719_468  # From the 1st of March of the year 0.


def encoded_date(
    graph: Graph, cells: Value, name: str, rule: DateRule, missing: Sequence[str]
) -> tuple[Value, list[Value]]:
    """Give a column's trend, and the codes of its seasons. A run fails on dates of other forms."""
    marks = sorted({*USUAL_MARKS, *missing, "NaT"})
    is_blank = _is_among(graph, cells, np.array(marks))
    is_wrong = ~(is_blank | graph.op("RegexFullMatch", cells, pattern=_ISO))
    year, month, day, hour, minute, second = (_number(graph, cells, *each) for each in _FIELDS)
    days = _days(graph, year, month, day)
    seconds = (days * DAY + hour * 3600 + minute * 60 + second).cast(float)
    is_far = (seconds < FIRST_DAY) | (seconds > LAST_DAY)
    is_missing = is_blank | is_far | _is_among(graph, seconds, np.array(ZERO_DAYS))
    message = f"column {name!r} must hold dates like 2024-01-31 or 2024-01-31 08:30:00"
    is_missing = graph.unless(is_wrong, message, is_missing)
    positions = {"month": month - 1, "weekday": graph.op("Mod", days + 3, 7), "hour": hour}
    seasons = []
    for season, values in rule.seasons.items():
        codes = np.full(len(NAMES[season]) + 1, -1)
        codes[values] = np.arange(len(values))
        seasons.append(
            graph.op("Gather", codes, graph.op("Where", is_missing, -1, positions[season]))
        )
    return graph.op("Where", is_missing, np.nan, seconds / YEAR + 1970.0), seasons


def _number(graph: Graph, cells: Value, before: str, digits: int) -> Value:
    """Read some digits bit by bit, as ONNX cannot cut a text. Those that are not there are 0."""
    first, *bits = (
        graph.op("RegexFullMatch", cells, pattern=f"{before}.{{{place}}}{having}.*").cast(np.int64)
        * (bit * 10 ** (digits - 1 - place))
        for place in range(digits)
        for bit, having in _DIGITS_WITH_BIT.items()
    )
    return sum(bits, first)


def _days(graph: Graph, year: Value, month: Value, day: Value) -> Value:
    """Count the days since 1970, in years that start in March, so that leap days come last."""
    year, months = year - (month < 3).cast(np.int64), graph.op("Mod", month + 9, 12)
    before_year = year * 365 + year / 4 - year / 100 + year / 400
    return before_year + (months * 153 + 2) / 5 + day - (1 + _DAYS_BEFORE_1970)


def _is_among(graph: Graph, cells: Value, values: np.ndarray) -> Value:
    """Mark the cells that have one of a few values."""
    is_equal = graph.op("Equal", graph.stacked([cells]), values)
    return graph.op("ReduceSum", is_equal.cast(np.int64), [1], keepdims=0) > 0
