"""What the top-k kernels take and give."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, positions
from coldrec_spark.kernels.sparse import moved
from coldrec_spark.kernels.vectors import Vectors

ANY = -1  # a query that asks for no match key; a candidate that is in no group
NO_SUCH_KEY = -2
# A byte for every candidate costs about as much to add as postings for this share of them.
COMMON_SHARE = 0.08
MOST_FREQUENT = 2000
"""The weights of so many terms for WIDE_LANES queries fill 256 KB of cache."""
PAIRS_AT_A_TIME = 20_000


def no_spots() -> Array:
    return np.zeros((0, 4), np.float32)


def are_near(ours: Array, theirs: Array) -> Array:
    """A *spot* is x, y, z and a reach, in float32.

    Two are near if the square of their distance is at most the sum of their reaches.
    """
    x, y, z = (ours[..., axis] - theirs[..., axis] for axis in range(3))
    return np.asarray(x * x + y * y + z * z <= ours[..., 3] + theirs[..., 3])


class CommonTerms(NamedTuple):
    """Term t's values, rounded up to bytes: `levels[slots[t]] * steps[slots[t]]`."""

    slots: Array
    """-1 for a term that is rare, or has a negative value."""
    levels: Array
    steps: Array


@dataclass
class Candidates:
    """A block in id order, so that the smaller row wins a tie. Absent rules are empty arrays."""

    vectors: Vectors
    prior: Array = field(default_factory=lambda: np.zeros(0))
    match: Array = field(default_factory=lambda: np.zeros(0, np.int32))
    group: Array = field(default_factory=lambda: np.zeros(0, np.int32))
    is_for_shortlists: bool = False
    """Whether float32 is exact enough, since a ranker orders what is found."""
    indexed: Candidates | None = None
    """Candidates with the same vectors, whose indexes serve these too."""
    product: Array = field(default_factory=lambda: np.zeros(0, np.int32))
    """Of the candidates that share a code other than ANY, only a query's best one counts."""
    spots: Array = field(default_factory=no_spots)
    frequent_keys: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    """Ascending, and the same in every block. They are added first, for many queries at once."""

    def take(self, rows: Array) -> Candidates:
        """Some rows, with their rules and with indexes of their own."""
        rules = {
            name: getattr(self, name) for name in ("prior", "match", "group", "product", "spots")
        }
        return Candidates(
            self.vectors.take(rows),
            is_for_shortlists=self.is_for_shortlists,
            frequent_keys=self.frequent_keys,
            **{name: own[rows] if len(own) else own for name, own in rules.items()},
        )

    def changed(self, **rules: Any) -> Candidates:
        """With another prior or other rules, and the same indexes."""
        return replace(self, indexed=self.indexed or self, **rules)

    @cached_property
    def by_product(self) -> Candidates:
        """With the products as groups, which is quicker where no other group has a cap."""
        return self.changed(group=self.product, product=self.product[:0])

    @cached_property
    def variants(self) -> tuple[Array, Array]:
        """The rows that have a product, by product, and the offsets of each product's."""
        rows = np.flatnonzero(self.product != ANY)
        rows = rows[np.argsort(self.product[rows], kind="stable")]
        starts = np.flatnonzero(np.diff(self.product[rows], prepend=ANY))
        return rows.astype(np.int32), np.append(starts, len(rows))

    @cached_property
    def spot_columns(self) -> Array:
        return np.ascontiguousarray(self.spots.T)

    @cached_property
    def postings(self) -> sp.csr_matrix:
        return self.indexed.postings if self.indexed else self.vectors.sparse.T.tocsr()

    @cached_property
    def common(self) -> CommonTerms:
        """The common terms as dense rows, of 1 / COMMON_SHARE bytes for each posting."""
        if self.indexed:
            return self.indexed.common
        postings, size = self.postings, len(self.vectors)
        # A shortlist's scores span many powers of ten, which bytes cannot tell apart.
        least = size if self.is_for_shortlists else COMMON_SHARE * size
        terms = np.flatnonzero(np.diff(postings.indptr) > least)
        slots = np.full(postings.shape[0], -1, np.int32)
        levels, steps = np.zeros((len(terms), size), np.uint8), np.zeros(len(terms), np.float32)
        for slot, term in enumerate(terms):
            span = slice(postings.indptr[term], postings.indptr[term + 1])
            values = postings.data[span]
            if values.min() >= 0 and values.max() > 1e-30:
                slots[term], steps[slot] = slot, values.max() / 254
                levels[slot, postings.indices[span]] = np.ceil(values / steps[slot])
        return CommonTerms(slots, levels, steps)

    @cached_property
    def frequent(self) -> tuple[Array, Array]:
        """The columns of the `frequent_keys`, and each column's place among those, or -1."""
        if self.indexed:
            return self.indexed.frequent
        columns = positions(self.frequent_keys, self.vectors.keys)
        columns, slots = columns[columns >= 0], np.full(len(self.vectors.keys), -1, np.int32)
        slots[columns] = np.arange(len(columns))
        return columns, slots

    @cached_property
    def frequent_rows(self) -> tuple[Array, Array, Array]:
        """CSR arrays of the candidates x those columns."""
        if self.indexed:
            return self.indexed.frequent_rows
        rows = moved(self.vectors.sparse, self.frequent[1], len(self.frequent[0]))
        return rows.indptr.astype(np.int64), rows.indices.astype(np.uint16), rows.data

    @cached_property
    def dense_columns(self) -> Array:
        if self.indexed:
            return self.indexed.dense_columns
        return np.ascontiguousarray(self.vectors.dense.T, np.float32)

    @cached_property
    def dense_halves(self) -> Array:
        """The upper 16 bits of each dense value, rounded."""
        if self.indexed:
            return self.indexed.dense_halves
        bits = np.ascontiguousarray(self.vectors.dense, np.float32).view(np.uint32)
        return np.asarray((bits + np.uint32(0x8000)) >> np.uint32(16), np.uint16)

    @cached_property
    def largest(self) -> tuple[Array, Array]:
        """The largest absolute value of each sparse column, and of each dense one."""
        if self.indexed:
            return self.indexed.largest
        postings, found = self.postings, np.zeros(len(self.vectors.keys), np.float32)
        used = np.flatnonzero(np.diff(postings.indptr))
        found[used] = np.maximum.reduceat(np.abs(postings.data), postings.indptr[used])
        return found, np.abs(self.vectors.dense).max(axis=0, initial=0)

    def longest_list(self, cap: int) -> int:
        """How many candidates a list can hold, with at most `cap` of one group."""
        return len(self.vectors) - int(np.maximum(self._group_sizes - cap, 0).sum())

    @cached_property
    def _group_sizes(self) -> Array:
        return np.bincount(self.group[self.group != ANY])

    @cached_property
    def fallback_order(self) -> Array:
        """Empty without a prior: lists then hold positive scores only."""
        if self.indexed and self.indexed.prior is self.prior:
            return self.indexed.fallback_order
        return np.argsort(-self.prior, kind="stable")


@dataclass
class Queries:
    """`excluded` holds the share of its score that a pair loses, and 1 strikes it out.

    `match` holds the candidates' codes, or ANY.
    """

    vectors: Vectors
    excluded: sp.csr_matrix
    match: Array = field(default_factory=lambda: np.zeros(0, np.int32))
    spots: Array = field(default_factory=no_spots)

    def take(self, rows: Array) -> Queries:
        match, spots = (own[rows] if len(own) else own for own in (self.match, self.spots))
        return Queries(self.vectors.take(rows), self.excluded[rows], match, spots)


class Hits(NamedTuple):
    """One entry for each recommended row, in query order and then in rank order."""

    query: Array
    rank: Array
    candidate: Array
    score: Array

    def take(self, rows: Array) -> Hits:
        return Hits(*(column[rows] for column in self))


class Contributions(NamedTuple):
    """What the sparse parts add to each pair's score."""

    sums: Array
    columns: Array
    """Pairs x count: the candidates' columns that add most, the largest first, and then -1."""
    keys: Array
    """Of all columns."""
