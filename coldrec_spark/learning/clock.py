"""Learn a site's clock from a sample of its log."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import convolve1d

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.learning.sample import Sample, first_visits
from coldrec_spark.model.clock import LADDER, Clock

MOMENTS = (0.5, 1, 1.75, 2.75, 4, 5.5)
"""How many horizons a replay looks back: closely at the last days, and then at unlike ones."""
FEW_LIKES, MANY_LIKES = 200, 2000
"""A horizon holds at least so few likes of candidates, and is cut short once it holds so many."""
CUT = 10


def clock_of(sample: Sample | None) -> Clock:
    """The horizon is half the age by which a candidate has had half of its later likes.

    A list is seen soon after it is made, so a busy log goes down to a third of that.
    """
    if sample is None or (now := sample.counts.items.now) is None:
        return Clock()
    visits = first_visits(sample.visits, len(sample.is_listed))
    visits = visits.take(~np.isnan(visits.time) & sample.is_listed[visits.item])
    if not len(visits.time):
        return Clock()
    start = sample.counts.items.start[visits.item]
    ages, longest = visits.time - start, (now - np.quantile(visits.time, 0.01)) / (MOMENTS[-1] + 1)
    is_new = ages <= (sample.new_span or np.inf)
    # The items that were there when the log began would hide how fast the others fade.
    seen = ages[is_new & (ages > 0) & (start >= visits.time.min())]
    horizon = np.median(seen) / 2 if len(seen) else longest
    if len(times := np.sort(visits.time[is_new])):
        few, many = (
            (now - times[-len(MOMENTS) * n :][0]) / len(MOMENTS) for n in (FEW_LIKES, MANY_LIKES)
        )
        horizon = max(np.clip(many, horizon / 3, horizon), few)
    # Beyond half of the time for which an item is new, most of a day's candidates would be gone.
    longest, unit = min(longest, sample.new_span / 2 or np.inf), sample.step or 60
    horizon = _rounded(max(min(horizon, longest), unit, LADDER[0]), unit)
    return Clock.of(horizon, _best_window(sample, now, horizon))


def _rounded(seconds: float, step: float) -> float:
    """To whole days, hours or steps, whichever is the largest that fits four times."""
    unit = next((unit for unit in (86_400, 3600, 600) if seconds >= 4 * unit), 60)
    return float(round(seconds / max(unit, step)) * max(unit, step))


def moments_of(now: float, horizon: float, step: float) -> Array:
    """The moments of a replay, the latest first."""
    back = horizon * np.array(MOMENTS)
    return np.unique(now - (np.ceil(back / step) * step if step else back))[::-1]


def _best_window(sample: Sample, now: float, horizon: float) -> float:
    """Find the window whose most used items catch most later likes.

    A rung counts with its two neighbours, so that chance picks none.
    """
    start, size = sample.counts.items.start, len(sample.is_listed)
    visits, rungs = first_visits(sample.visits, size), [own for own in LADDER if own >= sample.step]
    caught, worth = np.zeros(len(rungs)), 1 / np.log2(np.arange(CUT) + 2)
    for moment in moments_of(now, horizon, sample.step):
        is_candidate = sample.is_listed & (start < moment) & (start >= moment - sample.new_span)
        own = visits.take(is_candidate[visits.item])
        later = np.bincount(
            own.item[(own.time >= moment) & (own.time < moment + horizon)], minlength=size
        )
        past = own.take(own.time < moment)
        users = np.bincount(past.item, past.weight, size)
        for place, rung in enumerate(rungs):
            recent = np.bincount(
                past.item, np.where(past.time >= moment - rung, past.weight, 0), size
            )
            top = np.argsort(-(recent + users / (users + 1e3) / 2), kind="stable")[:CUT]
            caught[place] += later[top] @ worth[: len(top)] / max(later.sum(), 1)
    smooth = convolve1d(caught, [1, 3, 1], mode="nearest").round(9)
    return float(rungs[np.lexsort((-np.abs(np.log(np.array(rungs) * 2 / horizon)), smooth))[-1]])
