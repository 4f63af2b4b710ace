"""The three scores behind the lists. Each is linear in a user's likes.

LCCA           likes . (M for a source item, N for a target item) . the items' loadingsᵀ
joint SVD      likes . D^-1/2 V . (D^1/2 V)ᵀ      of Z = all likes, degree-normalised
co-occurrence  likes . the largest entries of ZᵀZ
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pyspark.sql import functions as F

from coldrec_spark.core.cross_domain.model import Scores
from coldrec_spark.core.cross_domain.settings import (
    BlendSettings,
    LccaSettings,
)
from coldrec_spark.core.kernels import cca, svd
from coldrec_spark.core.kernels.operands import Kernel
from coldrec_spark.core.kernels.products import ByItem, times
from coldrec_spark.core.kernels.users import Layout, Users
from coldrec_spark.core.kernels.vectors import (
    Array,
    entry_rows,
    only_entries,
    reciprocal,
    scale_rows,
    sparse_columns,
    sparse_rows,
    with_data,
)
from coldrec_spark.cross_domain.matrix import Matrix
from coldrec_spark.engine.frames import Columns, keep
from coldrec_spark.engine.rows import RowBlocks
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import Noted, stage
from coldrec_spark.engine.topk import top_k_join


@dataclass(frozen=True, eq=False)
class Solved(Noted):
    cca: cca.CCA


def is_held_out(block: Users, likes: sp.csr_matrix, layout: Layout, share: float) -> Array:
    counts = layout.per_domain(likes)
    return np.asarray(counts[:, :-1].any(axis=1) & (counts[:, -1] > 0) & (block.draw < share))


def visible_likes(block: Users, layout: Layout, held_out: float) -> sp.csr_matrix:
    """The likes, without the target side of the held-out users."""
    likes = layout.likes(block.matrix)
    is_hidden = is_held_out(block, likes, layout, held_out)[entry_rows(likes.indptr)]
    is_hidden &= likes.indices >= layout.sources
    return only_entries(likes, ~is_hidden)


def held_out_likes(matrix: Matrix, share: float) -> sp.csr_matrix:
    """The likes of this share of the shared users. The caller bounds it."""
    schema = "user_id string, indices array<long>, values array<float>"
    rows = matrix.blocks.emit(_sampled, schema, matrix.layout, share).toArrow().sort_by("user_id")
    return sparse_rows(rows["indices"], rows["values"], len(matrix.likes))


@stage("LCCA")
def fit_lcca(
    matrix: Matrix,
    settings: LccaSettings,
    seed: int,
    held_out: float = 0.0,
    start: cca.CCA | None = None,
) -> Solved:
    pairs = matrix.blocks.map(_shared_likes, matrix.layout, held_out)
    limits = (settings.components, settings.ridge, settings.tolerance, settings.max_passes)
    kernel = matrix.engine.settings.kernel
    found = cca.solve(pairs, *limits, seed, kernel, start, settings.solved_items)
    warning = f"LCCA had not converged after {settings.max_passes} passes: raise lcca.max_passes."
    return Solved(found, warnings=[warning] * (not found.converged))


def shrunk_scores(found: cca.CCA) -> Scores:
    """As the ridge leaves them, for `hybrid`, whose other scores bring the tastes."""
    return _only_lcca(
        [found.source * found.correlations.astype("f4"), found.target], found.loadings
    )


@stage("item vectors")
def fitted_scores(matrix: Matrix, found: cca.CCA) -> Scores:
    """By least squares. One step through all target users, shared or not, smooths the loadings."""
    root = np.sqrt(matrix.likes[matrix.layout.sources :])[:, None]
    before = found.cross * reciprocal(root)
    kernel = matrix.engine.settings.kernel
    (after,) = matrix.blocks.sum(_target_step, matrix.layout, before * reciprocal(root), kernel)
    after *= reciprocal(root)
    # The step would shrink the tastes again, so each component keeps its length.
    after *= np.linalg.norm(before, axis=0) * reciprocal(np.linalg.norm(after, axis=0))
    return _only_lcca(cca.least_squares(found), after * root)


def _only_lcca(sides: Sequence[Array], loadings: Array) -> Scores:
    embedding = np.vstack(sides, dtype=np.float32)
    nothing = sp.csr_matrix((len(embedding), len(loadings)), dtype=np.float32)
    channel = np.zeros(embedding.shape[1], int)
    return Scores(embedding, loadings.astype(np.float32), channel, nothing)


@dataclass(frozen=True)
class Joint:
    """What is learned from all users, also from those who are in one domain only."""

    degrees: Array
    vectors: Array
    cooccurrence: sp.csr_matrix
    normalised: RowBlocks[Users]
    kernel: Kernel

    def added_to(self, scores: Scores) -> Scores:
        """LCCA's loadings also take one step through all target users, shared or not."""
        sources = len(self.degrees) - len(scores.loadings)
        root = np.sqrt(self.degrees)[:, None]
        embedding = np.hstack([scores.embedding, self.vectors, root > 0], dtype=np.float32)
        embedding[:, len(scores.channel) : -1] *= reciprocal(root)
        popular = root[sources:] / max(root[sources:].max(), 1)
        (spread,) = self.normalised.sum(
            _one_step, scores.loadings * reciprocal(root[sources:]), self.kernel
        )
        loadings = [spread * root[sources:], self.vectors[sources:] * root[sources:], popular]
        weighted = scale_rows(self.cooccurrence, reciprocal(root[:, 0]))
        weighted.data *= np.sqrt(root[sources:, 0], dtype=np.float32)[weighted.indices]
        return Scores(
            embedding,
            np.hstack(loadings, dtype=np.float32),
            np.repeat(np.arange(3), [part.shape[1] for part in loadings]),
            weighted,
        )


@stage("joint SVD")
def fit_joint(
    matrix: Matrix,
    settings: BlendSettings,
    solved_items: int,
    seed: int,
    held_out: float = 0.0,
    start: Joint | None = None,
) -> Joint:
    layout, kernel = matrix.layout, matrix.engine.settings.kernel
    likes = matrix.blocks.sum(_degrees, layout, held_out)[0] if held_out else matrix.likes
    normalised = matrix.blocks.map(_normalised, layout, held_out, reciprocal(np.sqrt(likes)))
    vectors = np.zeros((len(likes), 0))
    if settings.svd_rank:
        rounds = settings.svd_passes if start is None else max(2, settings.svd_passes // 2)
        first = None if start is None else start.vectors
        values, vectors = svd.right_vectors(
            normalised, likes, settings.svd_rank, rounds, seed, kernel, first, solved_items
        )
        vectors = vectors[:, : np.count_nonzero(values > cca.NEGLIGIBLE)]
    cooccurrence = sp.csr_matrix((len(likes), len(likes) - layout.sources), dtype=np.float32)
    if settings.cooccurring:
        share = settings.max_users / matrix.all_users
        cooccurrence = _cooccurrence(matrix.engine, normalised, layout, settings.cooccurring, share)
    return Joint(likes, vectors, cooccurrence, normalised, kernel)


@stage("co-occurrence")
def _cooccurrence(
    engine: Engine, normalised: RowBlocks[Users], layout: Layout, count: int, share: float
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
    hits = top_k_join(engine, queries, candidates, count, may_broadcast=False)
    found = hits.select(
        F.col("query_id").cast("int"), F.col("item_id").cast("int"), F.col("score").cast("float")
    ).toArrow()
    rows, columns, values = (np.asarray(column) for column in found.columns)
    shape = (layout.offsets[-1], layout.offsets[-1] - layout.sources)
    return sp.csr_matrix((values, (rows, columns - layout.sources)), shape)


def _sampled(block: Users, layout: Layout, share: float) -> Columns:
    likes = layout.likes(block.matrix)
    chosen = is_held_out(block, likes, layout, share)
    columns = sparse_columns(np.arange(likes.shape[1]), likes[chosen])
    return {"user_id": block.ids.filter(chosen), **columns}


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


def _one_step(block: Users, values: Array, kernel: Kernel) -> tuple[ByItem]:
    target = block.matrix[:, -len(values) :]
    return (ByItem(target, times(target, values, kernel), kernel),)


def _target_step(block: Users, layout: Layout, values: Array, kernel: Kernel) -> tuple[ByItem]:
    likes = layout.split(layout.likes(block.matrix))[1]
    means = likes @ values * reciprocal(likes @ np.ones(len(values)))[:, None]
    return (ByItem(likes, means, kernel),)


def _by_item(block: Users, share: float) -> Columns:
    is_sampled = block.draw >= 1 - share
    by_item = block.matrix[is_sampled].T.tocsr()
    used = np.flatnonzero(np.diff(by_item.indptr))
    keys = (block.draw[is_sampled] * 2**62).astype(np.int64)
    return {"item": pa.array(used, pa.int32()), **sparse_columns(keys, by_item[used])}
