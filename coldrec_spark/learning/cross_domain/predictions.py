"""Fit the rating model over the row blocks."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels import cca, ratings
from coldrec_spark.kernels.arrays import Array
from coldrec_spark.kernels.biases import fit_biases
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.kernels.ratings import RatingModel
from coldrec_spark.kernels.users import Layout, Users
from coldrec_spark.learning.cross_domain.lending import backers, may_lend
from coldrec_spark.learning.cross_domain.matrix import Matrix
from coldrec_spark.progress import stage
from coldrec_spark.settings.cross_domain import CrossDomainSettings

HELD_OUT_SHARE = 0.15
MAX_HELD_OUT = 5000
# The weakest components converge last, and calibration gives them no weight.
TOLERANCE = 0.02


@stage("rating model")
def fit_ratings(
    histories: Passes, matrix: Matrix, limits: Array, settings: CrossDomainSettings
) -> RatingModel:
    """`limits` are the ends of the target's scale."""
    blocks, layout, lcca = matrix.ratings_in(histories), matrix.layout, settings.lcca
    counts, sums = blocks.sum(_sums)
    biases = fit_biases(blocks, layout, counts, sums)
    biases = replace(biases, items=np.where(counts >= settings.min_users, biases.items, 0))
    typical = np.add.reduceat(counts, [0, layout.sources]) / [
        matrix.users[:-1].max(),
        matrix.users[-1],
    ]
    model = RatingModel(
        biases, typical, limits, np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(0), 0.0
    )
    held_out = min(HELD_OUT_SHARE, MAX_HELD_OUT / matrix.shared_users)
    pairs = blocks.map(ratings.residual_pair, model, layout, held_out)
    found = cca.solve(
        pairs,
        lcca.components,
        lcca.ridge,
        TOLERANCE,
        lcca.max_passes,
        settings.seed,
        None,
        lcca.solved_items,
    )
    deviation = np.sqrt(
        np.maximum(np.diag(found.grams[0]), 1e-12) / (matrix.shared_users * (1 - held_out))
    )
    lends = may_lend(pairs.sum(_backers, layout)[0], settings.min_users)[:, None]
    model = replace(
        model, projection=np.where(lends[: layout.sources], found.source / deviation, 0)
    )
    # An item's factors lend in both directions: to its own predictions, and from its ratings.
    factors = ratings.fit_factors(pairs, model, settings.ratings.item_ridge)
    model = replace(model, factors=np.where(lends[layout.sources :], factors, 0))
    return ratings.calibrate(blocks, model, layout, held_out)


def _sums(block: Users) -> tuple[Array, Array]:
    columns, width = block.matrix.indices, block.matrix.shape[1]
    return np.bincount(columns, minlength=width), np.bincount(columns, block.matrix.data, width)


def _backers(pair: cca.Pair, layout: Layout) -> tuple[Array]:
    return (backers(sp.hstack(pair, "csr"), layout),)
