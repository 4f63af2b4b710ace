"""The cross-domain job's methods, with one line for a step. Both list in the same way."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coldrec_spark.core.cross_domain import learning
from coldrec_spark.core.cross_domain.model import CHANNELS, USES, Scores
from coldrec_spark.core.cross_domain.settings import CrossDomainSettings
from coldrec_spark.core.kernels.cca import CCA
from coldrec_spark.core.kernels.vectors import Array
from coldrec_spark.cross_domain.matrix import Matrix
from coldrec_spark.cross_domain.scores import (
    fit_joint,
    fit_lcca,
    fitted_scores,
    held_out_likes,
    shrunk_scores,
)
from coldrec_spark.engine.stages import Noted, stage

# With fewer of the shared users held out, fitting again with them would change too little.
REFIT_ABOVE = 0.05


@dataclass(frozen=True)
class Learned(Noted):
    weights: Array
    """USES x CHANNELS."""
    from_data: bool = False


def lcca(matrix: Matrix, settings: CrossDomainSettings) -> tuple[CCA, Scores, Learned]:
    found = fit_lcca(matrix, settings.lcca, settings.seed).cca
    return (
        found,
        fitted_scores(matrix, found),
        Learned(np.tile(np.eye(len(CHANNELS))[0], (len(USES), 1))),
    )


def hybrid(matrix: Matrix, settings: CrossDomainSettings) -> tuple[CCA, Scores, Learned]:
    held_out = learning.held_out_share(matrix.shared_users) if settings.hybrid.learn else 0.0
    found = fit_lcca(matrix, settings.lcca, settings.seed, held_out).cca
    joint = fit_joint(matrix, settings.hybrid, settings.lcca.solved_items, settings.seed, held_out)
    scores = joint.added_to(shrunk_scores(found))
    learned = fit_weights(matrix, scores, held_out, settings)
    if held_out > REFIT_ABOVE:
        found = fit_lcca(matrix, settings.lcca, settings.seed, start=found).cca
        joint = fit_joint(
            matrix, settings.hybrid, settings.lcca.solved_items, settings.seed, start=joint
        )
        scores = joint.added_to(shrunk_scores(found))
    return found, scores, learned


METHODS = {"lcca": lcca, "hybrid": hybrid}


@stage("weights")
def fit_weights(
    matrix: Matrix, scores: Scores, held_out: float, settings: CrossDomainSettings
) -> Learned:
    """Without held-out users, some shared ones set the scales. Bound: about 2,000 users."""
    likes = held_out_likes(matrix, held_out or learning.MIN_SHARED_USERS / matrix.shared_users)
    kernel, seed = settings.engine.kernel, settings.seed
    weights, learned = learning.learn_weights(
        scores, likes, matrix.layout, held_out > 0, kernel, seed
    )
    warning = (
        "There are too few shared users to learn weights from: using safe weights. "
        f"Learning needs {learning.MIN_SHARED_USERS} or more."
    )
    return Learned(weights, learned, warnings=[warning] * (settings.hybrid.learn and not learned))
