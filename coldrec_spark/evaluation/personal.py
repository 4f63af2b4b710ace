"""Evaluate the personal job: on a replayed day, on held-out events, or against a given truth."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core import columns
from coldrec_spark.core.content import ContentEncoder
from coldrec_spark.core.exploration import ExplorationSettings
from coldrec_spark.core.personal.model import PersonalModel
from coldrec_spark.core.personal.settings import AudienceSettings, PersonalSettings
from coldrec_spark.core.settings import day_number
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.engine.frames import keep, seeded_hash
from coldrec_spark.engine.stages import watching
from coldrec_spark.engine.topk import first_rows
from coldrec_spark.evaluation import baselines, metrics, simple
from coldrec_spark.evaluation.reuse import Reuse
from coldrec_spark.evaluation.rounds import Round, at_popularities, by_method
from coldrec_spark.evaluation.settings import EvaluationSettings
from coldrec_spark.features.catalog import day_published
from coldrec_spark.features.content import encode
from coldrec_spark.features.likes import latest_rows
from coldrec_spark.features.lists import JoinInputs, ranked
from coldrec_spark.personal.job import PersonalJob, Today

PAIR = ["user_id", "item_id"]
BASELINES = ("cosine", "cooccurrence", "popularity", "trending", "newest", "average_list")


@dataclass(frozen=True)
class Split:
    job: PersonalJob
    """Without the truth."""
    truth: DataFrame
    """`query_id, item_id, count`, of all users."""
    asked: DataFrame
    """The truth of the users whose lists are scored."""

    @property
    def headline(self) -> str:
        return f"NDCG@{self.job.settings.k}"

    def job_with(self, settings: PersonalSettings, **changes: object) -> PersonalJob:
        """Exploration is left out: what it buys lies beyond a test's horizon."""
        day = self.job.settings
        fixed = {"reasons": False, "as_of": day.as_of, "new_since": day.new_since}
        fixed["exploration"] = ExplorationSettings()
        return replace(self.job, settings=settings.model_copy(update={**fixed, **changes}))

    def narrowed(self, today: Today) -> Today:
        """With only the asked users as queries."""
        users = self.asked.select(F.col("query_id").alias("id"))
        queries = keep(today.vectors.queries.join(users, "id", "left_semi"))
        return replace(today, vectors=replace(today.vectors, queries=queries))

    def marks(self, lists: DataFrame) -> DataFrame:
        return metrics.list_marks(lists, self.asked, self.job.settings.k, as_shown=True)

    def quality(self, settings: PersonalSettings) -> float:
        job = self.job_with(settings)
        model = job.fit()
        marks = self.marks(by_method({"tried": job.lists(model, self.narrowed(job.today(model)))}))
        found = metrics.estimates(marks).get("tried", ())
        return next((one.value for one in found if one.metric == self.headline), 0.0)


def without_truth(job: PersonalJob, truth: DataFrame) -> PersonalJob:
    events = keep(job.data.events.join(truth.select(*PAIR), PAIR, "left_anti"))
    return replace(job, data=replace(job.data, events=events))


def against_truth(job: PersonalJob, rows: DataFrame, settings: EvaluationSettings) -> Split | None:
    """`rows` are events that the job has not seen. A low rating is no true item."""
    truth = _likes(rows, job.like_from).select(F.col("user_id").alias("query_id"), "item_id")
    truth = keep(truth.withColumn("count", F.lit(1.0)))
    users = truth.select("query_id").distinct().orderBy(seeded_hash(job.settings.seed, "query_id"))
    asked = keep(truth.join(users.limit(settings.max_queries), "query_id", "left_semi"))
    return None if asked.isEmpty() else Split(job, truth, asked)


def replayed(job: PersonalJob, later: DataFrame, settings: EvaluationSettings) -> Split | None:
    """The truth is the `later` first likes of the job's candidates, by those who get a list."""
    histories, catalog = job.described(job.like_from)
    later = later.join(catalog.terms.where("_candidate"), "item_id", "left_semi")
    later = later.join(job.data.users or histories.frame, "user_id", "left_semi")
    return against_truth(job, later.join(job.data.events, PAIR, "left_anti"), settings)


def hold_out(job: PersonalJob, settings: EvaluationSettings, salt: int = 0) -> Split | None:
    """Hide all events of the latest items, and of some users where there are user fields.

    With `scope: all`, hide a quarter as many items, and some events of every user too.
    """
    data, own, share = job.data, job.settings, settings.holdout_share
    seed, is_hidden, events = own.seed + 1 + salt, F.lit(False), job.data.events
    if own.fields and data.catalog is not None:
        used = keep(data.catalog.join(events, "item_id", "left_semi"))
        latest = used.orderBy(day_published(used).desc(), seeded_hash(seed, "item_id"))
        count = math.ceil(used.count() * share / (4 if own.scope == "all" else 1))
        items = keep(latest.limit(count).select("item_id"))
        events = events.join(items.withColumn("_new", F.lit(True)), "item_id", "left")
        data, is_hidden = replace(data, new_items=items), F.col("_new").isNotNull()
    if own.user_fields:
        is_hidden |= seeded_hash(seed, "user_id") < share
    if own.scope == "all":
        is_hidden |= seeded_hash(seed, *PAIR) < share
    shown, hidden = (events.where(rows).drop("_new") for rows in (~is_hidden, is_hidden))
    return replayed(replace(job, data=replace(data, events=keep(shown))), hidden, settings)


def play(split: Split, asked: EvaluationSettings) -> tuple[Round, Round | None]:
    """The lists and, where the config has them, the audiences, through the steps that publish."""
    settings, wanted = split.job.settings, asked.methods or BASELINES
    with watching(Reuse()):
        job = split.job_with(settings)
        model = job.fit()
        everyone = job.today(model)
        today = split.narrowed(everyone)
        lists: dict[str, DataFrame] = {settings.method: job.lists(model, today)}

        def leaning(popularity: float) -> DataFrame:
            other = split.job_with(settings, popularity=popularity)
            return other.lists(
                model, split.narrowed(other.encoded(model, today.affinities, today.similar))
            )

        lists |= {} if asked.methods else at_popularities(settings.popularity, leaning)
        for name, both in _baselines(job, model, today, lists[settings.method], wanted).items():
            lists[name] = ranked(
                job.engine, both, settings.k, settings.rules.cap, columns.POPULAR, None
            )
    every, terms = by_method(lists), today.catalog.terms.where("_candidate")
    marks = metrics.also_by_segment(split.marks(every), _segments(split, job, model))
    users = terms.select("item_id", F.col("_users").alias("users"))
    marks = marks.unionByName(metrics.captured_marks(every, split.asked, users, settings.k))
    ages = terms.select("item_id", (day_number(settings.as_of) - F.col("_day")).alias("age"))
    of_lists = Round(marks, every, split.asked, ages, model.summary)
    return of_lists, _audiences(
        split, job, model, everyone, settings.audiences
    ) if settings.audiences else None


def _audiences(
    split: Split, job: PersonalJob, model: PersonalModel, today: Today, settings: AudienceSettings
) -> Round | None:
    """Here a new item is the query. Without vectors, its audience is the most active users."""
    new = today.new_items.select(F.col("id").alias("item_id"))
    truth = split.truth.join(new, "item_id", "left_semi").select("item_id", "query_id", "count")
    if (truth := truth.toDF("query_id", "item_id", "count")).isEmpty():
        return None
    blank = today.new_items.withColumns({n: F.slice(n, 1, 0) for n in ("indices", "values")})
    days = {job.settings.method: today, "most_active": replace(today, new_items=blank)}
    lists = by_method({name: job.audiences(model, day, settings) for name, day in days.items()})
    lists = lists.select(
        "method", F.col("item_id").alias("query_id"), F.col("user_id").alias("item_id"), "rank"
    )
    return Round(metrics.list_marks(lists, truth, settings.k, as_shown=True), None, truth, new)


def _likes(events: DataFrame, like_from: float | None) -> DataFrame:
    if like_from is not None and "rating" in events.columns:
        events = latest_rows(events).where(F.col("rating") >= like_from)
    return events.select(*PAIR).distinct()


def _segments(split: Split, job: PersonalJob, model: PersonalModel) -> DataFrame:
    """Each asked user, by the items that they like already."""
    histories = job.described(model.like_from)[0].frame
    users = split.asked.select(F.col("query_id").alias("user_id")).distinct()
    liked, few = F.coalesce("liked", F.lit(0)), metrics.FEW_EVENTS
    segment = F.when(liked == 0, "0 items").when(liked <= few, f"1-{few} items")
    return users.join(histories, "user_id", "left").select(
        "user_id", segment.otherwise(f"{few + 1}+ items")
    )


def _baselines(
    job: PersonalJob, model: PersonalModel, today: Today, ours: DataFrame, wanted: tuple[str, ...]
) -> dict[str, JoinInputs]:
    """Those of the wanted that this data allows."""
    both, terms, events = simple.bare(today.vectors), today.catalog.terms, job.data.events
    seed, likes = job.settings.seed, _likes(events, model.like_from)
    popular = simple.one_list(both, terms.select("item_id", "_users"))
    found = {
        "popularity": popular,
        "random": simple.shuffled(both, seed),
        "average_list": simple.one_list(both, simple.average_of(ours)),
    }
    if job.data.is_dated:
        found["newest"] = simple.one_list(both, terms.select("item_id", "_day"))
    if "time" in events.columns:
        found["trending"] = simple.one_list(
            both, simple.users_of(events, day_number(job.settings.as_of))
        )
    if "cooccurrence" in wanted:
        found["cooccurrence"] = baselines.co_used(
            popular, likes.withColumn("domain", F.lit("")), "", seed
        )
    if model.content and "cosine" in wanted:
        encoder = ContentEncoder(model.content, model.content.safe_weights)
        found["cosine"] = _by_content(job, popular, terms, likes, encoder)
    return {name: inputs for name, inputs in found.items() if name in wanted}


def _by_content(
    job: PersonalJob, both: JoinInputs, terms: DataFrame, likes: DataFrame, encoder: ContentEncoder
) -> JoinInputs:
    """A user is the sum of the content vectors of their likes, or of a sample of many."""
    sent, likes = broadcast(job.engine.spark, encoder), likes.toDF("user", "id")
    likes = likes.join(both.queries.select(F.col("id").alias("user")), "user", "left_semi")
    likes = first_rows(
        likes, "user", [seeded_hash(job.settings.seed, "user", "id")], baselines.COUNTED
    )
    parts = [F.collect_list(name).alias(name) for name in ("indices", "values", "dense")]
    users = likes.join(encode(terms, sent, True), "id", "inner").groupBy("user").agg(*parts)
    dense = F.aggregate(
        "dense",
        F.array().cast("array<float>"),
        lambda total, one: F.zip_with(total, one, lambda a, b: F.coalesce(a + b, b)),
    )
    users = users.select("user", F.flatten("indices"), F.flatten("values"), dense)
    return JoinInputs(
        both.queries.join(users.toDF("id", "indices", "values", "dense"), "id", "left"),
        both.candidates.join(encode(terms.where("_candidate"), sent, False), "id", "left"),
    )
