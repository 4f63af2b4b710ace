"""Fit the cross-domain model on the row blocks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from coldrec_spark.errors import InputError
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.learning.cross_domain import methods
from coldrec_spark.learning.cross_domain.matrix import Matrix
from coldrec_spark.learning.cross_domain.predictions import fit_ratings
from coldrec_spark.learning.cross_domain.weights import MIN_SHARED_USERS
from coldrec_spark.model.cross_domain.model import CrossDomainModel
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.progress import stage, warn
from coldrec_spark.settings.cross_domain import CrossDomainSettings


@stage("solving")
def fit_lists(
    histories: Passes,
    matrix: Matrix,
    scales: Mapping[str, RatingScale],
    settings: CrossDomainSettings,
) -> CrossDomainModel:
    found = histories.solve(methods.solve, matrix, settings)
    if not found["converged"]:
        warn(
            f"LCCA had not converged after {settings.lcca.max_passes} passes: raise "
            "lcca.max_passes."
        )
    if settings.method == "hybrid" and settings.hybrid.learn and not found["learned"]:
        warn(
            "There are too few shared users to learn weights from: using built-in weights. "
            f"Learning needs {MIN_SHARED_USERS} or more."
        )
    columns = {"items": matrix.items, "layout": matrix.layout, "popularity": matrix.likes}
    return CrossDomainModel(settings=settings, scales=scales, ratings=None, **columns, **found)  # type: ignore[arg-type]


@stage("solving")
def with_ratings(model: CrossDomainModel, histories: Passes, matrix: Matrix) -> CrossDomainModel:
    """A model that also predicts ratings."""
    target = model.settings.target
    if not matrix.layout.is_rated[-1]:
        raise InputError(f"Ratings cannot be predicted: '{target}' has no rating column.")
    scale = model.scales[f"domains.{target}"]
    limits = np.array([scale.lowest, scale.highest])
    return replace(model, ratings=histories.solve(fit_ratings, matrix, limits, model.settings))
