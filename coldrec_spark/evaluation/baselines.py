"""The cross-domain baselines. SD-SVD and CD-SVD are Spark's ALS, on top of biases."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce

from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import keep, totals
from coldrec_spark.engine.session import parallelism
from coldrec_spark.engine.stages import stage
from coldrec_spark.features.likes import latest_rows
from coldrec_spark.features.lists import JoinInputs

DAMPING = 5
RANK = 32
ITERATIONS = 8
# Each is tried on validation users. Large enough a ridge leaves the biases alone.
RIDGES = (0.03, 0.1, 0.2, 0.4)
CONFIDENCES = (5.0, 40.0)


@stage("baseline rows")
def stacked(domains: Mapping[str, DataFrame], target: str, joined: bool) -> DataFrame:
    """`user_id, domain, item_id, rating` (null for events) of the target, or of all domains."""
    frames = [
        latest_rows(frame).select(
            "user_id",
            F.lit(name).alias("domain"),
            "item_id",
            (F.col("rating") if "rating" in frame.columns else F.lit(None))
            .cast("double")
            .alias("rating"),
        )
        for name, frame in domains.items()
        if joined or name == target
    ]
    rows = reduce(lambda a, b: a.unionByName(b), frames).groupBy("user_id", "domain", "item_id")
    return keep(rows.agg(F.mean("rating").alias("rating")))


def liked(rows: DataFrame, like_from: Mapping[str, float]) -> DataFrame:
    """The events, and the ratings that reach their domain's threshold, which is the job's."""
    lowest = F.create_map(*(F.lit(part) for pair in like_from.items() for part in pair))
    return rows.where(F.coalesce(F.col("rating") >= lowest[F.col("domain")], F.lit(True)))


def predict_means(ratings: DataFrame, pairs: DataFrame, by_item: bool) -> DataFrame:
    """The target's mean, or each item's mean shrunk towards it."""
    mean = totals(ratings, mean=F.mean("rating"))["mean"]
    items = ratings.groupBy("item_id").agg(
        (F.sum(F.col("rating") - mean) / (F.count("*") + DAMPING)).alias("bias")
    )
    bias = F.coalesce("bias", F.lit(0.0)) if by_item else F.lit(0.0)
    return pairs.join(items, "item_id", "left").select(
        "user_id", "item_id", (mean + bias).alias("prediction")
    )


class BiasedALS:
    """Domain mean + item bias + user bias + factors. Joined domains share a user's bias."""

    def __init__(self, ratings: DataFrame, target: str) -> None:
        ratings = ratings.where(F.col("rating").isNotNull())
        by_domain, by_user = Window.partitionBy("domain"), Window.partitionBy("user_id")
        by_item = Window.partitionBy("domain", "item_id")
        rows = ratings.withColumns(
            {"mean": F.mean("rating").over(by_domain), "of_user": F.lit(0.0)}
        )
        deviation = F.col("rating") - F.col("mean")
        for _ in range(2):
            for name, other, window in (
                ("of_item", "of_user", by_item),
                ("of_user", "of_item", by_user),
            ):
                rows = rows.withColumn(
                    name,
                    F.sum(deviation - F.col(other)).over(window)
                    / (F.count("*").over(window) + DAMPING),
                )
        self._rows = keep(rows.withColumn("value", deviation - F.col("of_user") - F.col("of_item")))
        self._target = target

    def predict(self, pairs: DataFrame, ridge: float, seed: int) -> DataFrame:
        users, items = factors(self._rows, self._target, ALS(regParam=ridge, seed=seed))
        own = self._rows.where(F.col("domain") == self._target)
        scale = totals(own, mean=F.mean("rating"), low=F.min("rating"), high=F.max("rating"))
        users = users.join(
            self._rows.groupBy("user_id").agg(F.max("of_user").alias("of_user")), "user_id", "inner"
        )
        items = items.join(
            own.groupBy("item_id").agg(F.max("of_item").alias("of_item")), "item_id", "inner"
        )
        rows = pairs.join(users, "user_id", "left").join(items, "item_id", "left")
        taste = F.aggregate(
            F.zip_with("user_factors", "item_factors", lambda a, b: a * b),
            F.lit(0.0),
            lambda a, b: a + b,
        )
        parts = (
            F.coalesce(part, F.lit(0.0)) for part in (F.col("of_user"), F.col("of_item"), taste)
        )
        predicted = F.least(
            F.greatest(sum(parts, F.lit(scale["mean"])), F.lit(scale["low"])), F.lit(scale["high"])
        )
        return rows.select("user_id", "item_id", predicted.alias("prediction"))


def list_vectors(
    ratings: DataFrame, likes: DataFrame, target: str, confidence: float | None, seed: int
) -> JoinInputs:
    """Implicit ALS on the likes, or with no `confidence`, popularity alone."""
    likes = likes.withColumn("value", F.lit(1.0))
    own = F.col("domain") == target
    users = ratings.groupBy("user_id").agg(
        F.collect_list(F.when(own, F.col("item_id"))).alias("exclude")
    )
    popularity = likes.where(own).groupBy("item_id").agg(F.count("*").cast("double").alias("prior"))
    items = ratings.where(own).select("item_id").distinct().join(popularity, "item_id", "left")
    if confidence is None:
        return JoinInputs(users.toDF("id", "exclude"), items.toDF("id", "prior"))
    tastes, features = factors(
        likes, target, ALS(implicitPrefs=True, alpha=confidence, regParam=0.1, seed=seed)
    )
    return JoinInputs(
        users.join(tastes, "user_id", "left").toDF("id", "exclude", "dense"),
        items.join(features, "item_id", "left").toDF("id", "prior", "dense"),
    )


def factors(rows: DataFrame, target: str, als: ALS) -> tuple[DataFrame, DataFrame]:
    """`user_id, user_factors`, and the target's `item_id, item_factors`, fitted to `value`."""

    def numbered(name: str, *keys: str) -> DataFrame:
        return keep(
            rows.select(*keys)
            .distinct()
            .withColumn(name, F.row_number().over(Window.orderBy(*keys)))
        )

    users, items = numbered("user", "user_id"), numbered("item", "domain", "item_id")
    blocks = parallelism(rows.sparkSession)
    als.setRank(RANK).setMaxIter(ITERATIONS).setRatingCol("value").setNumBlocks(blocks)
    model = als.fit(
        rows.join(users, "user_id", "inner").join(items, ["domain", "item_id"], "inner")
    )
    items = items.where(F.col("domain") == target)
    return (
        users.join(model.userFactors.toDF("user", "user_factors"), "user", "inner").drop("user"),
        items.join(model.itemFactors.toDF("item", "item_factors"), "item", "inner").drop(
            "item", "domain"
        ),
    )
