"""Each new item's users.

The new items are broadcast, and the users are cut into shards by a hash of their ids. Without
a cap, each shard gives its best k for every item, and the merged lists are exact. With one, each
shard fills its share of every audience, so that the cap needs no word between shards.
"""

from __future__ import annotations

import math

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.columns import ACTIVE, FROM_MODEL
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.engine.frames import counts, keep, table_maker
from coldrec_spark.engine.topk import first_rows
from coldrec_spark.kernels import switch
from coldrec_spark.model.personal.audiences import matched, new_items
from coldrec_spark.pipeline.applying import Offer
from coldrec_spark.pipeline.job import QueryRows
from coldrec_spark.progress import count, stage
from coldrec_spark.settings.personal import AudienceSettings

USERS_IN_A_SHARD = 50_000
_PAIRS = "item_id string, user_id string, score double, activity double, reasons array<string>"


def audiences_of(offer: Offer, users: QueryRows, settings: AudienceSettings) -> DataFrame:
    """`item_id, rank, user_id, score, origin, reasons`"""
    blocks, shards = (
        offer.in_one_block("`audiences`"),
        math.ceil(offer.counted.query_count / USERS_IN_A_SHARD),
    )
    shards = max(1, min(shards, settings.k) if settings.max_per_user else shards)
    model, make, kernel = offer.model, table_maker(_PAIRS), switch.current()
    items = broadcast(offer.counted.job.engine.spark, [new_items(block) for block in blocks])

    def match(shard: pa.Table) -> pa.Table:
        switch.use(kernel)
        number = shard["shard"][0].as_py()
        return make(
            matched(model.value, shard.sort_by("id"), items.value[0], settings, number, shards)
        )

    rows = users.rows.where(F.lit(bool(blocks)))
    sharded = rows.withColumn("shard", F.pmod(F.xxhash64("id"), F.lit(shards)))
    pairs = (
        sharded.repartition(2 * shards - 1, "shard").groupBy("shard").applyInArrow(match, _PAIRS)
    )
    with stage("audiences"):
        from_model = F.col("score") > 0
        order = [F.desc("score"), F.when(~from_model, F.col("activity")).desc(), F.asc("user_id")]
        rows = first_rows(pairs.repartition(shards, "item_id"), ["item_id"], order, settings.k)
        origin = F.when(from_model, FROM_MODEL).otherwise(ACTIVE).alias("origin")
        rows = keep(
            rows.select("item_id", "rank", "user_id", "score", origin, "reasons"), eager=False
        )
        count(counts(rows, audiences=F.count_if(F.col("rank") == 1), audience_rows=F.count("*")))
    return rows
