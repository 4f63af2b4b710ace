"""Baselines that a user could write in ten lines. They obey the rules that the job obeys."""

from __future__ import annotations

import math

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.settings import DAY
from coldrec_spark.engine.frames import seeded_hash
from coldrec_spark.evaluation.metrics import CUT
from coldrec_spark.features.lists import JoinInputs

TRENDING_DAYS = 7
_RULE_COLUMNS = ("id", "exclude", "match", "group")


def bare(both: JoinInputs) -> JoinInputs:
    """The join's inputs with their rules, and without a method's vectors."""
    sides = (both.queries, both.candidates)
    return JoinInputs(
        *(side.select(*(n for n in _RULE_COLUMNS if n in side.columns)) for side in sides)
    )


def one_list(both: JoinInputs, scores: DataFrame) -> JoinInputs:
    """Every query gets the candidates in the order of `scores`, which is an id and a number."""
    candidates = both.candidates.join(scores.toDF("id", "prior"), "id", "left")
    return JoinInputs(
        both.queries,
        candidates.withColumn("prior", F.coalesce(F.col("prior").cast("double"), F.lit(-1e9))),
    )


def users_of(log: DataFrame, today: int | None = None) -> DataFrame:
    """`item_id, users`: of all time, or of the TRENDING_DAYS up to `today`."""
    if today is not None:
        log = log.where(F.unix_seconds("time") >= (today + 1 - TRENDING_DAYS) * DAY)
    return log.groupBy("item_id").agg(F.count_distinct("user_id").alias("users"))


def average_of(lists: DataFrame) -> DataFrame:
    """The items that a method puts on top most often."""
    weight = F.when(F.col("rank") <= CUT, 1.0).otherwise(0.001) / F.log2(F.col("rank") + 1)
    return lists.groupBy("item_id").agg(F.sum(weight))


def counted(both: JoinInputs, counts: DataFrame, users: DataFrame) -> JoinInputs:
    """`counts` is a query's id, candidates' ids and their counts. The more popular wins a tie."""
    keys = F.transform("ids", lambda one: F.xxhash64(one))
    rows = counts.toDF("id", "ids", "values").select("id", keys.alias("indices"), "values")
    popular = one_list(both, users).candidates
    known = F.greatest("prior", F.lit(0.0))
    candidates = {
        "indices": F.array(F.xxhash64("id")),
        "values": _floats(F.lit(1)),
        "dense": _floats(known / (known + 100)),
    }
    queries = both.queries.join(rows, "id", "left").withColumn("dense", _floats(F.lit(0.01)))
    return JoinInputs(queries, popular.withColumns(candidates))


def shuffled(both: JoinInputs, seed: int) -> JoinInputs:
    """Random points on a circle: the nearest to each query are a random list of its own."""

    def on_circle(side: DataFrame, role: int) -> DataFrame:
        angle = 2 * math.pi * seeded_hash(seed + role, "id")
        return side.withColumn("dense", _floats(F.cos(angle), F.sin(angle), F.lit(2.0)))

    return JoinInputs(on_circle(both.queries, 1), on_circle(both.candidates, 2))


def _floats(*values: Column) -> Column:
    return F.array(*values).cast("array<float>")
