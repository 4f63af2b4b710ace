"""A bounded sample of the log, from which the clock and the ranker are learned."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from coldrec_spark.kernels.arrays import Array, lookup
from coldrec_spark.kernels.pairs import Visits
from coldrec_spark.learning.co_use import Counting
from coldrec_spark.learning.counts import Counts
from coldrec_spark.model.events.histories import Histories
from coldrec_spark.progress import stage

SAMPLED_LIKES, SAMPLED_USERS = 300_000, 50_000


@dataclass(frozen=True)
class Sample:
    counts: Counts
    visits: Visits
    """The likes of some users, on the known items."""
    share: float
    """Of all users."""
    step: float
    """A day where events have only dates, and else 0."""
    window: float

    @property
    def new_span(self) -> float:
        """A candidate is at most this old. In a catalog without dates, it has not been used."""
        catalog, settings = self.counts.catalog, self.counts.settings
        if catalog.takes_all:
            return np.inf
        return settings.moment - settings.first_new_moment if catalog.is_dated else 0

    @property
    def is_listed(self) -> Array:
        """Which known items the catalog has."""
        return np.asarray(self.counts.known["in_scope"].is_valid())


@stage("sample")
def sample_of(counts: Counts) -> Sample | None:
    """Draw the sample, or give None where nobody likes anything. Bound: about SAMPLED_LIKES."""
    if (log := counts.log) is None or not log.totals.likes:
        return None
    share = min(SAMPLED_LIKES / log.totals.likes, SAMPLED_USERS / log.totals.users, 1)
    visits = Visits.joined(
        log.blocks.map(_sampled, counts.counting, log.totals.usual, share).collect()
    )
    # In the order of the draws, so that the blocks do not show.
    visits = visits.take(np.lexsort((visits.item, visits.time, visits.key, visits.draw)))
    visits = replace(visits, user=np.unique(visits.draw, return_inverse=True)[1])
    return Sample(counts, visits, share, log.totals.step, log.window)


def _sampled(block: Histories, counting: Counting, usual: float, share: float) -> Visits:
    visits = block.together(usual, counting.most, share)
    is_usual = np.bincount(visits.user)[visits.user] <= SAMPLED_LIKES // 10
    visits = replace(visits, item=lookup(block.items, counting.known)[visits.item])
    return visits.take((visits.item >= 0) & is_usual)


def first_visits(visits: Visits, items: int) -> Visits:
    """Each user's first visit of each item."""
    if not visits.key.any():
        return visits
    cells = visits.user.astype(np.int64) * items + visits.item
    order = np.lexsort((visits.time, cells))
    return visits.take(order[np.diff(cells[order], prepend=-1) > 0])
