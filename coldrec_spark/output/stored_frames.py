"""A fit and a run's snapshot as DataFrames in the form that `stored` describes, and back."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark import columns, storable
from coldrec_spark.engine import paths
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.engine.frames import from_columns, keep, map_batches, map_tasks, together
from coldrec_spark.engine.handover import Handover
from coldrec_spark.engine.properties import with_property
from coldrec_spark.model.rules.availability import RULE_VALUES
from coldrec_spark.output.store import Store
from coldrec_spark.pipeline.data import Data
from coldrec_spark.pipeline.job import Fitted, Results
from coldrec_spark.pipeline.tf_idf import spark_s_stop_words
from coldrec_spark.progress import stage
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.stored import lineage, parts, user_rules
from coldrec_spark.stored.amendment import Amendment
from coldrec_spark.stored.parts import SCHEMA, Snapshot
from coldrec_spark.stored.stamps import Stamp
from coldrec_spark.stored.tables import RowsInMemory
from coldrec_spark.stored.upgrade.rows import upgrade

TASK_BYTES = 64 << 20
"""The driver's rows travel inside a task, and a cluster refuses a task of over 128 MB."""
PLAN_BYTES = 1 << 20
"""Spark Connect puts smaller pieces into the plan, all of which must fit one gRPC message."""
_RULE_PARTS = (
    parts.CURRENT,
    parts.CURRENT_RULES,
    parts.CURRENT_VALUES,
    parts.BLOCKED,
    parts.ELIGIBLE,
    parts.EXCLUDED,
)


@dataclass(frozen=True)
class Saved:
    fitted: Fitted
    stamp: Stamp
    """Of the lists that it is live with."""
    blobs: frozenset[str]


def model_rows(
    spark: SparkSession, fitted: Fitted, settings: JobSettings
) -> tuple[DataFrame, frozenset[str]]:
    """With the names of its blobs."""
    rows = parts.rows_of(parts.HEADER, replace(fitted.model, settings=settings))
    more = [_streams(parts.NEIGHBORS, fitted.neighbors)] if fitted.neighbors is not None else []
    return together(*from_driver(spark, rows), *more), parts.blobs_in(RowsInMemory(rows))


@stage("loading the model")
def load(store: Store, job: str) -> Saved:
    """Load a stored model. All but its neighbours was on a driver when it was stored."""
    table, stamp = lineage.live_model(store, job)
    rows, frame = (
        upgrade(table, str(stamp.model_run_id), stop_words=spark_s_stop_words),
        table.frame,
    )
    ((model,),), neighbors = parts.values_in([rows], parts.HEADER), None
    if isinstance(rows, RowsInMemory):
        frame = together(*from_driver(store.spark, rows.matching("part", [parts.NEIGHBORS])))
    if (
        job == "items"
        and not (streams := frame.where(F.col("part") == parts.NEIGHBORS).select("data")).isEmpty()
    ):
        # Copied, so that a rival's commit cannot take them away in mid-run.
        neighbors = keep(map_batches(streams, _decoded, paths.NEIGHBORS))
    return Saved(
        Fitted(model, neighbors), stamp, parts.blobs_in(rows) if rows is table else frozenset()
    )


def snapshot_rows(results: Results, snapshot: Snapshot, held: Collection[str]) -> DataFrame:
    job = results.counted.job
    first, *rest = from_driver(job.engine.spark, parts.rows_of(parts.HEADER, snapshot, held))
    frames = [
        first,
        results.candidates.emit(lambda block: parts.rows_of(parts.BLOCK, block), SCHEMA),
        item_rows(parts.ITEM, results.counted.catalog.items),
        *rule_rows(job.data),
    ]
    rules = job.settings.rules
    if rules.same or rules.group or rules.near or rules.boosts or job.settings.variants:
        values = results.counted.catalog.items.select("item_id", *RULE_VALUES)
        frames.append(_streams(parts.VALUES, values))
    frames += [_streams(parts.QUERIES, rows) for rows in results.remembered]
    return together(together(*frames).coalesce(results.candidates.count), *rest)


def under_current_rules(
    snapshot: DataFrame, amendment: Amendment, facts: DataFrame, data: Data
) -> DataFrame:
    """An earlier run's snapshot with today's rules, for a rollback."""
    return together(
        snapshot.where(~F.col("part").isin(*_RULE_PARTS)),
        *from_driver(snapshot.sparkSession, parts.rows_of(parts.CURRENT_RULES, amendment)),
        item_rows(parts.CURRENT, facts),
        _streams(parts.CURRENT_VALUES, facts.select("item_id", *RULE_VALUES)),
        *rule_rows(data),
    )


def item_rows(part: str, facts: DataFrame) -> DataFrame:
    return facts.select(
        F.lit(part).alias("part"),
        F.col("item_id").alias("id"),
        F.struct(*parts.FACTS).alias("item"),
    )


def rule_rows(data: Data) -> list[DataFrame]:
    """The rules' tables, apart from those that name users.

    An empty id says that the table is given.
    """
    rules, frames = data.under("rules"), []
    for part in {parts.BLOCKED, parts.ELIGIBLE} & {*rules}:
        ids = rules[part].select(F.col("item_id").alias("id"))
        frames.append(ids.union(ids.sparkSession.sql("SELECT ''")).withColumn("part", F.lit(part)))
    if "exclusions" in rules and "query_id" in (pairs := rules["exclusions"]).columns:
        by_query = pairs.groupBy(F.col("query_id").alias("item_id")).agg(
            F.collect_set("item_id").alias("excluded")
        )
        frames.append(_streams(parts.EXCLUDED, by_query))
    return frames


def user_rule_tables(spark: SparkSession, job: str, data: Data) -> dict[str, DataFrame]:
    """The table of the pins and the exclusions that name users, by its name, if there are any."""
    if job not in columns.USER_RULES:
        return {}
    frames = []
    if (pins := user_rules.own_pins(data.pins)) is not None:
        frames.append(from_columns(spark, pins, user_rules.SCHEMA))
    if data.sizes.get("rules.exclusions"):
        blanks = {"rank": "int", "from": "long", "until": "long"}
        cells = (F.lit(None).cast(kind).alias(name) for name, kind in blanks.items())
        frames.append(data.frames["rules.exclusions"].select("user_id", "item_id", *cells))
    return {columns.USER_RULES[job]: together(*frames)} if frames else {}


def from_driver(spark: SparkSession, rows: pa.Table, most: int = TASK_BYTES) -> list[DataFrame]:
    """At least one frame. Its rows travel in pieces of at most `most` bytes and one more row."""
    ends = np.cumsum(np.asarray(pc.binary_length(rows["data"]).fill_null(0)))
    edges = [0, *(np.flatnonzero(np.diff(ends // most)) + 1).tolist(), rows.num_rows]
    if len(edges) > 2 and Handover.of(spark).has_room(rows.nbytes):
        sent, one_task = broadcast(spark, rows), spark.range(0, 1, 1, 1)
        return [map_tasks(one_task, lambda _: copied_pieces(sent.value, edges), SCHEMA)]
    with with_property(spark, "spark.sql.session.localRelationCacheThreshold", str(PLAN_BYTES)):
        return [from_columns(spark, piece, SCHEMA) for piece in copied_pieces(rows, edges)]


def copied_pieces(rows: pa.Table, edges: list[int]) -> Iterator[pa.Table]:
    """A mere slice would keep its offsets, which past 2 GiB do not fit Spark's `binary`."""
    for start, end in pairwise(edges):
        yield rows.take(np.arange(start, end))


def _streams(part: str, rows: DataFrame) -> DataFrame:
    return map_batches(rows, lambda batch: parts.stream_row(part, batch), SCHEMA)


def _decoded(batch: pa.Table) -> pa.Table:
    return pa.concat_tables(storable.from_bytes(piece.as_py()) for piece in batch["data"])
