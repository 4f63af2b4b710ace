"""Learn the blend of the scores from held-out shared users."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from coldrec_spark.core.kernels.blend import Channel, Trial, dense_vectors, sparse_vectors
from coldrec_spark.core.kernels.topk import Kernel
from coldrec_spark.core.kernels.users import Layout, Users
from coldrec_spark.core.kernels.vectors import Array, flatten, keep_entries, sparse_columns
from coldrec_spark.cross_domain.matrix import Matrix
from coldrec_spark.cross_domain.scores import CHANNELS, Scores, is_held_out
from coldrec_spark.engine.frames import Columns

HELD_OUT_SHARE = 0.25
MAX_HELD_OUT = 2000
MIN_SHARED_USERS = 240
SAFE_WEIGHTS = np.array([1.0, 1.0, 0.0, 0.4])
# The rows of a blend: whose likes, of which user, a weight applies to.
USES = ("cold", "warm_source", "warm_target")


def held_out_share(shared_users: int) -> float:
    """The share of the shared users to learn from, or 0 where they are too few."""
    if shared_users < MIN_SHARED_USERS:
        return 0.0
    return min(HELD_OUT_SHARE, MAX_HELD_OUT / shared_users)


def collect_sample(matrix: Matrix, held_out: float) -> sp.csr_matrix:
    """The likes of the held-out users; without any, of some shared users, for the scales.

    Bound: about MAX_HELD_OUT users.
    """
    share = held_out or MIN_SHARED_USERS / matrix.shared_users
    schema = "user_id string, indices array<long>, values array<float>"
    rows = matrix.blocks.emit(_sampled, schema, matrix.layout, share).toArrow().sort_by("user_id")
    offsets, columns = flatten(rows["indices"])
    shape = (rows.num_rows, matrix.layout.offsets[-1])
    return sp.csr_matrix((np.array(flatten(rows["values"])[1]), np.array(columns), offsets), shape)


def learn_blend(
    scores: Scores, likes: sp.csr_matrix, layout: Layout, learns: bool, kernel: Kernel, seed: int
) -> tuple[Array, bool]:
    """USES x CHANNELS, and whether they were learned. As warm users, the sample keeps half."""
    width, is_target = likes.shape[1], likes.indices >= layout.sources
    is_given = is_target & (np.random.default_rng(seed).random(likes.nnz) < 0.5)

    def only(entries: Array) -> sp.csr_matrix:
        return keep_entries(likes, entries, likes.indices, width)

    def truth(entries: Array) -> sp.csr_matrix:
        return layout.split(only(entries & learns))[1]

    from_source = _channels(scores, layout.unit(only(~is_target)))
    nothing = layout.split(only(np.zeros(likes.nnz, bool)))[1]
    cold = Trial(from_source, truth(is_target), nothing, kernel)
    from_target = _channels(scores, layout.unit(only(is_given)))
    given = layout.split(only(is_given))[1]
    warm = Trial(from_source + from_target, truth(is_target & ~is_given), given, kernel)
    cold_weights = cold.learn(SAFE_WEIGHTS)
    warm_weights = warm.learn(np.append(cold_weights, SAFE_WEIGHTS))
    weights = np.append(cold_weights * cold.scales, warm_weights * warm.scales)
    return weights.reshape(len(USES), len(CHANNELS)), cold.can_learn


def _channels(scores: Scores, likes: sp.csr_matrix) -> list[Channel]:
    users = likes @ scores.embedding
    dense = [
        (
            dense_vectors(users[:, scores.channel == at]),
            dense_vectors(scores.loadings[:, scores.channel == at]),
        )
        for at in range(len(CHANNELS) - 1)
    ]
    return [*dense, (sparse_vectors(likes), sparse_vectors(scores.cooccurrence.T.tocsr()))]


def _sampled(block: Users, layout: Layout, share: float) -> Columns:
    likes = layout.likes(block.matrix)
    chosen = is_held_out(block, likes, layout, share)
    columns = sparse_columns(np.arange(likes.shape[1]), likes[chosen])
    return {"user_id": block.ids.filter(chosen), **columns}
