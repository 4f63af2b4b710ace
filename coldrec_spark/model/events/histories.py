"""A block of users, with what each has had, likes, dislikes and was shown."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, is_among_largest, lists, offsets_of, single, spans
from coldrec_spark.kernels.pairs import Visits
from coldrec_spark.kernels.sparse import csr
from coldrec_spark.kernels.text import unit_hashes

# What a row is. The last three are no events: `role` marks them.
LIKE, DISLIKE, UNDO, SHOWN, IGNORED, EXCLUDED, TERM, LISTED = range(8)
APART = "\x1f"
"""It starts the id of what is no candidate: a term of a user's field, or an item of another
domain."""
MAX_COUNTED = 3
"""However heavy a like is, it counts for at most this many usual ones."""
QUERY_ROWS = (
    "id string, match string, items array<string>, strengths array<float>, ratings array<float>, "
    "times array<double>, "
    "exclude array<string>, losses array<float>"
)


def domain_mark(domain: int) -> str:
    """What the ids of a domain start with. Domain 0 holds the candidates."""
    return f"{APART}{domain}{APART}" if domain else ""


def qualified(domain: int, ids: pa.Array | pa.ChunkedArray) -> pa.Array:
    return single(pc.binary_join_element_wise(domain_mark(domain), ids, "") if domain else ids)


@dataclass(frozen=True)
class Histories:
    """Some users. A *cell* is a user and an item, and cells ascend by user."""

    ids: pa.Array
    draw: Array
    """A seeded hash of each id, in [0, 1): it decides every sample and hold-out."""
    events: Array
    """How many rows of the period each user has."""
    match: pa.Array
    is_listed: Array
    items: pa.Array
    user: Array
    item: Array
    strength: Array
    """Above 0 for a like, and below for a dislike."""
    rating: Array
    time: Array
    """Of the first like, or NaN."""
    last_time: Array
    """Of the latest like, or NaN."""
    has_had: Array
    hides: Array
    showings: tuple[Array, Array, Array]
    """The cell and the time of each, and whether it was ignored, since no like followed."""
    visits: tuple[Array, Array, Array] | None
    """The cell, key and time of each like, where baskets or a window keep them apart."""
    repeats: int
    place: Mapping[str, pa.Array] = field(default_factory=dict)
    """Under `rules.near`, the columns of each user's place."""

    @cached_property
    def is_term(self) -> Array:
        """Whether each cell is a term of a user's fields."""
        return np.asarray(pc.starts_with(self.items, f"{APART}{APART}")).take(self.item)

    @cached_property
    def is_like(self) -> Array:
        return np.asarray((self.strength > 0) & ~self.is_term)

    @cached_property
    def likes(self) -> Array:
        """For each user, their number."""
        return np.bincount(self.user[self.is_like], minlength=len(self.ids))

    def counted(self, usual: float) -> Array:
        """What each cell adds to a count, given the usual strength. Only a liker's terms do."""
        of_likes = np.clip(self.strength / usual, 0, MAX_COUNTED)
        if not self.is_term.any():
            return of_likes.astype(np.float32, copy=False)
        of_terms = self.strength.clip(0, 1) * (self.likes[self.user] > 0)
        return np.where(self.is_term, of_terms, of_likes).astype(np.float32)

    def matrix(self, values: Array, is_kept: Array, columns: Array, width: int) -> sp.csr_matrix:
        """Users x `width`. `columns` holds each item's, or -1."""
        cells = np.flatnonzero(is_kept & (columns >= 0)[self.item])
        offsets = offsets_of(self.user[cells], len(self.ids))
        return csr(values[cells], columns[self.item[cells]], offsets, width).sorted_indices()

    def has_company(self, window: float) -> Array:
        """For each cell, whether it is a like that is together with a like of another item."""
        if self.visits is None:
            return np.asarray(self.is_like & (self.likes[self.user] > 1))
        cell, key, time = (own[self.is_like[self.visits[0]]] for own in self.visits)
        order = np.lexsort((key, self.user[cell]))
        cell, key, time = cell[order], key[order], time[order]
        visits = Visits(self.user[cell], self.item[cell], self.strength[cell], key, time, time)
        return np.bincount(cell[visits.has_company(window)], minlength=len(self.user)) > 0

    def together(self, usual: float, most: int, share: float = 1) -> Visits:
        """The likes to count pairs from: a user's or a basket's `most` latest, and the terms.

        With a `share`, they are those of a sample of the users.
        """
        weight = self.counted(usual)
        is_wanted = weight > 0 if share >= 1 else (weight > 0) & (self.draw < share).take(self.user)
        if self.visits:
            cell, key, time = self.visits
            order = np.flatnonzero(is_wanted[cell])
            order = order[np.lexsort((key[order], self.user[cell[order]]))]
            cell, key, time = cell[order], key[order], time[order]
        else:
            cell = np.flatnonzero(is_wanted)
            key, time = np.zeros(len(cell)), self.time.take(cell)
        user, item = self.user.take(cell), self.item.take(cell)
        visits = Visits(user, item, weight.take(cell), key, time, self.draw.take(user))
        starts_basket = np.diff(user, prepend=-1) > 0
        if self.visits:
            starts_basket |= np.diff(key // BASKET, prepend=-1) != 0
        baskets = np.append(np.flatnonzero(starts_basket), len(cell))
        if not len(long := np.flatnonzero(np.diff(baskets) > most)):
            return visits
        rows, offsets = spans(baskets, long)
        distinct, own = np.unique(item[rows], return_inverse=True)
        tie = (unit_hashes(self.items.take(distinct), 0)[own] + visits.draw[rows]) % 1
        is_kept, merit = np.ones(len(cell), bool), np.nan_to_num(time[rows]) + tie
        is_kept[rows] = is_among_largest(offsets, merit + 1e11 * self.is_term[cell[rows]], most)
        return visits.take(is_kept)

    def queries(self, now: float, recovery: float, are_listed: bool) -> pa.Table:
        """QUERY_ROWS of the users who get a list: those in `users`, or else those with events."""
        rows, is_wanted = (
            pa.table(self.query_rows(now, recovery)),
            self.is_listed if are_listed else self.events > 0,
        )
        return rows if is_wanted.all() else rows.filter(is_wanted)

    def query_rows(self, now: float, recovery: float) -> dict[str, pa.Array]:
        """QUERY_ROWS. An ignored showing costs an item a share of its score, which it recovers."""
        cell, time, was_ignored = self.showings
        faded = 0.5 ** np.nan_to_num(np.maximum(now - time, 0) / recovery) * was_ignored
        shown = np.bincount(cell, faded, len(self.user))
        losses = np.where(self.hides, 1, shown / (shown + 2))

        def by_user(is_kept: Array, **columns: Array | None) -> dict[str, pa.Array]:
            """A list for each user of these cells' values, or for None of their items."""
            offsets = offsets_of(self.user[is_kept], len(self.ids))
            ids = self.items.take(self.item[is_kept])
            return {
                name: lists(offsets, ids if values is None else values[is_kept])
                for name, values in columns.items()
            }

        says = (self.strength != 0) | ~np.isnan(self.rating)
        return {
            "id": self.ids,
            "match": self.match,
            **self.place,
            **by_user(
                says, items=None, strengths=self.strength, ratings=self.rating, times=self.last_time
            ),
            **by_user(losses > 1e-3, exclude=None, losses=losses.astype(np.float32)),
        }


BASKET = 2.0**34
"""A visit's key is its basket's number times this, plus its time if there is a window."""
