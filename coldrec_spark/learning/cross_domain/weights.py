"""Learn the weights of the scores from held-out shared users."""

from __future__ import annotations

from functools import partial

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.kernels.sparse import only_entries
from coldrec_spark.kernels.users import Layout
from coldrec_spark.kernels.vectors import dense_vectors, sparse_vectors
from coldrec_spark.kernels.weights import Blend, Channel
from coldrec_spark.model.cross_domain.items import Scores
from coldrec_spark.model.cross_domain.model import CHANNELS, USES

HELD_OUT_SHARE = 0.25
MAX_HELD_OUT = 2000
MIN_SHARED_USERS = 240
SAFE_WEIGHTS = np.array([1.0, 1.0, 0.0, 0.4])


def held_out_share(shared_users: int) -> float:
    """The share of the shared users to learn from, or 0 where they are too few."""
    if shared_users < MIN_SHARED_USERS:
        return 0.0
    return min(HELD_OUT_SHARE, MAX_HELD_OUT / shared_users)


def learn_weights(
    scores: Scores, likes: sp.csr_matrix, layout: Layout, learns: bool, seed: int
) -> tuple[Array, bool]:
    """USES x CHANNELS, and whether they were learned. As warm users, the sample keeps half."""
    is_target = likes.indices >= layout.sources
    is_given = is_target & (np.random.default_rng(seed).random(likes.nnz) < 0.5)

    only = partial(only_entries, likes)

    def truth(entries: Array) -> sp.csr_matrix:
        return layout.split(only(entries & learns))[1]

    from_source = _channels(scores, layout.unit(only(~is_target)))
    nothing = layout.split(only(np.zeros(likes.nnz, bool)))[1]
    cold = Blend(from_source, truth(is_target), nothing)
    from_target = _channels(scores, layout.unit(only(is_given)))
    given = layout.split(only(is_given))[1]
    warm = Blend(from_source + from_target, truth(is_target & ~is_given), given)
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
