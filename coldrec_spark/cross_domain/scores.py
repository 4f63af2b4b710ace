"""The three scores behind the lists. Each is linear in a user's likes.

LCCA           likes . (M P for a source item, N for a target item) . (YᵀYN)ᵀ
joint SVD      likes . D^-1/2 V . (D^1/2 V)ᵀ      of Z = all likes, degree-normalised
co-occurrence  likes . the largest entries of ZᵀZ
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pyspark.sql import functions as F

from coldrec_spark.core.kernels import cca, svd
from coldrec_spark.core.kernels.users import Layout, Users, with_data
from coldrec_spark.core.kernels.vectors import (
    Array,
    entry_rows,
    keep_entries,
    reciprocal,
    scale_rows,
    sparse_columns,
)
from coldrec_spark.cross_domain.matrix import Matrix
from coldrec_spark.cross_domain.settings import CrossDomainSettings
from coldrec_spark.engine.frames import Columns, keep
from coldrec_spark.engine.rows import RowBlocks
from coldrec_spark.engine.topk import top_k_join
from coldrec_spark.engine.work import Work

CHANNELS = ("lcca", "svd", "popularity", "cooccurrence")


@dataclass(frozen=True)
class Scores:
    """Bound: items x (components + svd_rank + cooccurring)."""

    embedding: Array
    """Items x dense columns."""
    loadings: Array
    """Target items x dense columns."""
    channel: Array
    """Each dense column's place in CHANNELS."""
    cooccurrence: sp.csr_matrix
    """Items x target items."""

    def onto(self, columns: Array, sources: int, own_sources: int) -> Scores:
        """For another set of items, whose places among ours are `columns`, or -1."""
        items = selector(columns, len(self.embedding))
        targets = items[sources:, own_sources:]
        cooccurrence = (items @ self.cooccurrence @ targets.T).tocsr()
        return Scores(items @ self.embedding, targets @ self.loadings, self.channel, cooccurrence)


def selector(columns: Array, width: int) -> sp.csr_matrix:
    """The matrix that picks the given rows of another, and zeros for -1."""
    rows = np.flatnonzero(columns >= 0)
    return sp.csr_matrix((np.ones(len(rows), "f4"), (rows, columns[rows])), (len(columns), width))


def is_held_out(block: Users, likes: sp.csr_matrix, layout: Layout, share: float) -> Array:
    counts = layout.per_domain(likes)
    return np.asarray(counts[:, :-1].any(axis=1) & (counts[:, -1] > 0) & (block.luck < share))


def visible_likes(block: Users, layout: Layout, held_out: float) -> sp.csr_matrix:
    """The likes, without the target side of the held-out users."""
    likes = layout.likes(block.matrix)
    is_hidden = is_held_out(block, likes, layout, held_out)[entry_rows(likes.indptr)]
    is_hidden &= likes.indices >= layout.sources
    return keep_entries(likes, ~is_hidden, likes.indices, likes.shape[1])


def fit_lcca(
    work: Work,
    matrix: Matrix,
    settings: CrossDomainSettings,
    held_out: float,
    start: cca.CCA | None,
) -> cca.CCA:
    pairs, own = matrix.blocks.map(_shared_likes, matrix.layout, held_out), settings.lcca
    found = cca.solve(
        pairs,
        own.components,
        own.ridge,
        own.tolerance,
        own.max_passes,
        settings.seed,
        work.engine.kernel,
        start,
    )
    if not found.converged:
        work.warn(f"LCCA had not converged after {own.max_passes} passes: raise lcca.max_passes.")
    return found


def lcca_scores(found: cca.CCA) -> Scores:
    embedding = np.vstack([found.source * found.correlations, found.target]).astype(np.float32)
    nothing = sp.csr_matrix((len(embedding), len(found.target)), dtype=np.float32)
    channel = np.zeros(embedding.shape[1], int)
    return Scores(embedding, found.loadings.astype(np.float32), channel, nothing)


@dataclass(frozen=True)
class Joint:
    """What is learned from all users, also from those who are in one domain only."""

    degrees: Array
    vectors: Array
    cooccurrence: sp.csr_matrix
    normalised: RowBlocks[Users]

    def added_to(self, scores: Scores) -> Scores:
        """LCCA's loadings also take one step through all target users, shared or not."""
        sources = len(self.degrees) - len(scores.loadings)
        root = np.sqrt(self.degrees)[:, None]
        embedding = [scores.embedding, self.vectors * reciprocal(root), root > 0]
        popular = root[sources:] / max(root[sources:].max(), 1)
        (spread,) = self.normalised.sum(_one_step, scores.loadings * reciprocal(root[sources:]))
        loadings = [spread * root[sources:], (self.vectors * root)[sources:], popular]
        weighted = scale_rows(self.cooccurrence, reciprocal(root[:, 0]))
        weighted = with_data(weighted, weighted.data * np.sqrt(root[sources:, 0])[weighted.indices])
        return Scores(
            np.hstack(embedding, dtype=np.float32),
            np.hstack(loadings, dtype=np.float32),
            np.repeat(np.arange(3), [part.shape[1] for part in loadings]),
            weighted.astype(np.float32),
        )


def fit_joint(
    work: Work, matrix: Matrix, settings: CrossDomainSettings, held_out: float, start: Joint | None
) -> Joint:
    layout, own = matrix.layout, settings.hybrid
    likes = degrees(matrix, layout, held_out)
    normalised = matrix.blocks.map(_normalised, layout, held_out, reciprocal(np.sqrt(likes)))
    vectors = np.zeros((len(likes), 0))
    if own.svd_rank:
        rounds = own.svd_passes if start is None else max(2, own.svd_passes // 2)
        first = None if start is None else start.vectors
        values, vectors = svd.right_vectors(
            normalised, len(likes), own.svd_rank, rounds, settings.seed, work.engine.kernel, first
        )
        vectors = vectors[:, values > cca.NEGLIGIBLE]
    cooccurrence = sp.csr_matrix((len(likes), len(likes) - layout.sources), dtype=np.float32)
    if own.cooccurring:
        with work.stage("co-occurrence"):
            share = own.max_users / matrix.all_users
            cooccurrence = _cooccurrence(work, normalised, layout, own.cooccurring, share)
    return Joint(likes, vectors, cooccurrence, normalised)


def degrees(matrix: Matrix, layout: Layout, held_out: float) -> Array:
    """The sum of each item's likes."""
    return np.asarray(matrix.blocks.sum(_degrees, layout, held_out)[0], np.float64)


def _cooccurrence(
    work: Work, normalised: RowBlocks[Users], layout: Layout, count: int, share: float
) -> sp.csr_matrix:
    """A top-k join of items, as vectors over users. Those never reach the driver."""
    pieces = normalised.emit(_by_item, "item int, indices array<long>, values array<float>", share)
    whole = pieces.groupBy("item").agg(F.collect_list(F.struct("indices", "values")).alias("all"))
    name = F.lpad(F.col("item").cast("string"), 10, "0")
    items = keep(
        whole.select(
            "item",
            name.alias("id"),
            F.flatten("all.indices").alias("indices"),
            F.flatten("all.values").alias("values"),
        )
    )
    queries = items.withColumn("exclude", F.array("id")).drop("item")
    candidates = items.where(F.col("item") >= layout.sources).drop("item")
    hits = top_k_join(work, queries, candidates, count, broadcast=False)
    found = hits.select(
        F.col("query_id").cast("int"), F.col("item_id").cast("int"), F.col("score").cast("float")
    ).toArrow()
    rows, columns, values = (np.asarray(column) for column in found.columns)
    shape = (layout.offsets[-1], layout.offsets[-1] - layout.sources)
    return sp.csr_matrix((values, (rows, columns - layout.sources)), shape)


def _shared_likes(block: Users, layout: Layout, held_out: float) -> cca.Pair:
    source, target = layout.split(layout.unit(visible_likes(block, layout, held_out)))
    is_shared = (source.getnnz(axis=1) > 0) & (target.getnnz(axis=1) > 0)
    return source[is_shared], target[is_shared]


def _degrees(block: Users, layout: Layout, held_out: float) -> tuple[Array]:
    likes = visible_likes(block, layout, held_out)
    return (np.bincount(likes.indices, likes.data, likes.shape[1]),)


def _normalised(block: Users, layout: Layout, held_out: float, item_scale: Array) -> Users:
    likes = visible_likes(block, layout, held_out)
    likes = scale_rows(likes, reciprocal(np.sqrt(likes @ np.ones(likes.shape[1]))))
    return replace(block, matrix=with_data(likes, likes.data * item_scale[likes.indices]))


def _one_step(block: Users, values: Array) -> tuple[Array]:
    target = block.matrix[:, -len(values) :]
    return (target.T @ (target @ values),)


def _by_item(block: Users, share: float) -> Columns:
    is_sampled = block.luck >= 1 - share
    by_item = block.matrix[is_sampled].T.tocsr()
    used = np.flatnonzero(np.diff(by_item.indptr))
    keys = (block.luck[is_sampled] * 2**62).astype(np.int64)
    return {"item": pa.array(used, pa.int32()), **sparse_columns(keys, by_item[used])}
