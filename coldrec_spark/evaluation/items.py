"""Evaluate the item job: on a replayed day, on held-out items, or against a given truth."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core import columns
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.exploration import ExplorationSettings
from coldrec_spark.core.items.settings import ItemSettings
from coldrec_spark.core.settings import day_number
from coldrec_spark.engine.frames import keep, seeded_hash
from coldrec_spark.engine.stages import watching
from coldrec_spark.evaluation import metrics, simple
from coldrec_spark.evaluation.reuse import Reuse
from coldrec_spark.evaluation.rounds import Round, at_popularities, by_method
from coldrec_spark.evaluation.settings import EvaluationSettings
from coldrec_spark.features import co_use, rules
from coldrec_spark.features.catalog import day_published
from coldrec_spark.features.likes import distinct_views
from coldrec_spark.features.lists import JoinInputs, ranked
from coldrec_spark.items.job import ItemJob
from coldrec_spark.items.methods import METHODS
from coldrec_spark.items.ranking import rule_columns

IN_REPLAY = ("cosine", "cooccurrence", "popularity", "trending", "average_list")
OTHERWISE = (*METHODS, "newest", "random", *IN_REPLAY)


@dataclass(frozen=True)
class Split:
    job: ItemJob
    """Without the truth, and with the truth's queries."""
    truth: DataFrame
    """`query_id, item_id, count`"""
    is_replay: bool = False

    @property
    def headline(self) -> str:
        return metrics.GRADED if self.is_replay else "MARp"

    def job_with(self, settings: ItemSettings, **changes: object) -> ItemJob:
        """Lists go one row deeper than any metric looks, without reasons or exploration."""
        depth, day = max(settings.k, *metrics.MARP_CUTS) + 1, self.job.settings
        fixed = {"k": depth, "reasons": False, "as_of": day.as_of, "new_since": day.new_since}
        fixed["exploration"] = ExplorationSettings()
        return replace(self.job, settings=settings.model_copy(update={**fixed, **changes}))

    def marks(self, lists: DataFrame) -> DataFrame:
        return metrics.list_marks(
            lists, self.truth, self.job.settings.k, [self.headline], self.is_replay
        )

    def quality(self, settings: ItemSettings) -> float:
        job = self.job_with(settings)
        marks = self.marks(by_method({"tried": job.recommend(job.fit())}))
        found = metrics.estimates(marks).get("tried", ())
        return next((one.value for one in found if one.metric == self.headline), 0.0)


def without_truth(job: ItemJob, truth: DataFrame) -> ItemJob:
    ends = ("query_id", "item_id")
    pairs = truth.select(F.least(*ends).alias("item_a"), F.greatest(*ends).alias("item_b"))
    return replace(job, data=replace(job.data, hidden_pairs=keep(pairs.distinct())))


def against_truth(job: ItemJob, truth: DataFrame, settings: EvaluationSettings) -> Split | None:
    enough = (
        truth.groupBy("query_id")
        .agg(F.sum("count").alias("all"))
        .where(F.col("all") >= settings.min_count)
    )
    asked = enough.orderBy(seeded_hash(job.settings.seed, "query_id")).limit(settings.max_queries)
    truth = keep(truth.join(asked, "query_id", "left_semi"))
    data = replace(job.data, queries=truth.select(F.col("query_id").alias("item_id")))
    return None if truth.isEmpty() else Split(replace(job, data=data), truth)


def replayed(job: ItemJob, later: DataFrame, settings: EvaluationSettings) -> Split | None:
    """`job` is an earlier day's. The truth is its queries' and candidates' `later` co-views."""
    views = distinct_views(later, job.data.catalog).frame
    pairs = co_use.from_views(job.engine, views, job.settings.sessions, job.settings.seed).frame
    truth = co_use.both_ways(pairs).toDF("query_id", "item_id", "count")
    truth = truth.join(
        job.queries.select(F.col("item_id").alias("query_id")), "query_id", "left_semi"
    )
    split = against_truth(job, truth.join(job.candidates, "item_id", "left_semi"), settings)
    return split and replace(split, is_replay=True)


def hold_out(job: ItemJob, settings: EvaluationSettings) -> Split | None:
    """Hide the latest co-viewed items. Nothing of their co-views or events stays in the data."""
    data, pairs = job.data, job.pairs
    if pairs is None:
        raise InputError("Evaluation needs `coviews`, `events` or `evaluation.truth`.")
    viewed = keep(data.catalog.join(co_use.popularity(pairs), "item_id", "left_semi"))
    latest = viewed.orderBy(day_published(viewed).desc(), seeded_hash(job.settings.seed, "item_id"))
    hidden = keep(
        latest.limit(math.ceil(settings.holdout_share * viewed.count())).select("item_id")
    )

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
    return against_truth(replace(job, data=rest), truth, settings)


def play(split: Split, asked: EvaluationSettings) -> Round:
    """The lists of the config's method and of its rivals, through the steps that publish."""
    settings = split.job.settings
    wanted = asked.methods or (IN_REPLAY if split.is_replay else OTHERWISE)
    with watching(Reuse()):
        job = split.job_with(settings)
        model = job.fit()
        lists: dict[str, DataFrame] = {settings.method: job.recommend(model)}
        for method in [name for name in METHODS if name in wanted and name not in lists]:
            rival = split.job_with(settings, method=method)
            lists[method] = rival.recommend(rival.fit())
        if settings.method == "hybrid" and not asked.methods:
            lists |= at_popularities(
                settings.popularity,
                lambda to: split.job_with(settings, popularity=to).recommend(model),
            )
        for name, both in _baselines(job, lists[settings.method]).items():
            if name in wanted:
                lists[name] = ranked(
                    job.engine, both, job.settings.k, settings.rules.cap, columns.POPULAR, None
                )
    every = by_method(lists)
    marks, age = split.marks(every), day_number(settings.as_of) - F.col("_day")
    if job.activity:
        marks = marks.unionByName(
            metrics.captured_marks(every, split.truth, job.activity.candidates, settings.k)
        )
    return Round(
        marks, every, split.truth, job.candidates.select("item_id", age.alias("age")), model.summary
    )


def _baselines(job: ItemJob, ours: DataFrame) -> dict[str, JoinInputs]:
    """Those that this data allows."""
    of_queries, of_candidates = rule_columns(job.settings.rules)
    key, events = F.col("item_id").alias("id"), job.data.events
    queries = rules.with_exclusions(
        job.queries.select(key, *of_queries), job.data.rules, "query_id"
    )
    both = JoinInputs(queries, job.candidates.select(key, *of_candidates))
    found = {
        "random": simple.shuffled(both, job.settings.seed),
        "average_list": simple.one_list(both, simple.average_of(ours)),
    }
    if job.data.is_dated:
        found["newest"] = simple.one_list(both, job.candidates.select("item_id", "_day"))
    if job.activity:
        users = job.activity.candidates.select("item_id", "users")
        found["popularity"] = simple.one_list(both, users)
        found["cooccurrence"] = simple.counted(both, job.activity.own, users)
        if events and "time" in events.columns:
            found["trending"] = simple.one_list(
                both, simple.users_of(events, day_number(job.settings.as_of))
            )
    return found
