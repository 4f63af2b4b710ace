"""How much an item's users overlap with another's, or would if it had any.

    affinity(q, t) = (users of both + κ · inherited(q, t) · (1 + c · cosine(q, t)))
                     / (users of t + κ)

`inherited(q, t)` is the share of the users of t's lookalikes who have q. Items with equal content
are pooled first, so that no list depends on how their ids sort.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.operands import Candidates, Queries
from coldrec_spark.kernels.text import scrambled
from coldrec_spark.kernels.topk import pair_scores, top_k
from coldrec_spark.kernels.vectors import (
    Array,
    Vectors,
    csr,
    entry_rows,
    is_among_largest,
    largest_per_row,
    offsets_of,
    only_entries,
    reciprocal,
    row_sums,
    scale_rows,
    selector,
    with_data,
)
from coldrec_spark.storable import storable

ITEMS_AT_A_TIME = 500
# Users are not independent witnesses: many come by one link, or on one day.
WITNESSES = 10
TYPICAL_SAMPLE = 300


@storable
@dataclass(frozen=True)
class Inheritance:
    """How an item inherits, and what is typical of such an inheritance in this log."""

    is_even: bool = True
    """All items inherit equally much. If not, one with closer lookalikes inherits more."""
    lookalikes: int = 50
    length: float = 1.0
    support: float = 1.0
    lift: float = 1.0
    """How many times likelier than anyone an item's inherited users are to have their items."""


class Affinities(NamedTuple):
    """The parts of the affinity, on the entries of one candidates x known items matrix."""

    own: sp.csr_matrix
    inherited: Array
    cosine: Array
    lenders: sp.csr_matrix
    """Candidates x pools."""
    trust: Array
    """How far each candidate's content still counts. `inherited` holds it already."""


def blended(
    own: Array, inherited: Array, alike: Array | float, users: Array, kappa: float, c: float
) -> Array:
    """`alike` is `inherited` times the cosine."""
    return np.asarray((own + kappa * (inherited + c * alike)) / (users + kappa))


@storable
@dataclass(frozen=True, eq=False)
class CoUse:
    """The known items' content and shared users.

    Bound: hybrid.warm_items x hybrid.co_used_items.
    """

    content: Vectors
    counts: sp.csr_matrix
    """Each row's largest. An item that fewer than `min_users` people have is in no entry."""
    users: Array
    population: float

    def __reduce__(self) -> tuple[type[CoUse], tuple[object, ...]]:
        """Without what is cached below."""
        return CoUse, (self.content, self.counts, self.users, self.population)

    @cached_property
    def base(self) -> Array:
        """The share of all users who have each item."""
        return np.asarray((self.users + 0.1) / (self.population + 1), np.float32)

    @cached_property
    def lent(self) -> Array:
        """The users behind each row of the counts."""
        return np.asarray(self.counts.diagonal())

    @cached_property
    def both_ways(self) -> sp.csr_matrix:
        """A pair stays if either of its items has kept it."""
        return self.counts.maximum(self.counts.T).tocsr()

    @cached_property
    def pools(self) -> sp.csr_matrix:
        """Pools x known items, in the order of a hash of their content.

        The most used comes first.
        """
        sparse, dense = self.content.sparse, self.content.dense
        entries = scrambled(
            self.content.keys[sparse.indices].astype(np.uint64) * np.uint64(2**24 + 1)
            + _rounded(sparse.data)
        )
        sums = np.append(np.uint64(0), np.cumsum(entries))[sparse.indptr]
        places = np.arange(dense.shape[1], dtype=np.uint64) << np.uint64(32)
        hashed = np.diff(sums) + scrambled(_rounded(dense) + places).sum(axis=1)
        members = np.flatnonzero((self.lent > 0) & (self.content.norms() > 0))
        members = members[np.lexsort((-self.lent[members], hashed[members]))]
        starts = np.append(np.unique(hashed[members], return_index=True)[1], len(members))
        return csr(np.ones(len(members), "f4"), members, starts, len(self.users))

    @cached_property
    def leaders(self) -> Array:
        """The item that stands for each pool."""
        return np.asarray(self.pools.indices[self.pools.indptr[:-1]])

    @cached_property
    def pooled(self) -> sp.csr_matrix:
        """Pools x known items: the share of a pool's users who have each."""
        counts = largest_per_row(
            self.pools @ self.counts, max(np.diff(self.counts.indptr).max(initial=0), 1000)
        )
        return scale_rows(counts, reciprocal(self.pools @ self.lent)).sorted_indices()

    @cached_property
    def _searched(self) -> tuple[Candidates, Array]:
        alone = np.full(len(self.users) + 1, -1)
        is_alone = np.diff(self.pools.indptr) == 1
        alone[self.leaders[is_alone]] = np.flatnonzero(is_alone)
        return Candidates(self.content.take(self.leaders)), alone

    def lookalikes(self, content: Vectors, position: Array, count: int) -> sp.csr_matrix:
        """Rows x pools: the squared cosines of the most similar, the nearest first, with all
        ties."""
        pools, alone = self._searched
        hits = top_k(
            Queries(content, selector(alone[position], len(self.leaders))), pools, 2 * count
        )
        cut = np.zeros(len(content))
        cut[hits.query[hits.rank == count]] = hits.score[hits.rank == count]
        is_kept = hits.score >= cut[hits.query] * (1 - 1e-6)
        offsets = offsets_of(hits.query[is_kept], len(content))
        return csr(
            np.square(hits.score[is_kept], dtype="f4"),
            hits.candidate[is_kept],
            offsets,
            len(self.leaders),
        )

    def typical(self, way: Inheritance) -> Inheritance:
        """Measured on some items that have users, each as if it had none."""
        some = self.leaders[:TYPICAL_SAMPLE]
        lenders = self.lookalikes(self.content.take(some), some, way.lookalikes)
        rows = (
            self._inherited(lenders)
            if lenders.nnz
            else scale_rows(self.counts, reciprocal(self.lent))
        )
        squares = row_sums(rows, rows.data**2 / self.base[rows.indices])
        sums = row_sums(rows, rows.data)
        if not (has_any := sums > 0).any():
            return way
        support = np.median(row_sums(lenders, lenders.data)[has_any]) if lenders.nnz else 1
        length = np.median(np.sqrt(squares[has_any]))
        lift = np.median(squares[has_any] / sums[has_any])
        return replace(way, length=float(length), support=float(support), lift=float(lift))

    def affinities(
        self, content: Vectors, position: Array, way: Inheritance, entries: int
    ) -> Affinities:
        """Of candidates with this content, and these places among the known items, or -1."""
        lenders, parts = self.lookalikes(content, position, way.lookalikes), []
        trust = np.ones(len(position), "f4")
        for at in range(0, max(len(position), 1), ITEMS_AT_A_TIME):
            some = slice(at, at + ITEMS_AT_A_TIME)
            inherited = self._inherited(lenders[some])
            if way.is_even:
                factor = way.length * reciprocal(
                    np.sqrt(row_sums(inherited, inherited.data**2 / self.base[inherited.indices]))
                )
            else:
                factor = np.sqrt(row_sums(lenders[some], lenders[some].data) / way.support)
            picked = selector(position[some], len(self.users))
            own = picked @ self.both_ways
            trust[some] = self._trust(own, inherited, picked @ self.lent)
            # One complex matrix keeps the two parts on the same entries.
            both = (own + scale_rows(inherited, factor * trust[some]) * np.complex64(1j)).tocsr()
            users = (picked @ self.lent)[entry_rows(both.indptr)]
            size = blended(both.data.real, both.data.imag, 0, users, 30, 0) / np.sqrt(
                self.base[both.indices]
            )
            parts.append(
                only_entries(both, is_among_largest(both.indptr, size, entries)).sorted_indices()
            )
        both = sp.vstack(parts, format="csr")
        cosine = np.maximum(
            pair_scores(content, self.content, entry_rows(both.indptr), both.indices), 0
        )
        return Affinities(
            with_data(both, both.data.real.copy()),
            both.data.imag.copy(),
            cosine.astype("f4"),
            lenders,
            trust,
        )

    def chief_lenders(self, found: Affinities) -> Array:
        """For each entry, the nearest lookalike whose users have its item, or -1."""
        rows, lenders = entry_rows(found.own.indptr), found.lenders
        chief, waiting = np.full(len(rows), -1, np.int32), np.flatnonzero(found.inherited > 0)
        for rank in range(np.diff(lenders.indptr).max(initial=0)):
            if len(waiting := waiting[np.diff(lenders.indptr)[rows[waiting]] > rank]):
                pool = lenders.indices[lenders.indptr[rows[waiting]] + rank]
                has = np.asarray(self.pooled[pool, found.own.indices[waiting]]).ravel() > 0
                chief[waiting[has]], waiting = self.leaders[pool[has]], waiting[~has]
        return chief

    def _trust(self, own: sp.csr_matrix, inherited: sp.csr_matrix, users: Array) -> Array:
        """1, unless an item's users have what it inherits less often than anyone does.

        Its content has then misled, and each user multiplies the trust by that ratio.
        """
        met = own.multiply(with_data(inherited, inherited.data / self.base[inherited.indices]))
        by_chance = row_sums(own, own.data) * row_sums(inherited, inherited.data)
        by_chance = by_chance / max(self.base[self.lent > 0].sum(), 1e-9)
        ratio = np.where(by_chance > 0, row_sums(met, met.data) * reciprocal(by_chance), 1)
        return np.asarray(np.minimum(ratio, 1) ** np.minimum(users, WITNESSES))

    def _inherited(self, lenders: sp.csr_matrix) -> sp.csr_matrix:
        """A lookalike with more users counts more, by their root."""
        weights = lenders.data * np.sqrt(self.pools @ self.lent)[lenders.indices].astype("f4")
        return (
            scale_rows(with_data(lenders, weights), reciprocal(row_sums(lenders, weights)))
            @ self.pooled
        )


def _rounded(values: Array) -> Array:
    return np.asarray(np.rint(values * 2**14).astype(np.int64).astype(np.uint64))
