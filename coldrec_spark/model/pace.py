"""An item's pace, and the clock that it goes by.

    pace = (fading count of its users / the usual rate + τ) / (fading time that it has been out + τ)

Events are counted by their age in bins that widen from minutes to years. So one count serves
every half-life and every window, and the clock can be chosen afterwards.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coldrec_spark.kernels.vectors import Array
from coldrec_spark.settings.moments import DAY, duration_text
from coldrec_spark.storable import storable

HOUR = 3600
_HOURS = (1 / 12, 1 / 6, 0.25, 1 / 3, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 12, 18)
_DAYS = (1, 1.5, 2, 3, 4, 5, 7, 10, 14, 21, 30, 45, 60, 90, 130, 180, 270, 365, 730, 36_500)
EDGES = np.array([0, *(round(n * HOUR) for n in _HOURS), *(n * DAY for n in _DAYS)])
BINS = len(EDGES) - 1
LADDER = [n * HOUR for n in (0.25, 0.5, 1, 3, 6, 12)] + [
    n * DAY for n in (1, 2, 3, 7, 14, 21, 30, 90, 365)
]
"""The half-lives, windows and horizons that learning chooses from."""
UNTIMED_PRIOR = 0.05


@storable
@dataclass(frozen=True)
class Clock:
    """In seconds. The defaults hold where the log teaches nothing."""

    half_life: float = 7 * DAY
    prior_time: float = DAY
    """τ: every item is taken to have had the usual pace for this long."""
    window: float = 7 * DAY
    """That of the best simple rule."""
    horizon: float = 21 * DAY
    """How far ahead a replay looks. An ignored showing is half forgotten after this long."""

    @property
    def fading(self) -> Array:
        """For each bin."""
        return np.asarray(0.5 ** ((EDGES[1:] + EDGES[:-1]) / 2 / self.half_life))

    def exposure(self, ages: Array) -> Array:
        """The fading time of items that have been out for so long. NaN is for ever."""
        sums = np.append(0, np.cumsum(self.fading * np.diff(EDGES)))
        return np.asarray(np.interp(np.nan_to_num(ages, nan=EDGES[-1]), EDGES, sums))

    def in_window(self, by_age: Array) -> Array:
        return np.asarray(by_age @ (EDGES[1:] <= self.window).astype(by_age.dtype))

    @property
    def summary(self) -> dict[str, str]:
        texts = {name: duration_text(seconds) for name, seconds in vars(self).items()}
        return {name: text if text[0].isdigit() else f"1 {text}" for name, text in texts.items()}


def by_age(item: Array, ages: Array, weights: Array, items: int) -> Array:
    """Items x BINS. An event without a time is in the last bin."""
    bins = np.clip(np.searchsorted(EDGES, np.nan_to_num(ages, nan=EDGES[-1])) - 1, 0, BINS - 1)
    return np.bincount(item.astype(np.int64) * BINS + bins, weights, items * BINS).reshape(-1, BINS)


def pace(recent: Array, exposure: Array, usual: float, prior_time: float) -> Array:
    """1 is the usual pace, which is also that of an item that has only just come out."""
    if usual <= 0:
        return np.ones(len(recent))
    return np.asarray((recent.astype(float) / usual + prior_time) / (exposure + prior_time))
