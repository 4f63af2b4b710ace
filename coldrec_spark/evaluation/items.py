"""Evaluate the item job: on held-out items, as the paper does, or against a given truth."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core import columns
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.items.settings import ItemSettings
from coldrec_spark.core.settings import day_number
from coldrec_spark.engine.frames import keep, seeded_hash
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.evaluation import metrics
from coldrec_spark.evaluation.findings import Findings
from coldrec_spark.evaluation.settings import EvaluationSettings
from coldrec_spark.features import co_use, rules
from coldrec_spark.features.catalog import day_published
from coldrec_spark.features.lists import JoinInputs, ranked
from coldrec_spark.items.data import ItemData
from coldrec_spark.items.job import ItemJob

METHODS = ("hybrid", "paper", "cosine", "newest", "random")


@dataclass(frozen=True)
class Split:
    engine: Engine
    data: ItemData
    truth: DataFrame
    """`query_id, item_id, count`"""


def without_truth(data: ItemData, truth: DataFrame) -> ItemData:
    ends = ("query_id", "item_id")
    pairs = truth.select(F.least(*ends).alias("item_a"), F.greatest(*ends).alias("item_b"))
    return replace(data, hidden_pairs=keep(pairs.distinct()))


def against_truth(engine: Engine, data: ItemData, truth: DataFrame, limit: int, seed: int) -> Split:
    asked = truth.select("query_id").distinct().orderBy(seeded_hash(seed, "query_id")).limit(limit)
    truth = keep(truth.join(asked, "query_id", "left_semi"))
    if truth.isEmpty():
        raise InputError("There is nothing to evaluate: no query has a true item.")
    queries = truth.select(F.col("query_id").alias("item_id"))
    return Split(engine, replace(data, queries=queries), truth)


def hold_out(
    engine: Engine, data: ItemData, settings: ItemSettings, own: EvaluationSettings
) -> Split:
    """Hide the latest co-viewed items. Nothing of their co-views or events stays in the data."""
    pairs = ItemJob(engine, data, settings).pairs
    if pairs is None:
        raise InputError("Evaluation needs `coviews`, `events` or `evaluation.truth`.")
    viewed = keep(data.catalog.join(co_use.popularity(pairs), "item_id", "left_semi"))
    count = math.ceil(own.holdout_share * viewed.count())
    latest = viewed.orderBy(day_published(viewed).desc(), seeded_hash(settings.seed, "item_id"))
    hidden = keep(latest.limit(count).select("item_id"))

    def without_hidden(frame: DataFrame | None, *keys: str) -> DataFrame | None:
        for key in keys:
            frame = frame and frame.join(hidden.toDF(key), key, "left_anti")
        return frame

    truth = co_use.both_ways(pairs).toDF("query_id", "item_id", "count")
    truth = truth.join(hidden, "item_id", "left_semi").join(
        hidden.toDF("query_id"), "query_id", "left_anti"
    )
    rest = replace(
        data,
        coviews=without_hidden(data.coviews, "item_a", "item_b"),
        events=without_hidden(data.events, "item_id"),
        new_items=hidden,
    )
    return against_truth(engine, rest, truth, own.max_queries, settings.seed)


def evaluate(
    split: Split, settings: ItemSettings, own: EvaluationSettings, protocol: str
) -> Findings:
    findings = Findings("items", protocol, settings.method)
    others = [name for name in own.methods or METHODS if name in METHODS]
    candidates = ItemJob(split.engine, split.data, _for_scoring(settings)).candidates
    ages = candidates.select("item_id", (day_number(settings.as_of) - F.col("_day")).alias("age"))
    for method in dict.fromkeys([settings.method, *others]):
        if method == "newest" and not split.data.is_dated:
            continue
        lists = _lists(split, settings, method, findings)
        shown = lists.where(F.col("rank") <= settings.k)
        findings.estimates[method] = [
            *metrics.estimate(metrics.list_marks(lists, split.truth, settings.k, marp=True)),
            findings.describe_lists(method, shown, split.truth, ages),
        ]
    return findings


def marp(split: Split, settings: ItemSettings) -> float:
    job = ItemJob(split.engine, split.data, _for_scoring(settings))
    marks = metrics.list_marks(job.recommend(job.fit()), split.truth, settings.k, marp=True)
    return next(one.value for one in metrics.estimate(marks) if one.metric == "MARp")


def _for_scoring(settings: ItemSettings, **changes: object) -> ItemSettings:
    depth = max(settings.k, *metrics.MARP_CUTS) + 1
    return settings.model_copy(update={"k": depth, "reasons": False, **changes})


def _lists(split: Split, settings: ItemSettings, method: str, findings: Findings) -> DataFrame:
    if method not in ("newest", "random"):
        job = ItemJob(split.engine, split.data, _for_scoring(settings, method=method))
        model = job.fit()
        findings.model = findings.model or model.summary
        return job.recommend(model)
    job = ItemJob(split.engine, split.data, _for_scoring(settings))

    def side(items: DataFrame, role: int, *extra: Column) -> DataFrame:
        # Random points on a circle: the nearest to each query are a random list of its own.
        angle = 2 * math.pi * seeded_hash(settings.seed + role, "item_id")
        point = F.array(F.cos(angle), F.sin(angle), F.lit(2.0)) if method == "random" else F.array()
        return items.select(
            F.col("item_id").alias("id"), point.cast("array<float>").alias("dense"), *extra
        )

    same = [F.col("_match").alias("match")] if settings.rules.same else []
    queries = side(job.queries, 1, F.array("item_id").alias("exclude"), *same)
    queries = rules.with_exclusions(queries, split.data.rules, "query_id")
    candidates = side(
        job.candidates,
        2,
        F.coalesce("_day", F.lit(-1e9)).alias("prior"),
        *rules.candidate_columns(settings.rules),
    )
    both, depth = JoinInputs(queries, candidates), job.settings.k
    return ranked(split.engine, both, depth, settings.rules.cap, columns.NEWEST, None)
