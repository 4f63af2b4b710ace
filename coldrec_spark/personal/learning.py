"""Learn the weights in one task, on a bounded sample of users. Only the weights come back."""

from __future__ import annotations

import json
from dataclasses import asdict

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.content import Content
from coldrec_spark.core.personal.learning import Learned, Lesson, learn_weights
from coldrec_spark.core.personal.model import Weights
from coldrec_spark.core.personal.sample import Sample
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import stage
from coldrec_spark.personal.data import Histories

MAX_LIKES = 250_000
MAX_USERS = 20_000


@stage("learning weights")
def fit_weights(
    engine: Engine,
    histories: Histories,
    users: DataFrame,
    terms: DataFrame,
    contents: tuple[Content | None, Content | None],
    lesson: Lesson,
) -> Learned:
    """`users` has histories and user fields. `contents` weigh the items' and the users' terms."""
    if not histories.likes:
        return Learned(Weights(), ())
    share = min(MAX_LIKES / histories.likes, MAX_USERS / histories.users)
    chosen = users.where((F.col("draw") < share) & F.col("liked").between(1, MAX_LIKES // 10))
    theirs = histories.frame.where(F.col("draw") < share).select(
        F.explode("items").alias("item_id")
    )
    items = terms.join(theirs.distinct(), "item_id", "left_semi").drop("_all")
    sent = broadcast(engine.spark, contents)

    def learn(users: pa.Table, items: pa.Table) -> pa.Table:
        learned = learn_weights(Sample.of(users, items, *sent.value), lesson)
        return pa.table({"found": [json.dumps([asdict(learned.weights), learned.sources])]})

    # toDF gives fresh column ids: Spark's cogroup loses columns that its two sides share.
    left, right = (
        side.toDF(*side.columns).withColumn("_one", F.lit(0)).groupBy("_one")
        for side in (chosen, items)
    )
    for row in left.cogroup(right).applyInArrow(learn, "found string").collect():
        weights, sources = json.loads(row["found"])
        return Learned(Weights(**weights), tuple(sources))
    return Learned(Weights(), ())
