"""Fit the rating model over the row blocks, and predict the pairs that are asked for."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.cross_domain.settings import LccaSettings
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.kernels import cca, ratings
from coldrec_spark.core.kernels.biases import fit_biases
from coldrec_spark.core.kernels.ratings import RatingModel
from coldrec_spark.core.kernels.users import Users
from coldrec_spark.core.kernels.vectors import (
    entry_rows,
    flatten,
    lookup,
    sparse_columns,
    sparse_rows,
)
from coldrec_spark.cross_domain.matrix import Matrix
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.engine.frames import Columns, counts, keep, map_batches
from coldrec_spark.engine.stages import Rows, stage

HELD_OUT_SHARE = 0.15
MAX_HELD_OUT = 5000
# The weakest components converge last, and calibration gives them no weight.
TOLERANCE = 0.02


@stage("rating model")
def fit_ratings(
    matrix: Matrix, settings: LccaSettings, item_ridge: float, seed: int
) -> RatingModel:
    layout, per_item = matrix.layout, matrix.per_item
    if not layout.is_rated[-1]:
        raise InputError(
            f"Ratings cannot be predicted: '{matrix.items.names[-1]}' has no rating column."
        )
    biases = fit_biases(matrix.blocks, layout, per_item["count"], per_item["total"])
    source, target = slice(layout.sources), slice(layout.sources, None)
    counts = np.array([per_item["count"][side].sum() for side in (source, target)])
    typical = counts / [matrix.users[:-1].max(), matrix.users[-1]]
    limits = np.array([per_item["lowest"][target].min(), per_item["highest"][target].max()])
    unfitted = np.zeros((0, 0))
    model = RatingModel(biases, typical, limits, unfitted, unfitted, np.zeros(0), 0.0)

    held_out = min(HELD_OUT_SHARE, MAX_HELD_OUT / matrix.shared_users)
    pairs = matrix.blocks.map(ratings.residual_pair, model, layout, held_out)
    solving = (settings.components, settings.ridge, TOLERANCE, settings.max_passes)
    found = cca.solve(
        pairs, *solving, seed, matrix.engine.settings.kernel, None, settings.solved_items
    )
    squares = np.diag(found.grams[0])
    deviation = np.sqrt(np.maximum(squares, 1e-12) / (matrix.shared_users * (1 - held_out)))
    model = replace(model, projection=found.source / deviation)
    model = replace(model, factors=ratings.fit_factors(pairs, model, item_ridge))
    return ratings.calibrate(matrix.blocks, model, layout, held_out)


@stage("predictions")
def predict(matrix: Matrix, model: RatingModel, pairs: DataFrame) -> Rows:
    """`user_id, item_id, prediction`: one row for each distinct pair, unknown ids too."""
    asked = pairs.groupBy("user_id").agg(F.collect_set("item_id").alias("asked"))
    rows = matrix.blocks.emit(_rows, "user_id string, indices array<long>, values array<float>")
    sent = broadcast(matrix.engine.spark, (model, matrix.layout, matrix.items.ids[-1]))

    def apply(batch: pa.Table) -> Columns:
        fitted, layout, targets = sent.value
        known = sparse_rows(batch["indices"], batch["values"], int(layout.offsets[-1]))
        offsets, items = flatten(batch["asked"])
        users = entry_rows(offsets)
        places = lookup(items, targets)
        return {
            "user_id": batch["user_id"].take(users),
            "item_id": items,
            "prediction": fitted.predict(fitted.profiles(known, layout)[users], places, layout),
            "new_user": np.diff(known.indptr)[users] == 0,
            "new_item": places < 0,
        }

    schema = "user_id string, item_id string, prediction double, new_user boolean, new_item boolean"
    predicted = keep(map_batches(asked.join(rows, "user_id", "left"), apply, schema), eager=False)
    unknown = {f"predictions_for_unknown_{n}s": F.count_if(f"new_{n}") for n in ("user", "item")}
    return Rows(predicted.drop("new_user", "new_item"), counts=counts(predicted, **unknown))


def _rows(block: Users) -> Columns:
    return {"user_id": block.ids, **sparse_columns(np.arange(block.matrix.shape[1]), block.matrix)}
