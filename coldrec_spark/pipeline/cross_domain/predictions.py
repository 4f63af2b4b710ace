"""The ratings that a model predicts for given pairs."""

from __future__ import annotations

from typing import cast

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.broadcast import Broadcast
from coldrec_spark.engine.frames import Columns, counts, keep, map_batches
from coldrec_spark.errors import InputError
from coldrec_spark.kernels.arrays import entry_rows, flatten
from coldrec_spark.model.cross_domain.model import CrossDomainModel
from coldrec_spark.model.events.histories import QUERY_ROWS
from coldrec_spark.model.method import Model
from coldrec_spark.pipeline.events import Events
from coldrec_spark.progress import count, stage

_PREDICTED = "user_id string, item_id string, prediction double, new_user boolean, new_item boolean"


@stage("predictions")
def predictions(events: Events, sent: Broadcast[Model], pairs: DataFrame) -> DataFrame:
    """`user_id, item_id, prediction`: one row for each distinct pair, unknown ids too."""
    if cast(CrossDomainModel, sent.value).ratings is None:
        raise InputError("The model cannot predict ratings: fit it with ratings.fit: true.")

    def predict(batch: pa.Table) -> Columns:
        model, (offsets, items) = cast(CrossDomainModel, sent.value), flatten(batch["asked"])
        users = entry_rows(offsets)
        return {
            "user_id": batch["id"].take(users),
            "item_id": items,
            "prediction": model.predict(batch, users, items),
            "new_user": np.diff(flatten(batch["items"])[0])[users] == 0,
            "new_item": ~model.knows(items),
        }

    asked = pairs.groupBy(F.col("user_id").alias("id")).agg(F.collect_set("item_id").alias("asked"))
    known = events.blocks.emit(lambda block: block.query_rows(0, 1), QUERY_ROWS)
    rows = asked.join(known.select("id", "items", "ratings"), "id", "left")
    found = keep(map_batches(rows.coalesce(events.blocks.count), predict, _PREDICTED), eager=False)
    unknown = {
        f"predictions_for_unknown_{what}s": F.count_if(f"new_{what}") for what in ("user", "item")
    }
    count(counts(found, **unknown))
    return found.drop("new_user", "new_item")
