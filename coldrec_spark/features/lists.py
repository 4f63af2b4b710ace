"""The form in which lists leave a job."""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.columns import FALLBACK_REASONS, FROM_MODEL
from coldrec_spark.core.kernels.topk import Explainer
from coldrec_spark.engine.frames import keep
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import stage
from coldrec_spark.engine.topk import top_k_join


@dataclass(frozen=True)
class JoinInputs:
    queries: DataFrame
    candidates: DataFrame


@stage("top-k join")
def ranked(
    engine: Engine, both: JoinInputs, k: int, cap: int, fallback: str, explain: Explainer | None
) -> DataFrame:
    """The join's lists, with `origin`, which says whether the model or the fallback gave a row."""
    lists = top_k_join(engine, both.queries, both.candidates, k, cap, explain)
    from_model = F.col("score") > 0
    lists = lists.withColumn("origin", F.when(from_model, FROM_MODEL).otherwise(fallback))
    if explain:
        plain = F.array(F.lit(FALLBACK_REASONS[fallback]))
        lists = lists.withColumn("reasons", F.when(from_model, F.col("reasons")).otherwise(plain))
    return keep(lists)


def public_lists(lists: DataFrame, key: str) -> DataFrame:
    """`key, rank, item_id, score, origin, reasons`"""
    return lists.select(
        F.col("query_id").alias(key), "rank", "item_id", "score", "origin", "reasons"
    )
