"""The cross-domain job's methods, with one line for a step. They need passes, and no Spark."""

from __future__ import annotations

from typing import Any

import numpy as np

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.kernels.cca import CCA
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.learning.cross_domain.matrix import Matrix
from coldrec_spark.learning.cross_domain.scores import (
    fit_joint,
    fit_lcca,
    fitted_scores,
    held_out_likes,
    shrunk_scores,
    without_rare_items,
)
from coldrec_spark.learning.cross_domain.weights import (
    MIN_SHARED_USERS,
    held_out_share,
    learn_weights,
)
from coldrec_spark.model.cross_domain.items import Scores
from coldrec_spark.model.cross_domain.model import CHANNELS, USES
from coldrec_spark.progress import stage
from coldrec_spark.settings.cross_domain import CrossDomainSettings

# With fewer of the shared users held out, fitting again with them would change too little.
REFIT_ABOVE = 0.05


def lcca(
    likes: Passes, matrix: Matrix, settings: CrossDomainSettings
) -> tuple[CCA, Scores, Array, bool]:
    found = fit_lcca(likes, matrix, settings)
    return (
        found,
        without_rare_items(fitted_scores(likes, matrix, found), likes, matrix, settings, 0.0),
        np.tile(np.eye(len(CHANNELS))[0], (len(USES), 1)),
        False,
    )


def hybrid(
    likes: Passes, matrix: Matrix, settings: CrossDomainSettings
) -> tuple[CCA, Scores, Array, bool]:
    """Without held-out users, some shared ones still set the scores' scales. Bound: about 2,000."""
    held_out = held_out_share(matrix.shared_users) if settings.hybrid.learn else 0.0
    found = fit_lcca(likes, matrix, settings, held_out)
    joint = fit_joint(likes, matrix, settings, held_out)
    scores = joint.added_to(shrunk_scores(found))
    scores = without_rare_items(scores, likes, matrix, settings, held_out)
    with stage("weights"):
        sample = held_out_likes(likes, matrix, held_out or MIN_SHARED_USERS / matrix.shared_users)
        weights, learned = learn_weights(scores, sample, matrix.layout, held_out > 0, settings.seed)
    if held_out > REFIT_ABOVE:
        found = fit_lcca(likes, matrix, settings, start=found)
        scores = fit_joint(likes, matrix, settings, start=joint).added_to(shrunk_scores(found))
        scores = without_rare_items(scores, likes, matrix, settings, 0.0)
    return found, scores, weights, learned


METHODS = {"lcca": lcca, "hybrid": hybrid}


def solve(histories: Passes, matrix: Matrix, settings: CrossDomainSettings) -> dict[str, Any]:
    """The fields of the model that the method gives."""
    found, scores, weights, learned = METHODS[settings.method](
        matrix.likes_in(histories), matrix, settings
    )
    history = [correlations.tolist() for correlations in found.history]
    return {
        "scores": scores,
        "weights": weights,
        "learned": learned,
        "history": history,
        "converged": found.converged,
    }
