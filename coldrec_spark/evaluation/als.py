"""The cross-domain baselines. SD-SVD and CD-SVD are Spark's ALS, on top of biases."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import from_columns, keep, totals
from coldrec_spark.kernels.arrays import Array, lookup, matrix_of, single, taken
from coldrec_spark.model.events.histories import APART
from coldrec_spark.pipeline.events import Events
from coldrec_spark.pipeline.job import Counted
from coldrec_spark.progress import stage

DAMPING = 5
RANK = 32
ITERATIONS = 8
# Each is tried on validation users. Large enough a ridge leaves the biases alone.
RIDGES = (0.03, 0.1, 0.2, 0.4)
CONFIDENCES = (5.0, 40.0)
Ids: TypeAlias = pa.Array | pa.ChunkedArray


def _cells(counted: Counted, is_joined: bool) -> DataFrame:
    """The cells of the target, which is the domain '', or those of all domains."""
    cells = (
        _events(counted)
        .cells()
        .withColumn("domain", F.regexp_extract("item_id", f"^{APART}\\d+", 0))
    )
    return cells if is_joined else cells.where("domain = ''")


def _by_id(rows: DataFrame, ids: Ids) -> Array:
    """From `id, list`: a row for each of the ids, and zeros for an unknown one."""
    wanted = from_columns(rows.sparkSession, {"id": ids.unique()}, "id string")
    found = rows.toDF("id", "list").join(F.broadcast(wanted), "id", "left_semi").toArrow()
    return matrix_of(taken(found[1], lookup(ids, single(found[0]))), np.float64)


@stage("ALS")
def of_likes(
    counted: Counted, is_joined: bool, confidence: float, users: Ids, items: Ids
) -> tuple[Array, Array]:
    """The factors of implicit ALS."""
    als = ALS(implicitPrefs=True, alpha=confidence, regParam=0.1)
    tastes, features = _factors(
        counted,
        keep(_cells(counted, is_joined).where("strength > 0").withColumn("value", F.lit(1.0))),
        als,
    )
    return _by_id(tastes, users), _by_id(features, items)


@stage("ALS")
def predictions(counted: Counted, method: str, ridge: float, pairs: pd.DataFrame) -> Array:
    """The mean, plus an item's bias, plus a user's bias and factors.

    Joined domains share a user's bias.
    """
    rows = _cells(counted, method == "cd_svd").where("rating IS NOT NULL")
    scale = totals(
        rows.where("domain = ''"), mean=F.mean("rating"), low=F.min("rating"), high=F.max("rating")
    )
    if method == "mean":
        return np.full(len(pairs), scale["mean"])
    rows = rows.withColumns(
        {
            "off": F.col("rating") - F.mean("rating").over(Window.partitionBy("domain")),
            "of_user": F.lit(0.0),
        }
    )
    for own, other in (
        [("item", "user"), ("user", "item")] * 2 if method != "item_means" else [("item", "user")]
    ):
        window = Window.partitionBy(f"{own}_id")
        rows = rows.withColumn(
            f"of_{own}",
            F.sum(F.col("off") - F.col(f"of_{other}")).over(window)
            / (F.count("*").over(window) + DAMPING),
        )
    rows = keep(rows.withColumn("value", F.expr("off - of_user - of_item")))
    ids = {
        "user": pa.array(pairs["query_id"], pa.string()),
        "item": pa.array(pairs["item_id"], pa.string()),
    }
    found = scale["mean"] + sum(
        _by_id(rows.groupBy(f"{n}_id").agg(F.array(F.max(f"of_{n}"))), ids[n]).sum(axis=1)
        for n in ids
    )
    if method != "item_means":
        tastes, features = map(_by_id, _factors(counted, rows, ALS(regParam=ridge)), ids.values())
        found += (tastes * features).sum(axis=1) if tastes.size and features.size else 0
    return np.asarray(np.clip(found, scale["low"], scale["high"]))


def _factors(counted: Counted, rows: DataFrame, als: ALS) -> tuple[DataFrame, DataFrame]:
    """Fit the factors of the users and of the items to `value`."""
    users, items = (
        keep(
            rows.select(f"{n}_id")
            .distinct()
            .withColumn(n, F.row_number().over(Window.orderBy(f"{n}_id")))
        )
        for n in ("user", "item")
    )
    als.setRank(RANK).setMaxIter(ITERATIONS).setRatingCol("value").setNumBlocks(
        _events(counted).blocks.count
    ).setSeed(counted.job.settings.seed)
    model = als.fit(rows.join(users, "user_id").join(items, "item_id"))
    return users.join(model.userFactors.toDF("user", "list"), "user").drop("user"), items.join(
        model.itemFactors.toDF("item", "list"), "item"
    ).drop("item")


def _events(counted: Counted) -> Events:
    assert counted.events
    return counted.events
