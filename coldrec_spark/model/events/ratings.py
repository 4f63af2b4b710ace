"""A log's rating scale, which neither a stray value nor a code for "unrated" can move."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coldrec_spark.kernels.vectors import Array
from coldrec_spark.settings.events import RatingSettings
from coldrec_spark.storable import storable

STRAY_SHARE = 0.02


@storable
@dataclass(frozen=True)
class RatingScale:
    lowest: float
    highest: float
    like_from: float
    unrated: list[float]

    @staticmethod
    def of(values: Array, counts: Array, settings: RatingSettings) -> RatingScale:
        """From the distinct ratings, ascending, and how often each was given."""
        is_code = len(values) > 3 and values[0] < 0 <= values[1] and values[-1] > -2 * values[0]
        unrated = (
            [float(values[0])] * bool(is_code) if settings.unrated is None else [*settings.unrated]
        )
        unrated += [0.0] * settings.zero_is_unrated
        is_rating = ~np.isin(values, unrated)
        if not len(values := values[is_rating]):
            return RatingScale(0.0, 0.0, settings.like_from or 0.0, unrated)
        counts = counts[is_rating]
        below, total = np.cumsum(counts), counts.sum()

        def ends(few: float) -> Array:
            return np.asarray(values[np.searchsorted(below, [few + 0.5, total - few - 0.5])])

        # A stray lies beyond a wide gap. A value that hardly occurs does not set the middle either.
        usual = ends(int(STRAY_SHARE * total))
        reach = max(usual[1] - usual[0], 1) / 2
        lowest = values[values >= min(usual[0] - reach, min(usual[0], 0))].min()
        highest = values[values <= usual[1] + reach].max()
        low, high = np.clip(ends(max(2, total // 1000) * (total >= 100)), lowest, highest)
        mean = round(float(np.clip(values, lowest, highest) @ counts / total), 6)
        like_from = (
            min((min(low, 1) + high) / 2, mean)
            if settings.like_from is None
            else settings.like_from
        )
        return RatingScale(float(lowest), float(highest), float(like_from), unrated)

    def cleaned(self, ratings: Array) -> Array:
        """NaN for none. A stray counts as the scale's end."""
        own = np.where(np.isin(ratings, self.unrated), np.nan, ratings)
        return np.asarray(
            np.clip(own, self.lowest, self.highest) if self.highest > self.lowest else own
        )

    def strengths(self, ratings: Array) -> Array:
        """From 0.5 to 1.5 for a like, and down to -1 for a low rating.

        No rating is a plain like.
        """
        above = (ratings - self.like_from) / max(self.highest - self.like_from, 1e-9)
        below = (ratings - self.like_from) / max(self.like_from - self.lowest, 1e-9)
        graded = np.where(
            ratings >= self.like_from - 1e-6, 0.5 + np.clip(above, 0, 1), np.maximum(below, -1)
        )
        return np.where(np.isnan(ratings), 1, graded)
