"""A split: a job without some of its data, and that data as the truth."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.frames import from_columns, keep, seeded_hash, together
from coldrec_spark.errors import InputError
from coldrec_spark.kernels.arrays import numbers, single
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.kernels.text import unit_hashes
from coldrec_spark.learning import co_use
from coldrec_spark.learning.counts import most_likes
from coldrec_spark.model.events.histories import APART
from coldrec_spark.model.jobs import meaning_of
from coldrec_spark.pipeline import content, rules
from coldrec_spark.pipeline.data import ITEM, Inputs
from coldrec_spark.pipeline.events import Events, log_rows
from coldrec_spark.pipeline.job import Counted, Job
from coldrec_spark.pipeline.jobs import steps_of
from coldrec_spark.progress import stage, warn
from coldrec_spark.settings.evaluation import EvaluationSettings
from coldrec_spark.settings.moments import DAY, moment_of
from coldrec_spark.settings.source import Shape, Source

PAIR = ["user_id", "item_id"]
KEPT_SHARE = 0.2
VALIDATION_SHARE = 0.15
MAX_TRUE_ITEMS = 1000


@dataclass(frozen=True, eq=False)
class Split:
    counted: Counted
    truth: pd.DataFrame
    """`query_id, item_id, count`, and for users `rating`. A low rating has the count 0.

    Bound: evaluation.max_queries queries.
    """
    whole: DataFrame
    """The same of all queries."""
    is_replay: bool = False

    @property
    def job(self) -> Job:
        return self.counted.job


def counted_of(job: Job) -> Counted:
    return steps_of(job).count(job)


def given_truth(inputs: Inputs, source: Source, job: Job) -> DataFrame:
    """Read the truth, without the rows whose item the catalog lacks."""
    key = job.settings.KEY
    shape = Shape(
        {key: "id", **ITEM},
        {"count": "count"} if key == "query_id" else {"rating": "number"},
        may_be_blank=["rating"],
    )
    truth = inputs.read("evaluation.truth", source, shape)
    truth = truth.select(*(name for name in truth.columns if name in shape.kinds))
    if (catalog := job.data.get("catalog")) is None:
        return truth
    known, rows = truth.join(catalog, "item_id", "left_semi"), inputs.seen["evaluation.truth"].rows
    if strays := rows - known.count():
        is_misspelt = rules.misspelt(truth, catalog, "item_id")[2]
        spelled = " Some would be in another spelling, as 150.0 is of 150." if is_misspelt else ""
        warn(
            f"{strays:,} of the {rows:,} rows of evaluation.truth name an item that is not in the "
            f"catalog, and are left out.{spelled}"
        )
    return known


def without(job: Job, truth: DataFrame) -> Job:
    """Nothing of the truth's pairs is left to learn from."""
    if job.settings.KEY == "query_id":
        return replace(
            job, data=replace(job.data, hidden_pairs=truth.select("query_id", "item_id").toArrow())
        )
    name = job.log_names[0]
    return replace(
        job,
        data=job.data.having({name: keep(job.data.frames[name].join(truth, PAIR, "left_anti"))}),
    )


def against(job: Job, truth: DataFrame, asked: EvaluationSettings) -> Split | None:
    """`truth` is pairs for the item job, and else events."""
    counted = counted_of(job)
    if job.settings.KEY != "query_id":
        return _sampled(counted, _cells(counted, truth), asked)
    return _sampled(
        counted, truth if "count" in truth.columns else truth.withColumn("count", F.lit(1.0)), asked
    )


@stage("truth")
def _sampled(
    counted: Counted, truth: DataFrame, asked: EvaluationSettings, is_replay: bool = False
) -> Split | None:
    job = counted.job
    if is_for_items := job.settings.KEY == "query_id":
        truth = (
            truth.where("count > 0")
            .groupBy("query_id", "item_id")
            .agg(F.max("count").alias("count"))
        )
    truth = keep(truth, eager=False)
    queries = (
        truth.groupBy("query_id")
        .agg(F.sum("count").alias("all"))
        .where(F.col("all") >= (asked.min_count if is_for_items else 0))
    )
    chosen = queries.orderBy(seeded_hash(job.settings.seed, "query_id")).limit(asked.max_queries)
    rows = (
        truth.join(chosen, "query_id", "left_semi")
        .toArrow()
        .to_pandas()
        .sort_values(["query_id", "item_id"], ignore_index=True)
    )
    if rows.empty:
        return None
    if is_for_items:
        ids = from_columns(
            job.engine.spark, {"item_id": rows["query_id"].unique()}, "item_id string"
        )
        data = replace(
            job.data.having({"queries": ids}), sizes={**job.data.sizes, "queries": len(rows)}
        )
        counted = replace(counted, job=replace(job, data=data))
    return Split(counted, rows, truth, is_replay)


def _events(counted: Counted, log: DataFrame) -> Events:
    job = counted.job
    meaning = replace(meaning_of(job.settings, counted.scales, job.log_names), start=None)
    size, zone = job.data.sizes[job.log_names[0]], job.settings.timezone
    return Events.of(job.engine, [log_rows(log, None)], size, meaning, zone)


def _cells(counted: Counted, log: DataFrame) -> DataFrame:
    cells = _events(counted, log).cells().where("strength != 0")
    is_like = (F.col("strength") > 0).cast("double").alias("count")
    return cells.select(F.col("user_id").alias("query_id"), "item_id", is_like, "rating")


def _co_views(counted: Counted, log: DataFrame, items: pa.Array) -> DataFrame:
    """`query_id, item_id, count`: how many used each item together with one of `items`."""
    settings = counted.job.settings
    counting = co_use.Counting(
        items.sort(),
        np.ones(len(items)),
        1,
        most_likes(settings),
        MAX_TRUE_ITEMS,
        settings.seed,
        with_tail=True,
    )
    pairs = co_use.from_events(_events(counted, log), counting).kept()
    assert isinstance(pairs, Blocks)
    return _as_truth(pairs.emit(Edges.columns, "src string, dst string, count double"))


def _as_truth(edges: DataFrame) -> DataFrame:
    return edges.toDF("query_id", "item_id", "count").where("query_id != item_id")


def replayed(whole: Job, moment: int, horizon: float, asked: EvaluationSettings) -> Split | None:
    """The job as of an earlier moment, and what was then used for the first time.

    An event without a time may have come later, so it is left out.
    """
    data, time = whole.data, F.unix_seconds("time")
    frames = {
        name: log.where(time <= moment) for name, log in data.logs.items() if "time" in log.columns
    }
    if data.is_dated:
        published, catalog = F.unix_seconds("published"), data.frames["catalog"]
        catalog = catalog.where(
            F.coalesce(published <= moment + asked.launch_days * DAY, F.lit(True))
        )
        frames["catalog"] = catalog.withColumn(
            "published",
            F.when(published > moment, F.timestamp_seconds(F.lit(moment))).otherwise(
                F.col("published")
            ),
        )
    job = replace(whole, data=data.having(frames), settings=whole.settings.at(moment_of(moment)))
    later = data.frames[job.log_names[0]].where(time.between(moment + 1, moment + horizon))
    return first_uses(job, later, asked, is_replay=True)


def first_uses(
    job: Job, log: DataFrame, asked: EvaluationSettings, is_replay: bool
) -> Split | None:
    """The truth is what the log holds of the job's candidates."""
    counted = counted_of(job)
    candidates = counted.catalog.select("is_candidate").select("item_id")
    if job.settings.KEY == "query_id":
        queries = (
            job.data.get("queries")
            or counted.catalog.select("true" if job.takes_all else "NOT is_new")
        ).select(F.col("item_id").alias("query_id"))
        truth = _co_views(counted, log, single(candidates.toArrow()[0])).join(
            queries, "query_id", "left_semi"
        )
        return _sampled(counted, truth, asked, is_replay)
    assert counted.events
    had = counted.events.cells().withColumnRenamed("user_id", "query_id")
    truth = (
        _cells(counted, log)
        .join(candidates, "item_id", "left_semi")
        .join(had.where("hides"), ["query_id", "item_id"], "left_anti")
    )
    if len(job.log_names) > 1:  # those who have only the target are no test of another domain
        in_a_source = had.groupBy("query_id").agg(
            F.bool_or(F.col("item_id").startswith(APART)).alias("is_in")
        )
        truth = truth.join(in_a_source.where("NOT is_in"), "query_id", "left_anti")
    return _sampled(counted, truth, asked, is_replay)


def _latest_items(counted: Counted, column: str, share: float, seed: int) -> DataFrame:
    """The latest of the items that are in use, at random where dates do not tell."""
    job, known = counted.job, content.counts_of(counted).known
    known = known.filter((numbers(known[column]) > 0) & np.asarray(known["in_scope"].is_valid()))
    order = np.lexsort(
        (
            unit_hashes(known["item_id"], seed),
            -np.nan_to_num(numbers(known["published"]) // DAY, nan=-np.inf),
        )
    )
    return from_columns(
        job.engine.spark, known.take(order[: math.ceil(share * len(order))]), "item_id string"
    )


def held_out_items(job: Job, asked: EvaluationSettings, seed: int) -> Split | None:
    """Hide the latest items from the item job.

    Nothing of the hidden items' co-views or events stays in the data.
    """
    counted = counted_of(job)
    if counted.usage is None:
        raise InputError("Evaluation needs `coviews`, `events` or `evaluation.truth`.")
    hidden = _latest_items(counted, "together", asked.holdout_share, seed)
    frames: dict[str, DataFrame] = {}
    for name, ends in (("coviews", ("item_a", "item_b")), ("events", ("item_id",))):
        for end in ends if name in job.data.frames else ():
            frames[name] = frames.get(name, job.data.frames[name]).join(
                F.broadcast(hidden.toDF(end)), end, "left_anti"
            )
    if (log := job.data.get("events")) is not None:
        truth = _co_views(counted, log, single(hidden.toArrow()[0]))
    else:
        assert counted.co_views
        truth = _as_truth(
            counted.co_views.emit(Edges.columns, "src string, dst string, count double")
        ).join(hidden, "item_id", "left_semi")
    rest = replace(job, data=replace(job.data.having(frames), new_items=hidden))
    old = counted.catalog.items.join(hidden, "item_id", "left_anti").select(
        F.col("item_id").alias("query_id")
    )
    return _sampled(counted_of(rest), truth.join(old, "query_id", "left_semi"), asked)


def held_out_events(job: Job, asked: EvaluationSettings, seed: int) -> Split | None:
    """For `personal`: all events of the latest items, and of some users if users have fields.

    With `scope: all`, a quarter as many items, and some events of every user too.
    """
    data = job.data
    share = asked.holdout_share
    is_hidden = F.lit(False)
    events = job.data.frames["events"]
    if job.settings.fields:
        data = replace(
            data,
            new_items=_latest_items(
                counted_of(job), "had", share / (4 if job.takes_all else 1), seed
            ),
        )
        events, is_hidden = rules.is_listed(events, data.new_items, "_new"), F.col("_new")  # type: ignore[arg-type]
    if job.settings.person_fields:
        is_hidden |= seeded_hash(seed, "user_id") < share
    if job.takes_all:
        is_hidden |= seeded_hash(seed, *PAIR) < share
    shown, hidden = (events.where(rows).drop("_new") for rows in (~is_hidden, is_hidden))
    return first_uses(
        replace(job, data=data.having({"events": keep(shown)})), hidden, asked, is_replay=False
    )


def fold(job: Job, asked: EvaluationSettings, number: int | None) -> Split | None:
    """Across domains: some shared users' target rows.

    Those of fold None are for tuning, and in no other.
    """
    seed, (target, *sources) = job.settings.seed, [job.data.frames[name] for name in job.log_names]
    is_chosen: Column = seeded_hash(seed, F.lit("validation"), "user_id") < VALIDATION_SHARE
    if number is not None:
        is_chosen = ~is_chosen & (
            F.floor(seeded_hash(seed, F.lit("fold"), "user_id") * asked.folds) == number
        )
    rows = target.where(is_chosen).join(
        together(*(source.select("user_id") for source in sources)), "user_id", "left_semi"
    )
    if asked.protocol != "cold":
        user = Window.partitionBy("user_id")
        rows = rows.withColumn("_at", F.dense_rank().over(user.orderBy(seeded_hash(seed, *PAIR))))
        rows = (
            rows.withColumn("_kept", F.round(F.max("_at").over(user) * KEPT_SHARE))
            .where("_at > _kept")
            .drop("_at", "_kept")
        )
    rows = keep(rows)
    return against(without(job, rows), rows, asked)
