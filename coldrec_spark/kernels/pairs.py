"""Count the people who used two items together.

Each user adds to a pair once, however many baskets hold it, and adds the smaller of their two
weights. Two entries are together if their keys are at most `window` apart, so that a key can be a
basket's number, a time, or the same for all.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.selection import kth_largest
from coldrec_spark.kernels.switch import compiled_if_used
from coldrec_spark.kernels.vectors import Array, csr, offsets_of


@dataclass(frozen=True)
class Visits:
    """Likes, ascending by user and then by key. A user may like an item in several baskets."""

    user: Array
    item: Array
    weight: Array
    key: Array
    time: Array
    draw: Array
    """The user's seeded number in [0, 1)."""

    def columns(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]

    def take(self, chosen: Array) -> Visits:
        return Visits(*(column[chosen] for column in self.columns()))

    def has_company(self, window: float) -> Array:
        """Whether each visit is together with one of another item."""
        is_pair = (
            (np.diff(self.user) == 0) & (np.diff(self.key) <= window) & (np.diff(self.item) != 0)
        )
        found = np.zeros(len(self.user), bool)
        found[1:] = is_pair
        found[:-1] |= is_pair
        return found

    @staticmethod
    def joined(parts: Sequence[Visits]) -> Visits:
        """The parts have different users."""
        starts = np.cumsum([0, *(part.user.max(initial=-1) + 1 for part in parts)])
        users = np.concatenate([part.user + at for part, at in zip(parts, starts, strict=False)])
        rest = (np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Visits)[1:])
        return Visits(users, *rest)


def count_pairs(
    visits: Visits, window: float, is_source: Array, tie: Array, limit: int
) -> sp.csr_matrix:
    """Items x items: each row's `limit` largest counts. An item's count with itself is there too.

    Only the entries that `is_source` marks add to their item's row. `tie` decides between equal
    counts: for each item it is a number in (0, 1], or 0 for one that is nobody's partner.
    """
    width, sources = len(tie), np.flatnonzero(is_source)
    order = sources[np.argsort(visits.item[sources], kind="stable")]
    starts = offsets_of(visits.item[order], width)
    reach = np.bincount(visits.item[sources], np.bincount(visits.user)[visits.user[sources]], width)
    room = int(np.minimum(reach, min(limit, width)).sum())
    found = np.zeros(width + 1, np.int64), np.empty(room, np.int32), np.empty(room, np.float32)
    kinds = {"user": np.int32, "item": np.int32, "weight": np.float32, "key": np.float64}
    entries = tuple(np.require(getattr(visits, n), kind, ["C", "W"]) for n, kind in kinds.items())
    _count(entries, order, starts, float(window), np.array(tie, np.float64), limit, found)
    offsets, columns, counts = found
    return csr(counts[: offsets[-1]], columns[: offsets[-1]], offsets, width).sorted_indices()


@compiled_if_used
def _count(
    entries: tuple[Array, ...],
    order: Array,
    starts: Array,
    window: float,
    tie: Array,
    limit: int,
    found: tuple[Array, ...],
) -> None:
    (user, item, weight, key), (offsets, columns, counts) = entries, found
    sums, touched = np.zeros(len(tie)), np.empty(len(tie), np.int32)
    added, last = np.zeros(len(tie), np.float32), np.full(len(tie), -1, np.int64)
    for source in range(len(tie)):
        size = 0
        for entry in order[starts[source] : starts[source + 1]]:
            at = entry
            while at and user[at - 1] == user[entry] and key[entry] - key[at - 1] <= window:
                at -= 1
            while at < len(user) and user[at] == user[entry] and key[at] - key[entry] <= window:
                other, both = item[at], min(weight[at], weight[entry])
                at += 1
                if last[other] < 0:
                    touched[size] = other
                    size += 1
                if last[other] != user[entry]:
                    last[other], added[other] = user[entry], 0
                if both > added[other]:
                    sums[other] += np.float64(both) - added[other]
                    added[other] = both
        partners = touched[:size][tie[touched[:size]] > 0]
        if len(partners) > limit:
            merit = sums[partners] * (1 + 1e-9 * tie[partners])
            partners = partners[merit >= kth_largest(merit, limit)][:limit]
        offsets[source + 1] = offsets[source] + len(partners)
        columns[offsets[source] : offsets[source + 1]] = partners
        counts[offsets[source] : offsets[source + 1]] = sums[partners]
        sums[touched[:size]], last[touched[:size]] = 0, -1
