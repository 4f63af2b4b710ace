"""A site's clock: how fast its items rise and fade.

Events are counted by their age in bins that widen from minutes to years. So one count serves
every half-life and every window, and the clock can be chosen afterwards.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass

import numpy as np

from coldrec_spark.kernels.arrays import Array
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
"""The windows that the best simple rule chooses from."""


@storable
@dataclass(frozen=True)
class Clock:
    """A site's time scales, in seconds. The defaults hold where the log teaches nothing."""

    half_life: float = 7 * DAY
    """That of an item's showings, and of the time that it has been out."""
    prior_time: float = DAY
    """Every item is taken to have been shown at the usual rate for this long."""
    window: float = 7 * DAY
    """That of the best simple rule."""
    horizon: float = 21 * DAY
    """How far ahead a replay looks. An ignored showing is half forgotten after this long."""

    @staticmethod
    def of(horizon: float, window: float) -> Clock:
        return Clock(horizon / 2, horizon / 8, window, horizon)

    def exposure(self, ages: Array) -> Array:
        """The fading time of items that have been out for so long. NaN is for ever."""
        sums = np.append(0, np.cumsum(fading(self.half_life) * np.diff(EDGES)))
        return np.asarray(np.interp(np.nan_to_num(ages, nan=EDGES[-1]), EDGES, sums))

    def in_window(self, by_age: Array) -> Array:
        return np.asarray(by_age @ (EDGES[1:] <= self.window).astype(by_age.dtype))

    @property
    def summary(self) -> dict[str, str]:
        texts = {name: duration_text(seconds) for name, seconds in asdict(self).items()}
        return {name: text if text[0].isdigit() else f"1 {text}" for name, text in texts.items()}


def fading(half_life: float) -> Array:
    """What an event in each bin still counts: the mean over the bin."""
    rate = np.log(2) / half_life
    return np.asarray(-np.diff(np.exp(-rate * EDGES)) / (rate * np.diff(EDGES)))


def by_age(item: Array, ages: Array, weights: Array, items: int) -> Array:
    """Items x BINS. An event without a time is in the last bin."""
    bins = np.clip(np.searchsorted(EDGES, np.nan_to_num(ages, nan=EDGES[-1])) - 1, 0, BINS - 1)
    return np.bincount(item.astype(np.int64) * BINS + bins, weights, items * BINS).reshape(-1, BINS)
