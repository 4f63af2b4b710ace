"""Give items their traits: links to the known items, a taste, and the signals of an item."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, found_or, reciprocal
from coldrec_spark.kernels.links import linked
from coldrec_spark.kernels.sparse import largest_per_row, no_entries, row_sums, rows_at, with_data
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.hybrid.known import LENT_ENTRIES, KnownItems
from coldrec_spark.model.traits import Traits

# A count enters by its logarithm, so an item without users needs a share of one to start from.
PRIOR_COUNT = 0.3
HALF_WARM_USERS = 10
"""With this many users of its own, an item's pair signals count half as a warm item's."""
OWN_ENTRIES = 5
"""A candidate keeps this many times more links of its own than inherited ones."""
MAX_AGE = 64
"""In horizons. An item without a date counts as this old."""


@dataclass(frozen=True)
class Describing:
    """How items get their traits."""

    known: KnownItems
    horizon: float
    lookalikes: int
    entries: int
    """A candidate inherits links to this many items. With 0, it inherits no audience."""
    share: float
    """The ranker was learned on this share of the users, so counts are scaled to it."""

    def traits(self, content: Vectors, position: Array, published: Array, is_new: Array) -> Traits:
        """Describe items with this content, and these places among the known items, or -1."""
        known = self.known
        alike = known.lookalikes(content, position, self.lookalikes)
        own = largest_per_row(
            rows_at(known.shared, position), OWN_ENTRIES * (self.entries or LENT_ENTRIES)
        )
        company = found_or(known.company, position) * self.share
        warmth = (company / (company + HALF_WARM_USERS)).astype(np.float32)
        weights = with_data(alike, alike.data**2)
        lent, inherited = known.lent, np.asarray(weights @ known.taste)
        if not self.entries:
            lent, inherited = no_entries(*lent.shape), np.zeros_like(inherited)
        inherited *= reciprocal(weights @ (known.company > 0))[:, None]
        taste = (
            warmth[:, None] * found_or(known.taste, position) + (1 - warmth[:, None]) * inherited
        )
        signals = [*self.own_signals(position, published, is_new), *self._of_lookalikes(weights)]
        return Traits(
            Vectors(
                content.keys, content.sparse, np.hstack([content.dense, taste], dtype=np.float32)
            ),
            *linked(own, alike, lent, self.entries),
            signals=np.column_stack(signals).astype(np.float32),
            warmth=warmth,
            standing=np.zeros((len(position), 3), np.float32),
        )

    def own_signals(self, position: Array, published: Array, is_new: Array) -> list[Array]:
        """The first of ITEM_SIGNALS: those that an item's own activity and its age decide."""
        return [*self._paces(position), *self._ages(position, published, is_new)]

    def _paces(self, position: Array) -> list[Array]:
        activity = self.known.activity
        counts = [*found_or(activity.recent, position).T, found_or(activity.users, position)]
        rarity = np.log(found_or(activity.rarity, position, 1))
        return [self._logged(count) + rarity for count in counts]

    def _ages(self, position: Array, published: Array, is_new: Array) -> list[Array]:
        activity = self.known.activity
        if activity.now is None:
            return [np.zeros(len(position))] * 2
        start = np.fmin(published, found_or(activity.start, position, np.nan))
        age = np.where(
            np.isnan(start), np.where(is_new, 0, MAX_AGE), (activity.now - start) / self.horizon
        )
        age = np.clip(age, 0, MAX_AGE)
        return [np.log1p(16 * age), np.exp(-64 * age)]

    def _of_lookalikes(self, weights: sp.csr_matrix) -> list[Array]:
        activity, total = self.known.activity, row_sums(weights, weights.data)
        counts = (activity.recent[:, 2], activity.users)
        means = [
            row_sums(weights, weights.data * c[weights.indices]) * reciprocal(total) for c in counts
        ]
        return [*map(self._logged, means), np.log1p(total)]

    def _logged(self, counts: Array) -> Array:
        return np.asarray(np.log1p(counts * self.share / PRIOR_COUNT))
