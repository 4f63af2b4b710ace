"""A split: a job without some of its data, and that data as the truth."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import from_columns, keep, seeded_hash, together
from coldrec_spark.errors import InputError
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.kernels.text import unit_hashes
from coldrec_spark.kernels.vectors import numbers, single
from coldrec_spark.model.events.histories import APART
from coldrec_spark.pipeline import co_use, rules
from coldrec_spark.pipeline.content_job import ContentJob
from coldrec_spark.pipeline.data import ITEM, Inputs
from coldrec_spark.pipeline.events import Events, log_rows
from coldrec_spark.pipeline.job import Job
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
    job: Job[Any]
    truth: pd.DataFrame
    """`query_id, item_id, count`, and for users `rating`. A low rating has the count 0.

    Bound: evaluation.max_queries queries.
    """
    whole: DataFrame
    """The same of all queries."""
    is_replay: bool = False


def given_truth(inputs: Inputs, source: Source, job: Job[Any]) -> DataFrame:
    """Without the rows whose item the catalog lacks."""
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
        spelled = " Some would be in another spelling, as 150.0 is of 150." * bool(
            rules.misspelt(truth, catalog, "item_id")[2]
        )
        warn(
            f"{strays:,} of the {rows:,} rows of evaluation.truth name an item that is not in the "
            f"catalog, and are left out.{spelled}"
        )
    return known


def without(job: Job[Any], truth: DataFrame) -> Job[Any]:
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


def against(job: Job[Any], truth: DataFrame, asked: EvaluationSettings) -> Split | None:
    """`truth` is pairs for the item job, and else events."""
    if job.settings.KEY != "query_id":
        return _sampled(job, _cells(job, truth), asked)
    return _sampled(
        job, truth if "count" in truth.columns else truth.withColumn("count", F.lit(1.0)), asked
    )


@stage("truth")
def _sampled(
    job: Job[Any], truth: DataFrame, asked: EvaluationSettings, is_replay: bool = False
) -> Split | None:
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
        .where(F.col("all") >= asked.min_count * is_for_items)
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
        job = job.changed(
            data=replace(
                job.data.having({"queries": ids}), sizes={**job.data.sizes, "queries": len(rows)}
            )
        )
    return Split(job, rows, truth, is_replay)


def _events(job: Job[Any], log: DataFrame) -> Events:
    return Events.of(
        job.engine,
        [log_rows(log, None)],
        job.data.sizes[job.log_names[0]],
        replace(job.meaning, start=None),
    )


def _cells(job: Job[Any], log: DataFrame) -> DataFrame:
    cells = _events(job, log).cells.where("strength != 0")
    return cells.select(
        F.col("user_id").alias("query_id"),
        "item_id",
        (F.col("strength") > 0).cast("double").alias("count"),
        "rating",
    )


def _co_views(job: ContentJob[Any], log: DataFrame, items: pa.Array) -> DataFrame:
    """`query_id, item_id, count`: how many used each item together with one of `items`."""
    events = _events(job, log)
    how = (
        1,
        events.totals.usual,
        job.most_likes,
        job.meaning.window or 0.0,
        MAX_TRUE_ITEMS,
        job.settings.seed,
        True,
    )
    pairs = co_use.from_events(events, co_use.Counting(items.sort(), np.ones(len(items)), *how))
    return _as_truth(pairs.emit(Edges.columns, "src string, dst string, count double"))


def _as_truth(edges: DataFrame) -> DataFrame:
    return edges.toDF("query_id", "item_id", "count").where("query_id != item_id")


def replayed(
    whole: Job[Any], moment: int, horizon: float, asked: EvaluationSettings
) -> Split | None:
    """The job as of an earlier moment, and what was then used for the first time."""
    data, time = whole.data, F.unix_seconds("time")
    frames = {
        name: log.where(F.coalesce(time <= moment, F.lit(True)))
        for name, log in data.logs.items()
        if "time" in log.columns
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
    job: Job[Any], log: DataFrame, asked: EvaluationSettings, is_replay: bool
) -> Split | None:
    """The truth is what the log holds of the job's candidates."""
    candidates = job.catalog.select("is_candidate").select("item_id")
    if isinstance(job, ContentJob) and job.is_for_items:
        queries = (
            job.data.get("queries") or job.catalog.select("true" if job.takes_all else "NOT is_new")
        ).select(F.col("item_id").alias("query_id"))
        truth = _co_views(job, log, single(candidates.toArrow()[0])).join(
            queries, "query_id", "left_semi"
        )
        return _sampled(job, truth, asked, is_replay)
    had = job.events.cells.withColumnRenamed("user_id", "query_id")
    truth = (
        _cells(job, log)
        .join(candidates, "item_id", "left_semi")
        .join(had.where("hides"), ["query_id", "item_id"], "left_anti")
    )
    if len(job.log_names) > 1:  # those who have only the target are no test of another domain
        in_a_source = had.groupBy("query_id").agg(
            F.bool_or(F.col("item_id").startswith(APART)).alias("is_in")
        )
        truth = truth.join(in_a_source.where("NOT is_in"), "query_id", "left_anti")
    return _sampled(job, truth, asked, is_replay)


def _latest_items(job: ContentJob[Any], column: str, share: float, seed: int) -> DataFrame:
    """Of those that are in use, and at random where dates do not tell."""
    known = job.known.filter(
        (numbers(job.known[column]) > 0) & np.asarray(job.known["in_scope"].is_valid())
    )
    order = np.lexsort(
        (
            unit_hashes(known["item_id"], seed),
            -np.nan_to_num(numbers(known["published"]) // DAY, nan=-np.inf),
        )
    )
    return from_columns(
        job.engine.spark, known.take(order[: math.ceil(share * len(order))]), "item_id string"
    )


def held_out_items(job: ContentJob[Any], asked: EvaluationSettings, seed: int) -> Split | None:
    """For the item job. Nothing of the hidden items' co-views or events stays in the data."""
    if job.graph is None:
        raise InputError("Evaluation needs `coviews`, `events` or `evaluation.truth`.")
    hidden = _latest_items(job, "together", asked.holdout_share, seed)
    frames: dict[str, DataFrame] = {}
    for name, ends in (("coviews", ("item_a", "item_b")), ("events", ("item_id",))):
        for end in ends if name in job.data.frames else ():
            frames[name] = frames.get(name, job.data.frames[name]).join(
                F.broadcast(hidden.toDF(end)), end, "left_anti"
            )
    if (log := job.data.get("events")) is not None:
        truth = _co_views(job, log, single(hidden.toArrow()[0]))
    else:
        truth = _as_truth(
            job.graph.emit(Edges.columns, "src string, dst string, count double")
        ).join(hidden, "item_id", "left_semi")
    rest = replace(job, data=replace(job.data.having(frames), new_items=hidden))
    old = job.catalog.items.join(hidden, "item_id", "left_anti").select(
        F.col("item_id").alias("query_id")
    )
    return _sampled(rest, truth.join(old, "query_id", "left_semi"), asked)


def held_out_events(job: ContentJob[Any], asked: EvaluationSettings, seed: int) -> Split | None:
    """For `personal`: all events of the latest items, and of some users if users have fields.

    With `scope: all`, a quarter as many items, and some events of every user too.
    """
    data = job.data
    share = asked.holdout_share
    is_hidden = F.lit(False)
    events = job.data.frames["events"]
    if job.settings.fields:
        data = replace(
            data, new_items=_latest_items(job, "had", share / (4 if job.takes_all else 1), seed)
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


def fold(job: Job[Any], asked: EvaluationSettings, number: int | None) -> Split | None:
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
        together(*(one.select("user_id") for one in sources)), "user_id", "left_semi"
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
