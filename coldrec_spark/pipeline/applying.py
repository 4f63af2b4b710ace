"""The last step of every job: the model's lists, for each batch of queries."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from coldrec_spark import columns
from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.broadcast import Broadcast, broadcast
from coldrec_spark.engine.frames import seeded_hash
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.topk import block_by_block
from coldrec_spark.errors import ConfigError
from coldrec_spark.kernels.arrays import Index, single
from coldrec_spark.model import lists
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.method import Model
from coldrec_spark.model.request import Exposure, Request
from coldrec_spark.model.variants import candidates_of
from coldrec_spark.pipeline.catalog import BYTES_PER_ITEM
from coldrec_spark.pipeline.job import Batch, Counted, Fitted, QueryRows, Results
from coldrec_spark.progress import stage

Tables = Callable[[Model, pa.Table, list[CandidateBlock], Request], Batch]
EXPOSURE_SAMPLE = 20_000
BYTES_PER_PAIR = 0.02
"""In the kernel, a pair of a query and a candidate is as much work as reading this."""
BYTES_PER_ROW = 150
"""Of a list, with its reasons."""
BLOCKS_PER_TASK = 4
MOST_BYTES_PER_CANDIDATE = 1 << 18


@dataclass(frozen=True, eq=False)
class Offer:
    """A model and its candidates, ready on the executors."""

    counted: Counted
    fitted: Fitted
    model: Broadcast[Model]
    blocks: Blocks[CandidateBlock]
    merged: list[CandidateBlock] | None
    """All candidates as one block, or as none. Bound: engine.broadcast_mb, and else None."""

    def in_one_block(self, what: str) -> list[CandidateBlock]:
        if self.merged is None:
            raise ConfigError(
                f"{what} need all candidates in one piece: set engine.broadcast_mb: "
                f"{(self.blocks.size() >> 20) + 1}, or allow fewer."
            )
        return self.merged


@stage("candidates")
def offer_of(counted: Counted, fitted: Fitted, rows: DataFrame) -> Offer:
    """`rows` are the candidates, as the model takes them."""
    engine, size = counted.job.engine, counted.catalog.candidates
    model, count = broadcast(engine.spark, fitted.model), engine.blocks(size * 5 * BYTES_PER_ITEM)
    rows = rows.repartition(count) if count > 1 else rows.coalesce(1)
    blocks = Blocks.of(engine, rows, count, lambda batch: candidates_of(model.value, batch)).kept()
    is_small = count == 1 and engine.can_broadcast(size * MOST_BYTES_PER_CANDIDATE)
    if not (is_small or engine.can_broadcast(blocks.size())):
        return Offer(counted, fitted, model, blocks, None)
    found = blocks.collect()
    return Offer(counted, fitted, model, blocks, [CandidateBlock.merged(found)] if found else [])


def lists_alone(
    model: Model, rows: pa.Table, blocks: list[CandidateBlock], request: Request
) -> Batch:
    return {columns.LISTS[model.settings.JOB]: lists.recommend(model, rows, blocks, request)}


def results_of(offer: Offer, queries: QueryRows, tables: Tables = lists_alone) -> Results:
    """`tables` makes a batch's rows, where all candidates are in one block."""
    settings = offer.counted.job.settings
    request = Request(settings.k, settings.moment, offer.counted.job.data.pins)
    if settings.explored.slots and offer.counted.catalog.eligible:
        request = replace(request, exposure=_exposure(offer, queries, request))
    with stage("top-k join"):
        batches = _joined(offer, queries, offer.counted.query_count, request, tables).kept()
    name, key = columns.LISTS[settings.JOB], settings.KEY
    rows = batches.emit(
        lambda batch: batch[name].rename_columns({"id": key}), lists.LISTS.replace("id", key, 1)
    )
    remembered = [frame for frame, _ in queries.remembered]
    return Results(
        offer.counted, offer.fitted, offer.blocks, offer.merged, batches, {name: rows}, remembered
    )


def rows_of(batches: Blocks[Batch], name: str, schema: str) -> DataFrame:
    return batches.emit(lambda batch: batch[name], schema)


def list_tasks(engine: Engine, queries: int, candidates: int, k: int) -> int:
    """Enough for the work, and so many that each gives the JVM at most BLOCKS_PER_TASK blocks."""
    tasks = engine.tasks(queries * candidates * BYTES_PER_PAIR)
    size = queries * min(k, candidates) * BYTES_PER_ROW
    if engine.handover.has_room(2 * size):  # the size is an estimate
        return tasks
    return max(tasks, engine.blocks(size / BLOCKS_PER_TASK))


@stage("exploration")
def _exposure(offer: Offer, queries: QueryRows, request: Request) -> Exposure:
    """The lists of a sample show in how many lists each item would be."""
    settings, every = offer.counted.job.settings, offer.counted.query_count
    share = min(EXPOSURE_SAMPLE / max(every, 1), 1)
    some = replace(queries, rows=queries.rows.where(seeded_hash(settings.seed, "id") < share))
    batches = _joined(offer, some, int(every * share), request, lists_alone)
    shown = (
        rows_of(batches, columns.LISTS[settings.JOB], lists.LISTS)
        .groupBy("item_id")
        .count()
        .toArrow()
    )
    counts = np.asarray(shown["count"]) / share
    return Exposure(
        Index(single(shown["item_id"])), counts, counts.sum() // offer.counted.catalog.eligible
    )


def _joined(
    offer: Offer, queries: QueryRows, size: int, request: Request, tables: Tables
) -> Blocks[Batch]:
    engine, model, rows, count = (
        offer.counted.job.engine,
        offer.model,
        queries.rows,
        queries.partitions,
    )
    if offer.merged == []:
        return Blocks.of(engine, rows.limit(0), 1, dict)
    if (tasks := list_tasks(engine, size, offer.counted.catalog.candidates, request.k)) > count:
        rows, count = rows.repartition(tasks), tasks
    asked = broadcast(engine.spark, (offer.merged or [], request))
    if offer.merged is not None:
        return Blocks.of(
            engine, rows, count, lambda batch: tables(model.value, batch, *asked.value)
        )
    name = columns.LISTS[offer.counted.job.settings.JOB]

    def search(batch: pa.Table, block: CandidateBlock) -> pa.Table:
        return lists.found_in(model.value, batch, block, asked.value[1])

    def merge(batch: pa.Table, found: list[pa.Table]) -> Batch:
        return {name: lists.merged(model.value, batch, found, asked.value[1])}

    return block_by_block(Blocks.of_batches(engine, rows, count), offer.blocks, search, merge)
