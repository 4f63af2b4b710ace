"""The cross-domain protocols: which target rows are hidden, and from whom."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.cross_domain.data import CrossDomainData
from coldrec_spark.engine.frames import keep, seeded_hash
from coldrec_spark.engine.stages import stage
from coldrec_spark.evaluation.settings import EvaluationSettings
from coldrec_spark.features.likes import latest_rows

KEPT_SHARE = 0.2
VALIDATION_SHARE = 0.15
PROFILE_SIZES = {0: "0", 2: "1-2", 5: "3-5", 10: "6-10", 20: "11-20"}
LARGER_PROFILES = "21+"
PAIR = ["user_id", "item_id"]


@dataclass(frozen=True, eq=False)
class Fold:
    data: CrossDomainData
    """Without the truth. Its `users` are the truth's."""
    truth: DataFrame
    """`user_id, item_id`, and `rating` if the target has ratings."""
    segments: DataFrame
    """`unit, segment`: the size of each test user's target profile."""


@stage("hold-out")
def against_truth(data: CrossDomainData, target: str, truth: DataFrame) -> Fold | None:
    truth = keep(latest_rows(truth).select(*PAIR, *{"rating"} & set(truth.columns)))
    if truth.isEmpty():
        return None
    rest = keep(data.domains[target].join(truth, PAIR, "left_anti"))
    users = truth.select("user_id").distinct()
    sizes = (
        users.join(rest, "user_id", "left")
        .groupBy("user_id")
        .agg(F.count_distinct("item_id").alias("size"))
    )
    segment = F.lit(LARGER_PROFILES)
    for size, name in reversed(PROFILE_SIZES.items()):
        segment = F.when(F.col("size") <= size, name).otherwise(segment)
    if data.users is not None:
        users = users.join(data.users, "user_id", "left")
    data = replace(data, domains={**data.domains, target: rest}, users=keep(users), predict=None)
    return Fold(
        data,
        truth,
        keep(sizes.select(F.col("user_id").alias("unit"), segment.alias("segment"))),
    )


def replayed(data: CrossDomainData, target: str, later: DataFrame) -> Fold | None:
    """`data` is an earlier day's. The truth is what its users then took up for the first time."""
    truth = _of_source_users(later, data, target).join(data.domains[target], PAIR, "left_anti")
    return against_truth(data, target, truth)


def test_fold(
    data: CrossDomainData, target: str, settings: EvaluationSettings, number: int, seed: int
) -> Fold | None:
    is_test = F.floor(seeded_hash(seed, F.lit("fold"), "user_id") * settings.folds) == number
    return _hide(data, target, is_test & ~_is_for_tuning(seed), settings, seed)


def validation_fold(
    data: CrossDomainData, target: str, settings: EvaluationSettings, seed: int
) -> Fold | None:
    """The users to tune on, who are tested in no fold."""
    return _hide(data, target, _is_for_tuning(seed), settings, seed)


def _is_for_tuning(seed: int) -> Column:
    return seeded_hash(seed, F.lit("validation"), "user_id") < VALIDATION_SHARE


def _of_source_users(rows: DataFrame, data: CrossDomainData, target: str) -> DataFrame:
    sources = [frame.select("user_id") for name, frame in data.domains.items() if name != target]
    return rows.join(reduce(lambda a, b: a.union(b), sources), "user_id", "left_semi")


def _hide(
    data: CrossDomainData,
    target: str,
    is_chosen: Column,
    settings: EvaluationSettings,
    seed: int,
) -> Fold | None:
    rows = _of_source_users(data.domains[target].where(is_chosen), data, target)
    if settings.protocol == "paper":
        user = Window.partitionBy("user_id")
        rows = rows.withColumn("_at", F.dense_rank().over(user.orderBy(seeded_hash(seed, *PAIR))))
        rows = rows.withColumn("_kept", F.round(F.max("_at").over(user) * KEPT_SHARE))
        rows = rows.where(F.col("_at") > F.col("_kept"))
    return against_truth(data, target, rows)
