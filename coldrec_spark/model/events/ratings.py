"""A log's rating scale, which neither a stray value nor a code for "unrated" can move."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.settings.events import RatingSettings
from coldrec_spark.storable import storable

STRAY_SHARE = 0.02
# Where 0 is a rating, even an angry crowd gives it about as often as the lowest two fifths of the
# scale together. Where it means "not rated", it is many times as common.
LOW_PART, ZERO_EXCESS = 0.4, 3
MIN_ZEROS, MIN_ZERO_SHARE = 10, 0.05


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
        unrated = _codes(values, counts) if settings.unrated is None else [*settings.unrated]
        if settings.unrated is None and settings.zero_is_unrated is False:
            unrated = [code for code in unrated if code != 0]
        if settings.zero_is_unrated and 0 not in unrated:
            unrated.append(0.0)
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
        low, high = np.clip(ends(max(2, total // 1000) if total >= 100 else 0), lowest, highest)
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


def _codes(values: Array, counts: Array) -> list[float]:
    """The values that seem to mean "not rated": a lone negative one, and a 0 that is too common."""
    codes = []
    if len(values) > 3 and values[0] < 0 <= values[1] and values[-1] > -2 * values[0]:
        codes.append(float(values[0]))
        values, counts = values[1:], counts[1:]
    if len(values) > 3 and values[0] == 0 and values[-1] >= 5:
        top = values[np.searchsorted(np.cumsum(counts), (1 - STRAY_SHARE) * counts.sum())]
        low = counts[(values > 0) & (values <= max(LOW_PART * top, 2))].sum()
        if counts[0] >= max(ZERO_EXCESS * low, MIN_ZEROS, MIN_ZERO_SHARE * counts.sum()):
            codes.append(0.0)
    return codes
