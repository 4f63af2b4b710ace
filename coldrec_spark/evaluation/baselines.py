"""The simple rules that a method has to beat, each as vectors for the same top-k join."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.evaluation import als
from coldrec_spark.evaluation.metrics import CUT
from coldrec_spark.evaluation.ranking import Ranking
from coldrec_spark.kernels.arrays import Array, flatten, lookup, matrix_of, numbers, reciprocal
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.kernels.sparse import csr, keep_entries, rows_at, scale_rows, selector, with_data
from coldrec_spark.kernels.text import unit_hashes
from coldrec_spark.kernels.vectors import Vectors, dense_vectors, sparse_vectors
from coldrec_spark.learning import co_use
from coldrec_spark.learning.catalog import terms_of
from coldrec_spark.learning.counts import Counts
from coldrec_spark.learning.cross_domain.matrix import Matrix
from coldrec_spark.learning.cross_domain.scores import cooccurrence
from coldrec_spark.model.activity import newest_first
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.clock import Clock, fading
from coldrec_spark.model.cross_domain.model import CrossDomainModel
from coldrec_spark.model.hybrid.shortlist import ITEM_KEYS
from coldrec_spark.model.method import Model
from coldrec_spark.pipeline import content
from coldrec_spark.pipeline.cross_domain.matrix import counted_matrix
from coldrec_spark.pipeline.job import Counted

BY_ALS = ("sd_svd", "cd_svd")
KNN_PRIOR_USERS = 5
"""The mix's item kNN divides shared users by the root of each item's users and this many more."""


@dataclass(frozen=True, eq=False)
class Baselines:
    """They answer the same queries as `ours`, among the same candidates."""

    counted: Counted
    ours: Ranking
    items: pa.Table
    """The candidates' rows, by id."""
    usage: pa.Table
    """USAGE of each candidate, or nulls."""
    clock: Clock | None
    """None where events have no times."""

    def named(self, name: str, confidence: float) -> Ranking | None:
        """The baseline's lists, or None where the job or its data does not allow it.

        `confidence` is that of ALS.
        """
        job, users = self.counted.job, self._users
        if name == "popularity" and users.any():
            return self._ranking(users)
        if name == "trending" and self.clock and users.any():
            recent = self.clock.in_window(matrix_of(self.usage["likes"]))
            return self._ranking(recent + self._tie_breaker)
        if name == "newest" and job.data.is_dated:
            return self._ranking(newest_first(numbers(self.items["published"])))
        if name == "average_list":
            return self._average_list()
        if name == "random":
            return self._shuffled()
        if name == "cooccurrence" and users.any():
            return self._ranking(users, *self._by_shared_users())
        if name == "cosine" and self.has_content:
            return self._ranking(users, *self._by_content)
        if name == "mix" and users.any() and not job.domains:
            return self._ranking(users, *self._mixed())
        if name in BY_ALS and job.domains:
            ids = (self.ours.rows["id"], self.items["item_id"])
            factors = als.of_likes(self.counted, name == "cd_svd", confidence, *ids)
            return self._ranking(users, *map(dense_vectors, factors))
        return None

    @property
    def has_content(self) -> bool:
        return bool(self.counted.catalog.columns)

    @cached_property
    def matrix(self) -> Matrix:
        """The cross-domain job's items and their columns."""
        return counted_matrix(self.counted)

    @cached_property
    def _counts(self) -> Counts:
        return content.counts_of(self.counted)

    @cached_property
    def _users(self) -> Array:
        return np.asarray(np.nan_to_num(numbers(self.usage["users"])))

    @property
    def _tie_breaker(self) -> Array:
        """It grows with an item's users, and stays below half of one."""
        return self._users / (self._users + 1e3) / 2

    def _ranking(
        self, prior: Array, queries: Vectors | None = None, candidates: Vectors | None = None
    ) -> Ranking:
        """Without vectors, it is one list for all."""
        queries = queries or dense_vectors(np.zeros((self.ours.rows.num_rows, 0)))
        candidates = candidates or dense_vectors(np.zeros((len(prior), 0)))
        block = CandidateBlock(self.ours.block.facts, candidates, prior)
        model = Model(settings=self.counted.job.settings)
        return replace(self.ours, model=model, block=block, vectors=queries)

    def _average_list(self) -> Ranking:
        lists = self.ours.lists
        weight = np.where(lists["rank"] <= CUT, 1, 0.001) / np.log2(lists["rank"] + 1)
        candidate = self.ours.block.index.find(pa.array(lists["item_id"], pa.string()))
        return self._ranking(np.bincount(candidate, weight, self.items.num_rows))

    def _shuffled(self) -> Ranking:
        """Of random points on a circle, the nearest to each query are a random list of its own."""

        def points(ids: pa.ChunkedArray, salt: int) -> Vectors:
            angle = 2 * np.pi * unit_hashes(ids, self.counted.job.settings.seed + salt)
            above_zero = np.full(len(angle), 2)
            return dense_vectors(np.column_stack([np.cos(angle), np.sin(angle), above_zero]))

        queries, candidates = points(self.ours.rows["id"], 0), points(self.items["item_id"], 1)
        return self._ranking(np.zeros(self.items.num_rows), queries, candidates)

    def _likes(self, known: pa.Array) -> sp.csr_matrix:
        """Queries x known items."""
        rows = self.ours.rows
        if "items" not in rows.column_names:
            return selector(lookup(rows["id"], known), len(known))
        offsets, ids = flatten(rows["items"])
        found = lookup(ids, known)
        is_like = (found >= 0) & (np.asarray(flatten(rows["strengths"])[1]) > 0)
        every = csr(np.ones(len(found), "f4"), found, offsets, 1)
        return keep_entries(every, is_like, found, len(known)).sorted_indices()

    @cached_property
    def _shared_users(self) -> tuple[pa.Array, sp.csr_matrix]:
        """The known items, and for each candidate the users that it shares with each of them."""
        model, ids, events = self.ours.model, self.items["item_id"], self.counted.events
        if isinstance(model, CrossDomainModel):
            assert events
            matrix, known = self.matrix, model.items.index.ids
            pairs = events.blocks.solve(
                lambda blocks: cooccurrence(matrix.likes_in(blocks), matrix, 100, 2_000_000)
            )
            rows = np.maximum(lookup(ids, known) - model.layout.sources, -1)
            return known, rows_at(pairs.T.tocsr(), rows).sorted_indices()
        counts = self._counts
        graph: Passes | None = self.counted.co_views
        if events:
            graph = co_use.from_events(events, replace(counts.counting, is_damped=False))
            if (hidden := self.counted.job.data.hidden_pairs) is not None:
                graph = graph.map(Edges.without, hidden)
        assert graph
        pairs = co_use.among(graph, counts.ids, counts.partners, events is None)
        both_ways = pairs.maximum(pairs.T).tocsr()
        return counts.ids, rows_at(both_ways, lookup(ids, counts.ids)).sorted_indices()

    def _by_shared_users(self) -> tuple[Vectors, Vectors]:
        """Of candidates that share as many users with the query's items, the most used leads."""
        known, shared = self._shared_users
        likes = sparse_vectors(self._likes(known))
        queries = replace(likes, dense=np.full((len(likes), 1), 0.01, "f4"))
        ties = self._tie_breaker[:, None].astype("f4")
        return queries, replace(sparse_vectors(shared), dense=ties)

    @cached_property
    def _by_content(self) -> tuple[Vectors, Vectors]:
        """A user is the sum of their likes' content."""
        ids, fitted = self._counts.ids, content.fit_content(self.counted, True)
        users = fitted.vectors(terms_of(self.counted.catalog, ids)).mixed(self._likes(ids))
        users.sparse.sort_indices()
        return users, fitted.vectors(self.items)

    def _mixed(self) -> tuple[Vectors, Vectors]:
        """√(0.5 + recent users) · (item kNN / its mean + cosine / its mean + 1)"""
        known, shared = self._shared_users
        of_known = (self._counts.items.users + KNN_PRIOR_USERS) ** -0.5
        knn = with_data(shared, shared.data * of_known[shared.indices])
        knn = scale_rows(knn, (self._users + KNN_PRIOR_USERS) ** -0.5)
        keys = ITEM_KEYS + np.arange(len(known))
        likes = sparse_vectors(self._likes(known), keys)
        queries, candidates = _over_the_mean(likes, sparse_vectors(knn, keys))
        if self.has_content:
            liked, described = _over_the_mean(*self._by_content)
            queries, candidates = liked.beside(queries), described.beside(candidates)
        recent = self._users
        if self.clock:
            recent = matrix_of(self.usage["likes"]) @ fading(self.clock.horizon / 2)
        return _plus_one(queries), _plus_one(candidates).scaled(np.sqrt(0.5 + recent))


def _over_the_mean(queries: Vectors, candidates: Vectors) -> tuple[Vectors, Vectors]:
    """Each query is scaled so that its mean score over the candidates is 1."""
    sparse = queries.onto(candidates.keys) @ np.asarray(candidates.sparse.mean(axis=0)).ravel()
    dense = queries.dense.clip(0) @ candidates.dense.clip(0).mean(axis=0)
    return queries.scaled(reciprocal(sparse + dense)), candidates


def _plus_one(vectors: Vectors) -> Vectors:
    return vectors.beside(dense_vectors(np.ones((len(vectors), 1))))
