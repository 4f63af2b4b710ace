"""The three scores behind the lists. Each is linear in a user's likes.

LCCA           likes . (M for a source item, N for a target item) . the items' loadingsᵀ
joint SVD      likes . D^-1/2 V . (D^1/2 V)ᵀ      of Z = all likes, degree-normalised
co-occurrence  likes . the largest entries of ZᵀZ
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels import cca, svd
from coldrec_spark.kernels.arrays import Array, entry_rows, reciprocal
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.kernels.products import ByItem, times
from coldrec_spark.kernels.sparse import (
    largest_per_row,
    only_entries,
    scale_rows,
    selector,
    with_data,
)
from coldrec_spark.kernels.users import Layout, Users
from coldrec_spark.learning.cross_domain.lending import backers, may_lend
from coldrec_spark.learning.cross_domain.matrix import Matrix
from coldrec_spark.model.cross_domain.items import Scores
from coldrec_spark.progress import stage
from coldrec_spark.settings.cross_domain import CrossDomainSettings

PRODUCTS_AT_A_TIME = 20_000_000


def is_held_out(block: Users, likes: sp.csr_matrix, layout: Layout, share: float) -> Array:
    counts = layout.per_domain(likes)
    return np.asarray(counts[:, :-1].any(axis=1) & (counts[:, -1] > 0) & (block.draw < share))


def visible_likes(block: Users, layout: Layout, held_out: float) -> sp.csr_matrix:
    """The likes, without the target side of the held-out users."""
    likes = block.matrix
    is_hidden = is_held_out(block, likes, layout, held_out)[entry_rows(likes.indptr)]
    is_hidden &= likes.indices >= layout.sources
    return only_entries(likes, ~is_hidden)


def held_out_likes(likes: Passes, matrix: Matrix, share: float) -> sp.csr_matrix:
    """The likes of this share of the shared users. The caller bounds it."""
    found = likes.map(_sampled, matrix.layout, share).collect()
    order = np.argsort(np.concatenate([block.draw for block in found]))
    return sp.vstack([block.matrix for block in found], format="csr")[order]


@stage("LCCA")
def fit_lcca(
    likes: Passes,
    matrix: Matrix,
    settings: CrossDomainSettings,
    held_out: float = 0.0,
    start: cca.CCA | None = None,
) -> cca.CCA:
    own, pairs = settings.lcca, likes.map(_shared_likes, matrix.layout, held_out)
    return cca.solve(
        pairs,
        own.components,
        own.ridge,
        own.tolerance,
        own.max_passes,
        settings.seed,
        start,
        own.solved_items,
    )


def shrunk_scores(found: cca.CCA) -> Scores:
    """Leave the scores as the ridge does, since `hybrid`'s other scores bring the tastes."""
    return _only_lcca(
        [found.source * found.correlations.astype("f4"), found.target], found.loadings
    )


@stage("item vectors")
def fitted_scores(likes: Passes, matrix: Matrix, found: cca.CCA) -> Scores:
    """Fit the items' vectors by least squares.

    One step through all target users, shared or not, smooths the loadings.
    """
    root = np.sqrt(matrix.likes[matrix.layout.sources :])[:, None]
    before = found.cross * reciprocal(root)
    (after,) = likes.sum(_target_step, matrix.layout, before * reciprocal(root))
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
    normalised: Passes

    def added_to(self, scores: Scores) -> Scores:
        """LCCA's loadings also take one step through all target users, shared or not."""
        sources = len(self.degrees) - len(scores.loadings)
        root = np.sqrt(self.degrees)[:, None]
        embedding = np.hstack([scores.embedding, self.vectors, root > 0], dtype=np.float32)
        embedding[:, len(scores.channel) : -1] *= reciprocal(root)
        popular = root[sources:] / max(root[sources:].max(), 1)
        (spread,) = self.normalised.sum(_one_step, scores.loadings * reciprocal(root[sources:]))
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
    likes: Passes,
    matrix: Matrix,
    settings: CrossDomainSettings,
    held_out: float = 0.0,
    start: Joint | None = None,
) -> Joint:
    layout, own = matrix.layout, settings.hybrid
    degrees = likes.sum(_degrees, layout, held_out)[0] if held_out else matrix.likes
    normalised = likes.map(_normalised, layout, held_out, reciprocal(np.sqrt(degrees)))
    vectors = np.zeros((len(degrees), 0))
    if own.svd_rank:
        rounds, first = (
            (own.svd_passes, None)
            if start is None
            else (max(2, own.svd_passes // 2), start.vectors)
        )
        values, vectors = svd.right_vectors(
            normalised,
            degrees,
            own.svd_rank,
            rounds,
            settings.seed,
            first,
            settings.lcca.solved_items,
        )
        vectors = vectors[:, : np.count_nonzero(values > cca.NEGLIGIBLE)]
    return Joint(
        degrees,
        vectors,
        cooccurrence(normalised, matrix, own.cooccurring, own.max_users),
        normalised,
    )


@stage("co-occurrence")
def cooccurrence(blocks: Passes, matrix: Matrix, count: int, most_users: int) -> sp.csr_matrix:
    """Items x target items: each row's largest entries of ZᵀZ. The items are dealt to groups."""
    size, sources = len(matrix.likes), matrix.layout.sources
    if not count:
        return sp.csr_matrix((size, size - sources), dtype=np.float32)
    found = blocks.regroup(
        _deal, _products, sources, count, most_users / matrix.all_users
    ).collect()
    rows = selector(np.concatenate([items for items, _ in found]), size).T.tocsr()
    return (rows @ sp.vstack([sums for _, sums in found], "csr")).sorted_indices()


def _deal(
    block: Users, groups: int, sources: int, _: int, share: float
) -> list[tuple[int, int, sp.csr_matrix]]:
    rows = block.matrix[(block.draw >= 1 - share) & (block.matrix[:, sources:].getnnz(axis=1) > 0)]
    return [(at, groups, rows[rows[:, at::groups].getnnz(axis=1) > 0]) for at in range(groups)]


def _products(
    pieces: list[tuple[int, int, sp.csr_matrix]], sources: int, count: int, _: float
) -> tuple[Array, sp.csr_matrix]:
    """In float64, so that the order of the users does not show in float32."""
    (at, groups, _), rows = pieces[0], sp.vstack([piece[2] for piece in pieces], "csr", np.float64)
    items = np.arange(rows.shape[1])[at::groups]
    members = rows[:, at::groups].T.tocsr()
    targets = rows[:, sources:]
    work, parts = np.cumsum((members != 0) @ np.diff(targets.indptr).astype(np.int64)), []
    for part in np.split(
        np.arange(len(items)), np.flatnonzero(np.diff(work // PRODUCTS_AT_A_TIME)) + 1
    ):
        sums = members[part] @ targets
        sums = only_entries(
            with_data(sums, sums.data.astype("f4")),
            sums.indices + sources != items[part][entry_rows(sums.indptr)],
        )
        near = only_entries(sums, is_near_the_top(sums, count)).sorted_indices()
        parts.append(largest_per_row(near, count))
    return items, sp.vstack(parts, "csr")


def is_near_the_top(sums: sp.csr_matrix, count: int) -> Array:
    """Each row's `count` largest and all that tie with them, so that sorting the rest is spared."""
    best, cut = largest_per_row(sums, count), np.full(sums.shape[0], np.inf, "f4")
    np.minimum.at(cut, entry_rows(best.indptr), best.data)
    return np.asarray(sums.data >= cut[entry_rows(sums.indptr)])


def without_rare_items(
    scores: Scores, likes: Passes, matrix: Matrix, settings: CrossDomainSettings, held_out: float
) -> Scores:
    """Scores in which too rare an item lends nothing. It can still be recommended."""
    sampled = settings.hybrid.max_users / matrix.all_users
    in_lcca, in_svd, in_sample = (
        may_lend(counts, settings.min_users)
        for counts in likes.sum(_backers, matrix.layout, held_out, sampled)
    )
    embedding = scores.embedding.copy()
    embedding[np.ix_(~in_lcca, scores.channel == 0)] = 0
    embedding[np.ix_(~in_svd, scores.channel > 0)] = 0
    pairs = scores.cooccurrence
    pairs = only_entries(pairs, in_sample[entry_rows(pairs.indptr)])
    return replace(scores, embedding=embedding, cooccurrence=pairs)


def _backers(block: Users, layout: Layout, held_out: float, sampled: float) -> tuple[Array, ...]:
    """Among the users of LCCA, of the SVD, and of the co-occurrence."""
    likes = visible_likes(block, layout, held_out)
    has_source = layout.per_domain(likes)[:, :-1].any(axis=1)
    groups = (likes[has_source], likes, likes[block.draw >= 1 - sampled])
    return tuple(backers(users, layout) for users in groups)


def _sampled(block: Users, layout: Layout, share: float) -> Users:
    chosen = is_held_out(block, block.matrix, layout, share)
    return Users(block.draw[chosen], block.matrix[chosen])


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


def _one_step(block: Users, values: Array) -> tuple[ByItem]:
    target = block.matrix[:, -len(values) :]
    return (ByItem(target, times(target, values)),)


def _target_step(block: Users, layout: Layout, values: Array) -> tuple[ByItem]:
    likes = layout.split(block.matrix)[1]
    means = likes @ values * reciprocal(likes @ np.ones(len(values)))[:, None]
    return (ByItem(likes, means),)
