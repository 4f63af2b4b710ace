"""The cross-domain baselines. SD-SVD and CD-SVD are Spark's ALS, on top of biases."""

from __future__ import annotations

from collections.abc import Mapping

from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import keep, seeded_hash, together, totals
from coldrec_spark.engine.session import parallelism
from coldrec_spark.engine.stages import stage
from coldrec_spark.engine.topk import first_rows
from coldrec_spark.features.likes import latest_rows
from coldrec_spark.features.lists import JoinInputs

DAMPING = 5
COUNTED = 100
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
    rows = together(*frames).groupBy("user_id", "domain", "item_id")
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


def factorised(
    both: JoinInputs, likes: DataFrame, target: str, confidence: float, seed: int
) -> JoinInputs:
    """Implicit ALS on the likes."""
    als = ALS(implicitPrefs=True, alpha=confidence, regParam=0.1, seed=seed)
    tastes, features = factors(likes.withColumn("value", F.lit(1.0)), target, als)
    return JoinInputs(
        both.queries.join(tastes.toDF("id", "dense"), "id", "left"),
        both.candidates.join(features.toDF("id", "dense"), "id", "left"),
    )


def co_used(both: JoinInputs, likes: DataFrame, target: str, seed: int) -> JoinInputs:
    """An item scores the users that it shares with each of a user's likes. Rows are cut short."""
    likes = likes.withColumn("key", F.xxhash64("domain", "item_id"))
    likes = keep(first_rows(likes, "user_id", [seeded_hash(seed, "user_id", "key")], COUNTED))
    targets = likes.where(F.col("domain") == target).select("user_id", F.col("item_id").alias("id"))
    pairs = (
        likes.select("user_id", "key")
        .join(targets, "user_id", "inner")
        .groupBy("id", "key")
        .count()
    )
    pairs = first_rows(pairs, "key", [F.desc("count"), F.col("id")], COUNTED)

    def vectors(rows: DataFrame) -> DataFrame:
        entries = F.collect_list(F.struct("key", F.col("count").cast("float").alias("count")))
        found = rows.groupBy("id").agg(entries.alias("all")).select("id", "all.key", "all.count")
        return found.toDF("id", "indices", "values")

    users = likes.select(F.col("user_id").alias("id"), "key", F.lit(1).alias("count"))
    return JoinInputs(
        both.queries.join(vectors(users), "id", "left"),
        both.candidates.join(vectors(pairs), "id", "left"),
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
