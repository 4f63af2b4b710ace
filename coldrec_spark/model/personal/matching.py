"""Each new item's best users: the top-k kernel with its sides swapped, on one batch of users."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, places
from coldrec_spark.kernels.operands import ANY, NO_SUCH_KEY, Candidates, Queries
from coldrec_spark.kernels.topk import top_k

SPARE = 3  # under a cap, an item asks for this many times the users that it lacks
_CLOSED = -3


class Matches(NamedTuple):
    item: Array
    user: Array
    score: Array

    def take(self, rows: Array) -> Matches:
        return Matches(*(column[rows] for column in self))

    @classmethod
    def joined(cls, parts: list[Matches]) -> Matches:
        nothing = cls(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
        return cls(*(np.concatenate(columns) for columns in zip(nothing, *parts, strict=True)))


class Matching:
    """Items and a batch of users, both in id order. The users are as a list sees them: their
    `excluded` marks items, and their `match` holds the items' codes. The fallback is the most
    active users."""

    def __init__(
        self, items: Candidates, users: Queries, activity: Array, has_fallback: bool = True
    ) -> None:
        self.items, self.activity = items, activity
        scaled = users.vectors.scaled(activity)
        self.users = Candidates(
            scaled, prior=activity if has_fallback else activity[:0], spots=users.spots
        )
        self.spots = items.spots if len(users.spots) else users.spots
        self.excluded = users.excluded.T.tocsr()
        self.match = users.match if len(users.match) else np.full(len(activity), ANY, np.int32)
        self.asking = items.vectors.in_columns(scaled.keys)

    def best(self, k: int) -> Matches:
        """Each item's first k users, by item and then in rank order."""
        everyone = np.ones(len(self.activity), bool)
        pairs = self._search(np.arange(len(self.asking)), everyone, self.excluded, k)
        pairs = pairs.take(np.argsort(pairs.item, kind="stable"))
        return pairs.take(places(pairs.item) < k)

    def capped(self, wanted: Array, cap: int) -> Matches:
        """Up to `wanted` users for each item, with no user in more than `cap` audiences.

        The best pairs are served first. Items that lost too many users to others ask again,
        among the users with room, in ever smaller groups. An item that asks alone loses none,
        so an audience stays short only if no allowed user has room.
        """
        lacking, room = wanted.astype(int), np.full(len(self.activity), cap)
        excluded, found, size = self.excluded, [], len(wanted)
        while size and lacking.any() and room.any():
            served = [self._serve(part, lacking, room, excluded) for part in _parts(lacking, size)]
            found.append(pairs := Matches.joined(served))
            taken = (np.ones(len(pairs.item), "f4"), (pairs.item, pairs.user))
            excluded = excluded + sp.csr_matrix(taken, excluded.shape)
            size = max(size // 4, 1) if size > 1 else 0
        return Matches.joined(found)

    def _serve(self, items: Array, lacking: Array, room: Array, excluded: sp.csr_matrix) -> Matches:
        """Grant these items' requests in order, and count `lacking` and `room` down."""
        if not room.any():
            return Matches.joined([])
        pairs = self._search(items, room > 0, excluded, SPARE * int(lacking[items].max()))
        granted = []
        for at, (item, user) in enumerate(
            zip(pairs.item.tolist(), pairs.user.tolist(), strict=True)
        ):
            if room[user] and lacking[item]:
                room[user] -= 1
                lacking[item] -= 1
                granted.append(at)
        return pairs.take(np.array(granted, int))

    def _search(self, items: Array, is_open: Array, excluded: sp.csr_matrix, k: int) -> Matches:
        """At least the items' first k open users, the best pairs first.

        A user without a value for `rules.same` takes any item, which the kernel knows only of
        queries. So the users with a value and those without are searched apart.
        """
        own = self.items.match[items] if len(self.items.match) else np.full(len(items), ANY)
        unmatched = NO_SUCH_KEY - 2
        is_free, found = self.match == ANY, []
        for among, theirs, ours in (
            (is_open & is_free, 0, np.zeros(len(items))),
            (is_open & ~is_free, self.match, np.where(own == ANY, unmatched, own)),
        ):
            if among.any():
                self.users.match = np.where(among, theirs, _CLOSED).astype(np.int32)
                spots = self.spots[items] if len(self.spots) else self.spots
                asked = Queries(self.asking.take(items), excluded[items], ours.astype("i4"), spots)
                hits = top_k(asked, self.users, k)
                found.append(Matches(items[hits.query], hits.candidate, hits.score))
        pairs = Matches.joined(found)
        fallback = np.where(pairs.score == 0, self.activity[pairs.user], 0)
        return pairs.take(np.lexsort((pairs.item, pairs.user, -fallback, -pairs.score)))


def _parts(lacking: Array, size: int) -> Iterator[Array]:
    items = np.flatnonzero(lacking)
    return (items[start : start + size] for start in range(0, len(items), size))
