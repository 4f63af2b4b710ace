"""An item's pace: its recent users per day alive, where 1 is usual among the candidates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from coldrec_spark.core.kernels.vectors import Array

PRIOR_DAYS = 0.5  # every item is taken to have had the usual pace for this long
UNDATED_DAYS = 10.0  # where events have no times, every item is taken to be this old
_LAST_DAY = 1e6


@dataclass(frozen=True)
class Clock:
    today: float | None
    """The day of the latest event, or None where events have no times."""
    half_life: float
    usual_rate: float = 0.0

    def calibrated(self, recent: Array, start: Array, candidates: int) -> Self:
        """`recent` and `start` are of those among the `candidates` that have users."""
        rates = recent / self._days(start)
        return replace(self, usual_rate=float(np.sort(rates).sum() / max(candidates, 1)))

    def pace(self, recent: Array, start: Array) -> Array:
        """`recent` holds the items' faded users, and `start` their first days, or NaN."""
        if self.usual_rate <= 0:
            return np.ones(len(recent))
        return np.asarray(
            (recent / self.usual_rate + PRIOR_DAYS) / (self._days(start) + PRIOR_DAYS)
        )

    def _days(self, start: Array) -> Array:
        """The days from the start to today, both included, each faded as its users are."""
        if self.today is None:
            return np.full(len(start), UNDATED_DAYS)
        days, fade = (
            np.maximum(self.today - np.nan_to_num(start), 0) + 1,
            0.5 ** (1 / self.half_life),
        )
        return np.asarray((1 - fade**days) / (1 - fade))


def fallback_prior(pace: Array, has_users: Array, start: Array) -> Array:
    """The order of the fallback: items with users by pace, and below 0 the rest, newest first."""
    return np.where(has_users, pace, np.nan_to_num(start, nan=-_LAST_DAY) - 4 * _LAST_DAY)


def numbers(column: pa.ChunkedArray) -> Array:
    """With NaN for null."""
    return np.array(column.cast(pa.float64()), np.float64)
