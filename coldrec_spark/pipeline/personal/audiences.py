"""Each new item's users.

The new items are broadcast, and the users are cut into shards by a hash of their ids. Without
a cap, each shard gives its best k for every item, and the merged lists are exact. With one, each
shard fills its share of every audience, so that the cap needs no word between shards.
"""

from __future__ import annotations

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.columns import ACTIVE, FALLBACK_REASONS, FROM_MODEL
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.engine.frames import counts, keep, table_maker
from coldrec_spark.engine.topk import first_rows
from coldrec_spark.kernels import switch
from coldrec_spark.kernels.operands import Hits
from coldrec_spark.kernels.phrases import said_if, worded
from coldrec_spark.kernels.vectors import csr, flatten, row_sums
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.events.histories import APART
from coldrec_spark.model.hybrid import Hybrid
from coldrec_spark.model.lists import Model
from coldrec_spark.model.personal.matching import Matching
from coldrec_spark.model.rules.availability import flags
from coldrec_spark.pipeline.job import Job
from coldrec_spark.progress import count, stage
from coldrec_spark.settings.personal import AudienceSettings, PersonalSettings

USERS_IN_A_SHARD = 50_000
_PAIRS = "item_id string, user_id string, score double, activity double, reasons array<string>"


def audiences_of(job: Job[PersonalSettings], settings: AudienceSettings) -> DataFrame:
    """`item_id, rank, user_id, score, origin, reasons`"""
    blocks, shards = job.in_one_block("`audiences`"), math.ceil(job.query_count / USERS_IN_A_SHARD)
    shards = max(1, min(shards, settings.k) if settings.max_per_user else shards)
    model, make, kernel = job.sent, table_maker(_PAIRS), switch.current()
    items = broadcast(job.engine.spark, [new_items(block) for block in blocks])

    def match(shard: pa.Table) -> pa.Table:
        switch.use(kernel)
        users, number = shard.sort_by("id"), shard["shard"][0].as_py()
        return make(matched(model.value, users, items.value[0], settings, number, shards))

    rows = job.query_rows.where(F.lit(bool(blocks)))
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


def new_items(block: CandidateBlock) -> CandidateBlock:
    return block.take(np.flatnonzero(flags(block.facts["is_new"]) & flags(block.facts["in_scope"])))


def matched(
    model: Model,
    users: pa.Table,
    items: CandidateBlock,
    settings: AudienceSettings,
    shard: int = 0,
    shards: int = 1,
) -> dict[str, object]:
    """Active users respond more, but one far more active than all others is likely a crawler.

    The item's pace is the same for all its users, so what it gives them all is left out.
    """
    vectors, (offsets, strengths) = model.queries(users), flatten(users["strengths"])
    vectors.dense[:, -2:] = 0
    is_like = (np.asarray(strengths) > 0) & ~np.asarray(
        pc.starts_with(flatten(users["items"])[1], APART)
    )
    likes = row_sums(csr(is_like, is_like, offsets, 1), is_like)
    busy = model.usage.busy if isinstance(model, Hybrid) else np.inf
    activity = np.sqrt(likes + 0.1) * np.minimum(busy / np.maximum(likes, 1), 1) ** 1.5
    matching = Matching(items.candidates, items.queries(users, vectors), activity)
    turn = (np.arange(len(items)) + shard) % shards
    pairs = (
        matching.capped((settings.k + turn) // shards, settings.max_per_user)
        if settings.max_per_user
        else matching.best(settings.k)
    )
    pairs = pairs.take(np.argsort(pairs.user, kind="stable"))
    reasons = pa.nulls(len(pairs.item))
    hits = Hits(pairs.user, pairs.user, pairs.item, pairs.score / activity[pairs.user])
    if model.settings.explains:
        fits = [one.only(pairs.score > 0) for one in model.reasons(users, vectors, items, hits)[1]]
        reasons = worded(
            [*fits, said_if(pairs.score <= 0, FALLBACK_REASONS[ACTIVE])], "similar content"
        )
    ids = {"item_id": items.index.ids.take(pairs.item), "user_id": users["id"].take(pairs.user)}
    return {**ids, "score": pairs.score, "activity": activity[pairs.user], "reasons": reasons}
