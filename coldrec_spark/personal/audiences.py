"""Each new item's users.

The new items are broadcast, and the users are cut into shards by a hash of their ids. Without
a cap, each shard gives its best k for every item, and the merged lists are exact. With one, each
shard fills its share of every audience, so that the cap needs no word between shards. Up to
about 150,000 users there is one shard.
"""

from __future__ import annotations

import math

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.columns import ACTIVE, FALLBACK_REASONS, FROM_MODEL, MAINLY_POPULAR
from coldrec_spark.core.errors import ConfigError
from coldrec_spark.core.kernels.operands import Hits
from coldrec_spark.core.kernels.topk import Block, Explainer
from coldrec_spark.core.personal.audiences import Matching
from coldrec_spark.core.personal.settings import AudienceSettings
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.engine.frames import Columns, counts, keep, map_groups
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import Rows, stage
from coldrec_spark.engine.topk import first_rows

ENTRIES_IN_A_SHARD = 10_000_000
MAX_ITEM_ENTRIES = 50_000_000
_PAIRS = "item_id string, user_id string, score double, activity double, reasons array<string>"


@stage("audiences")
def audiences_of(
    engine: Engine,
    items: DataFrame,
    users: DataFrame,
    settings: AudienceSettings,
    explain: Explainer | None,
) -> Rows:
    """`item_id, rank, user_id, score, origin, reasons`, from the two sides of the top-k join."""
    size = F.sum(F.array_size("indices") + 5)
    if counts(items, entries=size)["entries"] > MAX_ITEM_ENTRIES:
        raise ConfigError(
            "There are too many new items for `audiences`. Lower new_within_days or hybrid.entries."
        )
    sent = broadcast(engine.spark, Block(items.toArrow()))  # bound: MAX_ITEM_ENTRIES
    k, cap, kernel = settings.k, settings.max_per_user, engine.settings.kernel
    shards = max(1, math.ceil(counts(users, entries=size)["entries"] / ENTRIES_IN_A_SHARD))
    shards = min(shards, k) if cap else shards

    def match(shard: pa.Table) -> Columns:
        block, shard = sent.value, shard.sort_by("id")
        asked, activity = block.queries(shard), np.array(shard["activity"])
        matching = Matching(block.candidates, asked, activity, kernel)
        turn = (np.arange(len(block.ids)) + shard["group"][0].as_py()) % shards
        pairs = matching.capped((k + turn) // shards, cap) if cap else matching.best(k)
        plain = pairs.score / np.where(pairs.score > 0, activity[pairs.user], 1)
        hits = Hits(pairs.user, np.zeros(len(plain), np.int32), pairs.item, plain)
        return {
            "item_id": block.ids.take(pairs.item),
            "user_id": shard["id"].take(pairs.user),
            "score": pairs.score,
            "activity": activity[pairs.user],
            "reasons": explain(shard, asked.vectors, block, hits)
            if explain
            else pa.nulls(len(plain)),
        }

    sharded = users.withColumn("group", F.pmod(F.xxhash64("id"), F.lit(shards)))
    from_model = F.col("score") > 0
    order = [F.desc("score"), F.when(~from_model, F.col("activity")).desc(), F.asc("user_id")]
    rows = first_rows(map_groups(sharded, 2 * shards - 1, match, _PAIRS), "item_id", order, k)
    why = F.array(F.lit(FALLBACK_REASONS[ACTIVE])) if explain else F.lit(None)
    # The item's popularity is the same for all its users, so any other reason replaces it.
    fit = F.when(F.array_size("reasons") > 1, F.array_remove("reasons", MAINLY_POPULAR))
    rows = rows.select(
        "item_id",
        "rank",
        "user_id",
        "score",
        F.when(from_model, FROM_MODEL).otherwise(ACTIVE).alias("origin"),
        F.when(from_model, F.coalesce(fit, "reasons")).otherwise(why).alias("reasons"),
    )
    rows = keep(rows, eager=False)
    found = counts(rows, audiences=F.count_if(F.col("rank") == 1), audience_rows=F.count("*"))
    return Rows(rows, counts=found)
