"""Each entity's most similar others, through the top-k join."""

from __future__ import annotations

from collections.abc import Mapping

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.content import Content, ContentEncoder
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.engine.frames import keep
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.topk import nearest_lists
from coldrec_spark.features.content import encode


def most_similar(
    engine: Engine,
    terms: DataFrame,
    among: DataFrame,
    content: Content,
    weights: Mapping[str, float],
    count: int,
) -> DataFrame:
    """`item_id, similar_ids, similarities`: for each of `terms`, the nearest others of `among`."""
    encoder = broadcast(engine.spark, ContentEncoder(content, weights))
    asked = encode(terms, encoder, True, [F.array("item_id").alias("exclude")])
    found = nearest_lists(engine, asked, encode(among, encoder, False), count)
    return keep(found.toDF("item_id", "similar_ids", "similarities"))


def as_candidates(
    engine: Engine, among: DataFrame, content: Content, weights: Mapping[str, float]
) -> DataFrame:
    """The vectors that `most_similar` searches."""
    return encode(among, broadcast(engine.spark, ContentEncoder(content, weights)), False)
