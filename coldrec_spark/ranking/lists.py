"""The form in which lists leave a job."""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.columns import FROM_MODEL, NEWEST, POPULAR

_FALLBACK_REASONS = {NEWEST: "one of the newest", POPULAR: "one of the most popular"}


@dataclass(frozen=True)
class Sides:
    """The two inputs of the top-k join."""

    queries: DataFrame
    candidates: DataFrame


def with_origin(lists: DataFrame, fallback: str, reasons: bool) -> DataFrame:
    """Says of each row of the join whether the model or the fallback supplied it."""
    from_model = F.col("score") > 0
    lists = lists.withColumn("origin", F.when(from_model, FROM_MODEL).otherwise(fallback))
    if not reasons:
        return lists
    plain = F.array(F.lit(_FALLBACK_REASONS[fallback]))
    return lists.withColumn("reasons", F.when(from_model, F.col("reasons")).otherwise(plain))


def public_lists(lists: DataFrame, key: str) -> DataFrame:
    """`key, rank, item_id, score, origin, reasons`"""
    return lists.select(
        F.col("query_id").alias(key), "rank", "item_id", "score", "origin", "reasons"
    )
