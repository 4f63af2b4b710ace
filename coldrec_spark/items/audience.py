"""The co-views that audiences are made of, and the weights that are learned from them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.content import Content
from coldrec_spark.core.items.audience import WarmItems
from coldrec_spark.core.items.learning import Weights, learn_weights
from coldrec_spark.core.items.settings import ItemSettings
from coldrec_spark.core.kernels.vectors import single
from coldrec_spark.core.kernels.weights import MIN_QUERIES
from coldrec_spark.engine.frames import from_columns, keep, seeded_hash
from coldrec_spark.engine.stages import Noted, stage
from coldrec_spark.engine.topk import first_rows
from coldrec_spark.features.co_use import both_ways, popularity

SCALING_SAMPLE = 2000


@dataclass(frozen=True)
class Learned(Noted):
    weights: Weights


@stage("audiences")
def fit_audiences(
    pairs: DataFrame, lenders: int, size: int, seed: int
) -> tuple[pa.Array, DataFrame]:
    """The most co-viewed items' ids, and `item_id, seen_with, counts` with those."""
    most_viewed = popularity(pairs).orderBy(F.desc("coviews"), seeded_hash(seed, "item_id"))
    ids = single(most_viewed.limit(lenders).select("item_id").toArrow()[0]).sort()
    numbered = {"dst": ids, "at": np.arange(len(ids))}
    warm = from_columns(pairs.sparkSession, numbered, "dst string, at int")
    edges = both_ways(pairs).join(F.broadcast(warm), "dst", "inner").drop("dst")
    largest = first_rows(edges, "src", [F.desc("count"), F.xxhash64("src", "at")], size)
    entries = F.collect_list(F.struct("at", F.col("count").cast("float").alias("count")))
    rows = largest.groupBy(F.col("src").alias("item_id")).agg(entries.alias("entries"))
    rows = rows.select(
        "item_id", F.col("entries.at").alias("seen_with"), F.col("entries.count").alias("counts")
    )
    return ids, keep(rows)


def only(frame: DataFrame, ids: pa.Array) -> DataFrame:
    listed = from_columns(frame.sparkSession, {"item_id": ids}, "item_id string")
    return frame.join(F.broadcast(listed), "item_id", "left_semi")


@stage("warm items")
def collect_warm(ids: pa.Array, audiences: DataFrame) -> WarmItems:
    return WarmItems.of(ids, only(audiences, ids).toArrow())


@stage("weights")
def fit_weights(
    terms: DataFrame, content: Content, warm: WarmItems | None, settings: ItemSettings
) -> Learned:
    """Bound: the terms of hybrid.warm_items items."""
    weights, terms = Weights(content.safe_weights, {}), terms.drop("_all")
    if warm is not None:
        sample = only(terms, warm.ids).toArrow().sort_by("item_id")
        weights = learn_weights(content, settings, sample, warm.counts)
    elif sum(map(bool, content.safe_weights.values())) > 1:
        some = terms.orderBy(seeded_hash(settings.seed, "item_id")).limit(SCALING_SAMPLE)
        sample = some.toArrow().sort_by("item_id")
        weights = learn_weights(content, settings, sample, sp.csr_matrix((sample.num_rows,) * 2))
    warning = (
        "There are too few co-views to learn weights from: using safe weights. Learning "
        f"needs {MIN_QUERIES} older items that were viewed with the latest ones."
    )
    return Learned(weights, warnings=[warning] * (settings.hybrid.learn and not weights.learned))
