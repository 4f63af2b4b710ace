"""What a run counts from its events: the known items, their shared users, and their pace."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.vectors import Array, Index, matrix_of, numbers, single
from coldrec_spark.model.affinity import CoUse
from coldrec_spark.model.events.histories import APART
from coldrec_spark.model.pace import BINS, UNTIMED_PRIOR, Clock, pace
from coldrec_spark.model.rules.availability import flags
from coldrec_spark.settings.moments import DAY
from coldrec_spark.storable import storable

CITED_LENGTH = 40
LEADERS = 3
# Given co-views come without users. Their logarithms stand in for users at this rate.
USERS_PER_LOG = 15


@dataclass(frozen=True)
class ItemCounts:
    """Sums over a log, or over a sample's past, for each known item."""

    users: Array
    """The sum of their likes' weights."""
    start: Array
    """When each was published, or first liked if that is earlier. NaN if neither is known."""
    is_new: Array
    """The items whose pace is the usual one."""
    now: float | None
    """The end of the log, or None where events have no times."""
    likes: Array
    showings: Array
    """Items x BINS, or no columns."""
    followed: float = 0.0
    """The likes that followed a showing."""

    @staticmethod
    def of(known: pa.Table, now: float | None) -> ItemCounts:
        users = np.nan_to_num(numbers(known["users"]))
        start = np.fmin(numbers(known["published"]), numbers(known["first"]))
        likes, showings = (matrix_of(known[name]) for name in ("likes", "showings"))
        is_new = (
            flags(known["is_new"])
            if users[flags(known["is_new"])].any()
            else flags(known["in_scope"])
        )
        likes = likes if likes.shape[1] else np.zeros((len(users), BINS))
        return ItemCounts(
            users, start, is_new, now, likes, showings, float(np.nansum(numbers(known["followed"])))
        )


@storable
@dataclass(frozen=True)
class Paces:
    """For each known item, and last for any other."""

    now: float | None
    usual: float
    users: Array
    start: Array
    recent: Array
    trending: Array
    """The users within the clock's window."""
    shown: Array
    """With impressions, the time that its showings are worth."""
    unprompted: float = 1.0
    """The share of likes that followed no showing. Only so much of an item's time counts."""
    ceiling: float = 1e30
    """No pace counts for more than this, so that affinity decides among the fastest few."""

    @staticmethod
    def of(counts: ItemCounts, clock: Clock) -> Paces:
        recent = trending = counts.users
        exposure = np.ones(len(recent))
        shown = np.zeros(len(recent))
        unprompted = 1.0
        own = counts.is_new
        if counts.now is not None:
            recent, trending = counts.likes @ clock.fading, clock.in_window(counts.likes)
            exposure = clock.exposure(counts.now - counts.start)
        if counts.showings.any():
            showings = (
                counts.showings.sum(axis=1)
                if counts.now is None
                else counts.showings @ clock.fading
            )
            unprompted = 1 - min(
                counts.followed / max(counts.users[own | (showings > 0)].sum(), 1), 1
            )
            shown = (1 - unprompted) * showings * exposure[own].sum() / max(showings[own].sum(), 1)
        usual = recent[own].sum() / max((exposure * unprompted + shown)[own].sum(), 1)
        users, recent, trending, shown = (
            np.append(one, 0).astype("f4") for one in (counts.users, recent, trending, shown)
        )
        paces = Paces(
            counts.now,
            float(usual),
            users,
            np.append(counts.start, np.nan),
            recent,
            trending,
            shown,
            unprompted,
        )
        ranked = np.sort(paces.pace(np.flatnonzero(own), counts.start[own], clock))
        return (
            replace(paces, ceiling=max(ranked[-LEADERS], 2)) if len(ranked) > 3 * LEADERS else paces
        )

    def pace(self, position: Array, published: Array, clock: Clock) -> Array:
        exposure, prior_time = np.ones(len(position)), UNTIMED_PRIOR
        if self.now is not None:
            exposure = clock.exposure(self.now - np.fmin(published, self.start[position]))
            prior_time = clock.prior_time
        exposure = exposure * self.unprompted + self.shown[position]
        return pace(self.recent[position], exposure, self.usual, prior_time).clip(max=self.ceiling)

    def prior(self, position: Array, published: Array) -> Array:
        """The best simple rule: the most used within the window, then of all time, then the
        newest."""
        users = self.users[position].astype(float)
        return np.where(
            users > 0, self.trending[position] + users / (users + 1e3) / 2, newest_first(published)
        )


def newest_first(published: Array) -> Array:
    """A prior below 0."""
    return np.asarray(np.nan_to_num(published / DAY, nan=-1e6) - 4e6)


@storable
@dataclass(frozen=True, eq=False)
class Usage:
    """It holds no user's id, and nothing that fewer than `min_users` people have in common."""

    items: Index
    """The known items and the terms of user fields, ascending. Bound: hybrid.warm_items."""
    names: pa.Array
    """As reasons cite them."""
    co_use: CoUse
    paces: Paces
    entries: int
    busy: float = np.inf
    """A user with more likes than this is unusually active."""

    @cached_property
    def is_term(self) -> Array:
        return np.asarray(pc.starts_with(self.items.ids, APART))

    @cached_property
    def term_count(self) -> int:
        """Their ids sort before those of the items."""
        return int(np.flatnonzero(self.is_term).max(initial=-1)) + 1


def cited(ids: pa.ChunkedArray, titles: pa.ChunkedArray) -> pa.Array:
    """`P001 (Striped letter rack)`, or the id alone."""
    is_long = pc.greater(pc.utf8_length(titles), CITED_LENGTH)
    short = pc.if_else(
        is_long,
        pc.binary_join_element_wise(pc.utf8_slice_codeunits(titles, 0, CITED_LENGTH - 1), "…", ""),
        titles,
    )
    return single(pc.coalesce(pc.binary_join_element_wise(ids, " (", short, ")", ""), ids))
