"""A user's likes and fields, or an item's lookalikes and pace, as a vector of the top-k kernel.

A key is a space's number in the high bits, and a warm item's position in the low ones:

    space       the user                  the candidate
    RESEMBLES   x                         its entries that come mostly from content
    GOES_WITH   x                         those that come mostly from co-use
    ITSELF      the borrowed row          1 at its own position
    LIKED       their own part of x       nothing: it is there for the reasons
    PACE        a constant                ln(1 + pace)

A candidate's entry stands in only one of the first two, so its key tells a reason what to say.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.content import Content
from coldrec_spark.core.kernels.vectors import (
    Array,
    Vectors,
    entry_rows,
    flatten,
    keep_entries,
    largest_per_row,
    lookup,
    row_squares,
    scale_rows,
    sparse_columns,
    unit_rows,
)
from coldrec_spark.core.personal.likes import liked
from coldrec_spark.core.personal.model import Profiles, WarmItems, Weights
from coldrec_spark.core.personal.pace import Clock, fallback_prior, numbers
from coldrec_spark.core.personal.settings import AffinitySettings, ProfileSettings
from coldrec_spark.core.personal.sums import damped, field_terms

RESEMBLES, GOES_WITH, ITSELF, LIKED, PACE = range(5)
SPACE = 1 << 32
OWN_HALF = 2  # with this many users, a candidate's own co-use has half of its weight
FIELDS_ACTIVITY = 0.25  # in an audience, what a user who has only fields counts as
ITEMS_AT_A_TIME = 500


class UserRows(NamedTuple):
    """Users x warm items. Each row of both has length 1, or is empty."""

    own: sp.csr_matrix
    borrowed: sp.csr_matrix
    share: Array
    """How much of each user is borrowed, from 0 to 1."""
    activity: Array
    """An audience multiplies scores by this, as active users respond more."""


@dataclass(frozen=True)
class UserEncoder:
    warm: WarmItems
    profiles: Profiles
    weights: Weights
    affinity: AffinitySettings
    borrowing: ProfileSettings
    content: Content | None = None
    """Of the user fields."""

    def encode(self, users: pa.Table) -> dict[str, pa.Array | Array]:
        """`items, likes` and the fields' terms, to `indices, values, activity`."""
        fields = field_terms(self.content, users) if self.content else None
        rows = self.rows(liked(users, self.warm.ids), fields)
        made = self.vectors(rows)
        return {**sparse_columns(made.keys, made.sparse), "activity": rows.activity}

    def rows(self, likes: sp.csr_matrix, fields: Vectors | None = None) -> UserRows:
        """`likes` is users x warm items, and `fields` holds the same users' terms."""
        own = damped(likes, self.warm.users, 0.25)
        own = largest_per_row(own, self.affinity.max_items_per_user).sorted_indices()
        count = np.diff(likes.indptr)
        share = np.maximum(1 - count / self.borrowing.until_events, 0) / (1 + count)
        borrowed = sp.csr_matrix(likes.shape, dtype=np.float32)
        if fields is not None and len(self.profiles.terms):
            terms = scale_rows(fields.onto(self.profiles.terms), share > 0)
            terms.eliminate_zeros()
            borrowed = largest_per_row(terms @ self.profiles.rows, self.borrowing.entries)
        share *= np.diff(borrowed.indptr) > 0
        activity = np.sqrt(row_squares(own)) + FIELDS_ACTIVITY * share
        return UserRows(unit_rows(own), unit_rows(borrowed.sorted_indices()), share, activity)

    def vectors(self, users: UserRows) -> Vectors:
        """A user with neither likes nor known fields has no entry, and so gets the fallback."""
        weights, kept = self.weights, (1 - users.share) * (np.diff(users.own.indptr) > 0)
        own = scale_rows(users.own, kept)
        x = own + scale_rows(users.borrowed, users.share * weights.borrowed)
        itself = scale_rows(users.borrowed, users.share * weights.profile)
        return _spaces(
            [x, x, itself, own], kept * weights.pace + users.share * weights.borrowed_pace
        )


class ItemRows(NamedTuple):
    """What is known of some candidates."""

    similar: sp.csr_matrix
    """Candidates x warm items: the content similarities to the most similar other ones."""
    position: Array
    """Each candidate's own position among the warm items, or -1."""
    pace: Array
    has_users: Array


class ItemTerms(NamedTuple):
    """Candidates x warm items, before any weight."""

    lookalikes: sp.csr_matrix
    inherited: sp.csr_matrix
    own: sp.csr_matrix
    itself: sp.csr_matrix
    pace: Array


@dataclass(frozen=True)
class ItemEncoder:
    warm: WarmItems
    co_use: sp.csr_matrix
    weights: Weights
    affinity: AffinitySettings
    clock: Clock

    def encode(self, items: pa.Table) -> dict[str, pa.Array | Array]:
        """`item_id, _users, _recent, _start` and, where there are fields, `similar_ids` and
        `similarities` among the warm items, to `indices, values, prior`."""
        similar = sp.csr_matrix((items.num_rows, len(self.warm)), dtype=np.float32)
        if "similar_ids" in items.column_names:
            offsets, ids = flatten(items["similar_ids"])
            values = np.array(flatten(items["similarities"])[1], np.float32)
            entries = (values, np.array(lookup(ids, self.warm.ids)), offsets)
            similar = sp.csr_matrix(entries, similar.shape)
        has_users, start = numbers(items["_users"]) > 0, numbers(items["_start"])
        pace = self.clock.pace(numbers(items["_recent"]), start)
        made = self.vectors(
            ItemRows(similar, lookup(items["item_id"], self.warm.ids), pace, has_users)
        )
        prior = fallback_prior(pace, has_users, start)
        return {**sparse_columns(made.keys, made.sparse), "prior": prior}

    def terms(self, items: ItemRows) -> ItemTerms:
        lookalikes = unit_rows(self._sharpened(items.similar.sorted_indices()))
        parts = [
            largest_per_row(lookalikes[at : at + ITEMS_AT_A_TIME] @ self.co_use, self.entries)
            for at in range(0, max(len(items.position), 1), ITEMS_AT_A_TIME)
        ]
        inherited = unit_rows(sp.vstack(parts, format="csr").sorted_indices())
        rows = np.flatnonzero(items.position >= 0)
        entries = (np.ones(len(rows), np.float32), (rows, items.position[rows]))
        itself = sp.csr_matrix(entries, lookalikes.shape)
        users = itself @ self.warm.users
        own = scale_rows(itself @ self.co_use, users / (users + OWN_HALF))
        return ItemTerms(lookalikes, inherited, own, itself, np.log1p(items.pace) * items.has_users)

    def vectors(self, items: ItemRows) -> Vectors:
        terms, weights = self.terms(items), self.weights
        content = terms.lookalikes * np.float32(weights.lookalikes)
        used = terms.inherited * np.float32(weights.inherited) + terms.own * np.float32(weights.own)
        lifted = items.pace ** (weights.lift + weights.lean)
        whole = scale_rows(largest_per_row(content + used, self.entries), lifted)
        resembles = whole.multiply(content > used).tocsr()
        itself = scale_rows(terms.itself, items.pace**weights.lean)
        return _spaces([resembles, whole - resembles, itself], terms.pace * lifted)

    @property
    def entries(self) -> int:
        return self.affinity.entries

    def _sharpened(self, similar: sp.csr_matrix) -> sp.csr_matrix:
        """A = (similarity - half of the last one's)². Embeddings find everything a bit alike."""
        is_full = np.diff(similar.indptr) >= self.affinity.similar_items
        last = np.full(similar.shape[0], np.inf, np.float32)
        rows = entry_rows(similar.indptr)
        np.minimum.at(last, rows, similar.data)
        data = np.square(similar.data - np.where(is_full, last / 2, 0)[rows]).astype(np.float32)
        return sp.csr_matrix((data, similar.indices, similar.indptr), similar.shape)


def _spaces(parts: list[sp.csr_matrix], pace: Array) -> Vectors:
    """The first spaces and PACE side by side, over the keys that are in use."""
    blocks = [part.astype(np.float32) for part in [*parts, sp.csr_matrix(pace[:, None])]]
    whole = sp.hstack(blocks, format="csr").sorted_indices()
    used, columns = _distinct(whole.indices, whole.shape[1])
    space, position = np.divmod(used, max(parts[0].shape[1], 1))
    keys = np.where(used == whole.shape[1] - 1, PACE * SPACE, space * SPACE + position)
    sparse = keep_entries(whole, whole.data > 0, columns, len(used))
    return Vectors(keys, sparse, np.zeros((whole.shape[0], 0), np.float32))


def _distinct(columns: Array, width: int) -> tuple[Array, Array]:
    """`np.unique` with its inverse. Marking is faster than sorting unless there are few."""
    if len(columns) < width // 10:
        used, inverse = np.unique(columns, return_inverse=True)
        return used.astype(np.int64), inverse
    is_used = np.bincount(columns, minlength=width) > 0
    return np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[columns]
