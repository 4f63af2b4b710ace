"""What the cross-domain job learns, and its users as vectors.

It holds nothing about any one user.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.errors import InputError
from coldrec_spark.kernels.arrays import Array, entry_rows, flatten, numbers
from coldrec_spark.kernels.operands import Hits
from coldrec_spark.kernels.phrases import Phrase
from coldrec_spark.kernels.ratings import RatingModel
from coldrec_spark.kernels.sparse import csr, keep_entries, only_entries, selector, with_data
from coldrec_spark.kernels.users import Layout
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.cross_domain.items import ItemColumns, Scores
from coldrec_spark.model.cross_domain.reasons import Likes, Weighing, liked_items
from coldrec_spark.model.method import Model
from coldrec_spark.settings.cross_domain import CrossDomainSettings
from coldrec_spark.storable import storable

CHANNELS = ("lcca", "svd", "popularity", "cooccurrence")
# The rows of the weights: whose likes, of which user, a weight applies to.
USES = ("cold", "warm_source", "warm_target")
DISLIKE_SHARE = 0.5
"""A user chose what they then rated low, so it still says something for its kind."""


@dataclass
class Tastes(Vectors):
    """The users' vectors, with the likes that their reasons cite."""

    likes: Likes


@storable
@dataclass(frozen=True, eq=False, kw_only=True)
class CrossDomainModel(Model):
    OTHERWISE: ClassVar = "liked by similar users"

    settings: CrossDomainSettings
    items: ItemColumns
    layout: Layout
    scores: Scores
    weights: Array
    learned: bool
    history: list[list[float]]
    """The canonical correlations after each pass."""
    converged: bool
    ratings: RatingModel | None
    popularity: Array
    """The sum of each item's likes."""

    @property
    def summary(self) -> dict[str, Any]:
        rows = zip(USES, self.weights.tolist(), strict=True)
        return {
            **super().summary,
            "blend": {use: dict(zip(CHANNELS, row, strict=True)) for use, row in rows},
            "learned": self.learned,
            "correlations": self.history[-1],
            "convergence": [sum(correlations) for correlations in self.history],
            "converged": self.converged,
        }

    def knows(self, ids: pa.Array) -> Array:
        return self.items.index.find(ids) >= 0

    def candidates(self, items: pa.Table) -> CandidateBlock:
        """Only an item that the model knows has a score.

        `users` are today's, and order the others.
        """
        place = np.maximum(self.items.index.find(items["item_id"]) - self.layout.sources, -1)
        likes = self.popularity[self.layout.sources :]
        picked = selector(place, len(self.scores.loadings))
        prior = np.fmax(
            picked @ likes, numbers(items["users"]) if "users" in items.column_names else 0
        )
        by_target = (picked @ self._by_target).sorted_indices()
        vectors = Vectors(np.arange(by_target.shape[1]), by_target, picked @ self.scores.loadings)
        factor = ((picked @ likes + 1) / (likes.max(initial=0) + 1)) ** (
            self.settings.popularity - 0.5
        )
        return CandidateBlock.of(items, vectors.scaled(factor), prior + 1e-6)

    def queries(self, rows: pa.Table) -> Vectors:
        given, scores = self.matrix(rows, "strengths"), self.scores
        likes, uses = self._unit(given)
        dense = np.zeros((likes.shape[0], len(scores.channel)), np.float32)
        for use in np.bincount(uses).nonzero()[0]:
            dense += (only_entries(likes, uses == use) @ scores.embedding) * self.weights[
                use, scores.channel
            ].astype("f4")
        weighted = with_data(likes, (likes.data * self.weights[uses, -1]).astype("f4"))
        sparse = only_entries(weighted, weighted.data != 0)
        return Tastes(self._keys, sparse, dense, Likes(given, likes, uses))

    def _unit(self, given: sp.csr_matrix) -> tuple[sp.csr_matrix, Array]:
        """Unit rows in each domain, and for each entry the row of the weights that applies to
        it."""
        matrix, layout = only_entries(given, given.data != 0), self.layout
        likes = layout.unit(
            with_data(matrix, np.where(matrix.data < 0, DISLIKE_SHARE * matrix.data, matrix.data))
        )
        is_warm = (layout.per_domain(likes, likes.data > 0)[:, -1] > 0)[entry_rows(likes.indptr)]
        is_target = likes.indices >= layout.sources
        return with_data(likes, likes.data.astype("f4")), np.where(
            is_target, 2, is_warm.astype(int)
        )

    def matrix(self, rows: pa.Table, column: str) -> sp.csr_matrix:
        """Users x the model's items."""
        (offsets, ids), values = flatten(rows["items"]), np.array(flatten(rows[column])[1])
        found = self.items.index.find(ids)
        matrix = keep_entries(
            csr(values, found, offsets, 1), found >= 0, found, len(self.popularity)
        )
        matrix.sort_indices()
        return matrix

    def reasons(
        self, rows: pa.Table, vectors: Vectors, block: CandidateBlock, hits: Hits
    ) -> tuple[Array, list[Phrase]]:
        weighing = Weighing(
            self.items, self.layout, self.scores, self.weights, self.partners, self.usual
        )
        assert isinstance(vectors, Tastes)
        return liked_items(weighing, vectors.likes, block, hits)

    def predict(self, rows: pa.Table, user: Array, ids: pa.Array) -> Array:
        """The rating that each of these users, by row, would give the item beside it."""
        if self.ratings is None:
            raise InputError("The model cannot predict ratings: fit it with ratings.fit: true.")
        profiles = self.ratings.profiles(
            rated(self.matrix(rows, "ratings"), self.layout), self.layout
        )
        return self.ratings.predict(
            profiles[user],
            np.maximum(self.items.index.find(ids) - self.layout.sources, -1),
            self.layout,
        )

    @cached_property
    def _by_target(self) -> sp.csr_matrix:
        return self.scores.cooccurrence.T.tocsr()

    @cached_property
    def _keys(self) -> Array:
        return np.arange(len(self.popularity))

    @cached_property
    def usual(self) -> Array:
        """Domains x dense columns: the mean embedding of a like."""
        by_domain = sp.csr_matrix((self.popularity, (self.layout.domain_of, self._keys)))
        return np.asarray(
            by_domain @ self.scores.embedding / np.maximum(by_domain.sum(axis=1).A, 1)
        )

    @cached_property
    def partners(self) -> tuple[Array, Array]:
        """Each row of the co-occurrence, filled up to one length with a column past the last."""
        matrix = self.scores.cooccurrence
        is_entry = (
            np.arange(np.diff(matrix.indptr).max(initial=0)) < np.diff(matrix.indptr)[:, None]
        )
        columns = np.full(is_entry.shape, matrix.shape[1], np.int32)
        values = np.zeros(is_entry.shape, np.float32)
        columns[is_entry], values[is_entry] = matrix.indices, matrix.data
        return columns, values


def rated(ratings: sp.csr_matrix, layout: Layout) -> sp.csr_matrix:
    """For the rating model: an event is 1, but in a domain with ratings one without is nothing."""
    is_rated = layout.is_rated[layout.domain_of[ratings.indices]]
    return only_entries(
        with_data(ratings, np.where(is_rated, ratings.data, 1)),
        ~(is_rated & np.isnan(ratings.data)),
    )
