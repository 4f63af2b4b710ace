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

from coldrec_spark.kernels.arrays import Array, fixed
from coldrec_spark.kernels.intrinsics import LINE, prefetch
from coldrec_spark.kernels.selection import kth_largest
from coldrec_spark.kernels.sparse import csr
from coldrec_spark.kernels.switch import compiled_if_used

AHEAD = 3
"""How many users before their turn their likes are prefetched."""
TIE = 1e-9


@dataclass(frozen=True)
class Visits:
    """Likes, ascending by user and then by key.

    A user may like an item in several baskets. Where all keys are 0, they like it once.
    """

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
        """`chosen` is a mask, or places."""
        if chosen.dtype == bool and chosen.all():
            return self
        places = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Visits(*(column.take(places) for column in self.columns()))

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
    width, user, item = len(tie), fixed(visits.user, np.int32), fixed(visits.item, np.int32)
    weight, starts = fixed(visits.weight, np.float32), np.zeros(width + 1, np.int64)
    np.cumsum(np.bincount(item[is_source], minlength=width), out=starts[1:])
    key = fixed(visits.key if visits.key.any() else visits.key[:0], np.float64)
    spans, reach = np.empty((starts[-1], 4), np.int32), np.zeros(width, np.int64)
    _by_item((user, item, key, fixed(is_source, bool)), float(window), starts, spans, reach)
    room = int(np.minimum(reach, min(limit, width)).sum())
    found = np.zeros(width + 1, np.int64), np.empty(room, np.int32), np.empty(room, np.float32)
    entries = (item.view(np.uint32), weight, len(key) > 0)
    _count(entries, starts, spans, fixed(tie, np.float64), limit, found)
    offsets, columns, counts = found
    pairs = csr(counts[: offsets[-1]], columns[: offsets[-1]], offsets, width)
    pairs.sort_indices()
    return pairs


@compiled_if_used
def _by_item(visits: tuple, window: float, starts: Array, spans: Array, reach: Array) -> None:
    """For each item's sources: where those together with it start and end, its place, its user."""
    (user, item, key, is_source), filled, first, end = visits, starts.copy(), 0, 0
    for at in range(len(user)):
        while user[first] != user[at] or (len(key) and key[at] - key[first] > window):
            first += 1
        while end < len(user) and user[end] <= user[at]:
            if len(key) and user[end] == user[at] and key[end] - key[at] > window:
                break
            end += 1
        if is_source[at]:
            row = filled[item[at]]
            spans[row, 0], spans[row, 1], spans[row, 2], spans[row, 3] = first, end, at, user[at]
            filled[item[at]] += 1
            reach[item[at]] += end - first


@compiled_if_used
def _count(
    entries: tuple, starts: Array, spans: Array, tie: Array, limit: int, found: tuple
) -> None:
    (item, weight, may_repeat), (offsets, columns, counts) = entries, found
    sums, touched = np.zeros(len(tie)), np.empty(len(tie) + 1, np.uint32)
    added, last = np.zeros(len(tie), np.float32), np.full(len(tie), -1, np.int32)
    merits = np.empty(min(2 * limit, len(tie)) + 1)
    for source in range(len(tie)):
        size = 0
        for row in range(starts[source], starts[source + 1]):
            coming = min(row + AHEAD, len(spans) - 1)
            for at in range(spans[coming, 0], spans[coming, 1] + LINE - 1, LINE):
                prefetch(item, at)
                prefetch(weight, at)
            own, user = weight[spans[row, 2]], spans[row, 3]
            for at in range(np.uint32(spans[row, 0]), np.uint32(spans[row, 1])):
                other, both = item[at], min(weight[at], own)
                gain = np.float64(both)
                if may_repeat:
                    before = added[other] if last[other] == user else np.float32(0)
                    last[other], added[other] = user, max(before, both)
                    gain -= before
                if gain > 0:
                    touched[size] = other
                    size += sums[other] == 0
                    sums[other] += gain

        # The leaders are kept at the start of `touched`, and halved whenever they fill `merits`.
        kept, floor, end = 0, 0.0, offsets[source]
        for at in range(size + 1):
            if at < size:
                other = touched[at]
                if may_repeat:
                    last[other] = -1
                if sums[other] * (1 + TIE) >= floor and tie[other] > 0:
                    touched[kept], merits[kept] = other, sums[other] * (1 + TIE * tie[other])
                    kept += 1
                else:
                    sums[other] = 0
            if kept > limit and (kept == len(merits) or at == size):
                floor, leaders = kth_largest(merits[:kept], limit), 0
                room = limit
                for place in range(kept):
                    room -= merits[place] > floor
                for place in range(kept):
                    if merits[place] > floor or (merits[place] == floor and room > 0):
                        room -= merits[place] == floor
                        touched[leaders], merits[leaders] = touched[place], merits[place]
                        leaders += 1
                    else:
                        sums[touched[place]] = 0
                kept = leaders
        for place in range(kept):
            columns[end + place], counts[end + place] = touched[place], sums[touched[place]]
            sums[touched[place]] = 0
        offsets[source + 1] = end + kept
