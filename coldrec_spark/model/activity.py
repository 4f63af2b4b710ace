"""How much each known item is used, and how lately."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import Array, found_or, matrix_of, numbers
from coldrec_spark.model.clock import BINS, Clock, fading
from coldrec_spark.model.rules.availability import flags
from coldrec_spark.settings.moments import DAY
from coldrec_spark.storable import storable

HALF_LIVES = (1 / 16, 1 / 4, 1, 4)
"""Of the fading counts, in horizons. The ranker learns how much each of them says."""
UNTIMED_PRIOR = 0.05
"""The clock's `prior_time` where events have no times, as a share of the whole log."""


@dataclass(frozen=True)
class ItemCounts:
    """Sums over a log, or over a sample's past, for each known item."""

    users: Array
    """The sum of their likes' weights."""
    start: Array
    """When each was published, or first liked if that is earlier. NaN if neither is known."""
    in_scope: Array
    now: float | None
    """The end of the log, or None where events have no times."""
    likes: Array
    showings: Array
    """Both are items x BINS. Without impressions, `showings` has no columns."""
    followed: float = 0.0
    """The likes that followed a showing."""

    @staticmethod
    def of(known: pa.Table, now: float | None) -> ItemCounts:
        users = np.nan_to_num(numbers(known["users"]))
        likes = matrix_of(known["likes"])
        return ItemCounts(
            users=users,
            start=np.fmin(numbers(known["published"]), numbers(known["first"])),
            in_scope=flags(known["in_scope"]),
            now=now,
            likes=likes if likes.shape[1] else np.zeros((len(users), BINS)),
            showings=matrix_of(known["showings"]),
            followed=float(np.nansum(numbers(known["followed"]))),
        )


@storable
@dataclass(frozen=True)
class Activity:
    """The arrays have a row for each known item."""

    now: float | None
    users: Array
    start: Array
    recent: Array
    """Items x HALF_LIVES: the fading counts of users. Without times, each is the whole count."""
    trending: Array
    """The users within the clock's window."""
    rarity: Array
    """How many times less an item was shown than is usual for its age. 1 without impressions."""

    @staticmethod
    def of(counts: ItemCounts, clock: Clock, half_life: float | None = None) -> Activity:
        """`half_life` takes the place of all of HALF_LIVES."""
        recent, trending = np.repeat(counts.users[:, None], len(HALF_LIVES), 1), counts.users
        if counts.now is not None:
            rates = [fading(half_life or share * clock.horizon) for share in HALF_LIVES]
            recent, trending = counts.likes @ np.column_stack(rates), clock.in_window(counts.likes)
        return Activity(
            now=counts.now,
            users=counts.users.astype(np.float32),
            start=counts.start,
            recent=recent.astype(np.float32),
            trending=trending.astype(np.float32),
            rarity=_rarity(counts, clock).astype(np.float32),
        )

    def prior(self, position: Array, published: Array) -> Array:
        """The best simple rule: the most used in the window, then of all time, then the newest."""
        users = found_or(self.users, position).astype(float)
        in_use = found_or(self.trending, position) + users / (users + 1e3) / 2
        return np.where(users > 0, in_use, newest_first(published))


def _rarity(counts: ItemCounts, clock: Clock) -> Array:
    """A like either follows a showing or comes with time, so an item's chances are a blend."""
    if not counts.showings.any():
        return np.ones(len(counts.users))
    if counts.now is None:
        out, prior, shown = np.ones(len(counts.users)), UNTIMED_PRIOR, counts.showings.sum(axis=1)
    else:
        out, prior = clock.exposure(counts.now - counts.start), clock.prior_time
        shown = counts.showings @ fading(clock.half_life)
    own = counts.in_scope
    prompted = min(counts.followed / max(counts.users[own | (shown > 0)].sum(), 1), 1)
    as_time = shown * out[own].sum() / max(shown[own].sum(), 1)
    return np.asarray((out + prior) / ((1 - prompted) * out + prompted * as_time + prior))


def newest_first(published: Array) -> Array:
    """A prior below 0, which puts the items that nobody has used after all others."""
    return np.asarray(np.nan_to_num(published / DAY, nan=-1e6) - 4e6)
