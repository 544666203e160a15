"""A date as features: a trend, and its month, weekday and hour."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harpist.learn.dates import DAY, Order

YEAR = 365.2425 * DAY
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
NAMES: dict[str, Sequence[str]] = {
    "month": _MONTHS.split(),
    "weekday": _WEEKDAYS.split(),
    "hour": [str(hour) for hour in range(24)],
}


class DateRule(NamedTuple):
    """How a column's dates are read, and for each season that varies, the values that it took."""

    order: Order | None
    seasons: dict[str, list[int]]

    def numbers(self, seconds: np.ndarray) -> list[np.ndarray]:
        """Give each season's categories. A missing date, or a value never seen, has -1."""
        found = []
        for season, values in self.seasons.items():
            places = np.full(len(NAMES[season]) + 1, -1, np.int32)
            places[values] = np.arange(len(values))
            found.append(places[season_of(seconds, season)])
        return found


def years(seconds: np.ndarray) -> np.ndarray:
    """Turn dates into a trend, such as 2024.5, so that its coefficient is the change in a year."""
    return 1970 + seconds / YEAR


def season_of(seconds: np.ndarray, season: str) -> np.ndarray:
    """Give each date's position in `NAMES[season]`, or -1 if it is missing."""
    whole = np.nan_to_num(seconds).astype(np.int64)
    if season == "month":
        found = whole.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12
    else:
        found = (whole // DAY + 3) % 7 if season == "weekday" else whole // 3600 % 24
    return np.where(np.isnan(seconds), -1, found)
