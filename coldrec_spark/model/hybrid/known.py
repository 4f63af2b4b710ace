"""The known items: what a model holds of the catalog and of the log."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, Index, found_or, offsets_of
from coldrec_spark.kernels.operands import MOST_FREQUENT, Candidates, Queries
from coldrec_spark.kernels.sparse import csr, largest_per_row, selector
from coldrec_spark.kernels.topk import top_k
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.activity import Activity
from coldrec_spark.model.events.histories import APART
from coldrec_spark.model.rules.availability import plain_facts
from coldrec_spark.storable import WithoutCaches, storable

FREQUENT_SHARE = 0.004
"""Below this share of the items, few queries have a term, and its postings are quicker."""
LENT_ENTRIES = 100
"""A lookalike lends only its strongest links, since a candidate has fifty lookalikes."""


@storable
@dataclass(frozen=True, eq=False)
class KnownItems(WithoutCaches):
    """It holds no user's id, and nothing that fewer than `min_users` people stand behind.

    Bound: hybrid.warm_items rows, with hybrid.co_used_items entries in each on average.
    """

    index: Index
    """The items, and before them the terms of user fields, ascending."""
    names: pa.Array
    """As reasons cite them."""
    content: Vectors
    activity: Activity
    shared: sp.csr_matrix
    """The users that two items share, over the roots of each one's own."""
    company: Array
    """The users behind each row of `shared`: those who also like something else."""
    taste: Array
    """Unit rows, or zeros: each item's place among the log's main directions."""
    in_scope: Array
    is_new: Array
    busy: float = np.inf
    """A user with more likes than this is unusually active."""

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def is_term(self) -> Array:
        return np.asarray(pc.starts_with(self.index.ids, APART))

    @cached_property
    def is_telling(self) -> Array:
        """Whether having each says anything: it has content, or shares users."""
        return np.asarray((np.diff(self.shared.indptr) > 0) | (self.content.norms() > 0))

    @cached_property
    def lent(self) -> sp.csr_matrix:
        return largest_per_row(self.shared, LENT_ENTRIES)

    @cached_property
    def frequent_keys(self) -> Array:
        """Those of the content that most of these items have, ascending."""
        holders = np.bincount(self.content.sparse.indices, minlength=len(self.content.keys))
        columns = np.flatnonzero(holders > FREQUENT_SHARE * len(self))
        columns = columns[np.argsort(-holders[columns], kind="stable")[:MOST_FREQUENT]]
        return np.asarray(self.content.keys[np.sort(columns)], np.int64)

    def facts(self, position: Array) -> pa.Table:
        """Those of these items, as candidates that no rule touches."""
        start = self.activity.start[position]
        published = pa.array(np.nan_to_num(start).astype(np.int64), mask=np.isnan(start))
        return plain_facts(
            self.index.ids.take(position), published=published, is_new=self.is_new[position]
        )

    def sources(self, position: Array) -> Vectors:
        """The content of these items, with their taste as the last dense columns."""
        content, taste = self.content.take(position), self.taste.take(position, axis=0)
        return Vectors(content.keys, content.sparse, np.concatenate([content.dense, taste], axis=1))

    def lookalikes(self, content: Vectors, position: Array, count: int) -> sp.csr_matrix:
        """Rows x known items: the cosines of the most similar items that have users.

        The nearest comes first, and of equals the more used. No item is its own lookalike.
        """
        order, place, searched = self._searched
        itself = selector(found_or(place, position, -1), len(order))
        hits = top_k(Queries(content, itself), searched, count)
        cosines = np.minimum(hits.score, 1).astype(np.float32)
        return csr(cosines, order[hits.candidate], offsets_of(hits.query, len(content)), len(self))

    @cached_property
    def _searched(self) -> tuple[Array, Array, Candidates]:
        """The items that have users and content, each known item's place there, and their index."""
        users = self.activity.users
        order = np.flatnonzero((users > 0) & (self.content.norms() > 0))
        order = order[np.argsort(-users[order], kind="stable")]
        place = np.full(len(self), -1)
        place[order] = np.arange(len(order))
        return order, place, Candidates(self.content.take(order))
