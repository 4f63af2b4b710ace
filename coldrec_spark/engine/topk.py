"""The top-k join: for each query, the candidates with the largest dot products. It is exact.

Both sides have `id`, and any of these columns:

    indices, values   the sparse part: array<long>, array<float>
    dense             the dense part: array<float>
    factor            a score is multiplied by min(the query's, the candidate's)
    match             a query with a value takes only candidates with the same one
    exclude           queries: the ids that must not be in the list
    group             candidates: at most `cap` of one group enter a list
    prior             candidates: lists are filled up in this order, with score 0
    labels            the name of each sparse entry, for reasons

Candidates that fit the byte budget are packed once on the driver and broadcast, and the queries
do not move. Larger ones are cut into blocks by a hash of the id, the queries into groups, and
each tile is one call of the kernel:

                 block 0   block 1
        group 0 |  top k  |  top k  | -> merge
        group 1 |  top k  |  top k  | -> merge

The price is a shuffle of each side once for each part of the other. A join on terms would
shuffle a row for every pair that shares a term, which is nearly every pair.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.core.kernels import topk as kernel
from coldrec_spark.core.kernels.topk import Block, Explainer
from coldrec_spark.core.kernels.vectors import entry_rows, flatten, lookup
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.engine.frames import Columns, keep, map_batches, table_maker, totals
from coldrec_spark.engine.runtime import Engine

MAX_HITS_PER_TILE = 2_000_000
LISTS = (
    "query_id string, rank int, item_id string, score double, prior double, reasons array<string>"
)


def top_k_join(
    engine: Engine,
    queries: DataFrame,
    candidates: DataFrame,
    k: int,
    cap: int = 0,
    explain: Explainer | None = None,
    may_broadcast: bool = True,
) -> DataFrame:
    """Returns `query_id, rank, item_id, score, prior, reasons`.

    `may_broadcast=False` keeps the candidates off the driver however small they are.
    """
    search = partial(kernel.search, k=k, cap=cap, kernel=engine.settings.kernel, explain=explain)
    lists, blocks = _over_blocks(engine, queries, candidates, search, LISTS, k, may_broadcast)
    if blocks == 1:
        return lists
    order = [F.desc("score"), F.when(F.col("score") == 0, F.col("prior")).desc(), F.asc("item_id")]
    if cap and "group" in candidates.columns:
        groups = candidates.select(F.col("id").alias("item_id"), "group")
        in_group = F.row_number().over(Window.partitionBy("query_id", "group").orderBy(*order))
        lists = lists.join(groups, "item_id", "inner").withColumn("in_group", in_group)
        lists = lists.where(F.col("group").isNull() | (F.col("in_group") <= cap))
    return first_rows(lists.drop("group", "in_group"), "query_id", order, k)


def nearest_lists(engine: Engine, queries: DataFrame, candidates: DataFrame, k: int) -> DataFrame:
    """The join without rules or reasons, as `id, ids, scores`, for the queries that have any."""
    search = partial(kernel.nearest_lists, k=k, kernel=engine.settings.kernel)
    schema = "id string, ids array<string>, scores array<double>"
    lists, blocks = _over_blocks(engine, queries, candidates, search, schema, k, True)
    if blocks == 1:
        return lists
    hits = lists.select("id", F.inline(F.arrays_zip("ids", "scores")))
    hits = first_rows(hits, "id", [F.desc("scores"), F.asc("ids")], k)
    rows = hits.groupBy("id").agg(F.collect_list(F.struct("ids", "scores")).alias("hits"))
    return rows.select("id", "hits.ids", "hits.scores")


def first_rows(frame: DataFrame, key: str, order: list[Column], count: int) -> DataFrame:
    """Each key's first rows in the given order, numbered in `rank`."""
    rank = F.row_number().over(Window.partitionBy(key).orderBy(*order))
    return frame.withColumn("rank", rank).where(F.col("rank") <= count)


def score_pairs(engine: Engine, queries: DataFrame, candidates: DataFrame, width: int) -> DataFrame:
    """Score each query against the ids in its `wanted` column, about `width` of them.

    Returns `query_id, item_id, score`, with no row for an id that is no candidate.
    """

    def score(batch: pa.Table, block: Block) -> Columns:
        offsets, wanted = flatten(batch["wanted"])
        rows = lookup(wanted, block.ids)
        query, rows = entry_rows(offsets)[rows >= 0], rows[rows >= 0]
        asked, offered = block.queries(batch), block.candidates
        scores = kernel.pair_scores(asked.vectors, offered.vectors, query, rows)
        if len(asked.factor):
            scores *= np.minimum(asked.factor[query], offered.factor[rows])
        ids = {"query_id": batch["id"].take(query), "item_id": block.ids.take(rows)}
        return {**ids, "score": scores}

    schema = "query_id string, item_id string, score double"
    return _over_blocks(engine, queries, candidates, score, schema, width, True)[0]


def _over_blocks(
    engine: Engine,
    queries: DataFrame,
    candidates: DataFrame,
    function: Callable[[pa.Table, Block], Columns],
    schema: str,
    rows_per_query: int,
    may_broadcast: bool,
) -> tuple[DataFrame, int]:
    """Apply a function to all queries with each block of candidates. Also counts the blocks."""
    # toDF gives fresh column ids: Spark's cogroup loses columns that its two sides share.
    candidates = keep(candidates.toDF(*candidates.columns), eager=False)
    count, size = _measure(candidates)
    if count == 0:
        return engine.spark.createDataFrame([], schema), 1
    if may_broadcast and size <= engine.settings.broadcast_mb * 2**20:
        block = Block(candidates.toArrow())  # bound: engine.broadcast_mb
        _ = block.candidates.postings
        sent = broadcast(engine.spark, block)
        return map_batches(queries, lambda batch: function(batch, sent.value), schema), 1

    queries = keep(queries.toDF(*queries.columns), eager=False)
    query_count, query_size = _measure(queries)
    block_bytes = engine.settings.block_mb * 2**20
    blocks = math.ceil(size / block_bytes)
    groups = math.ceil(
        max(
            query_size / block_bytes,
            query_count * rows_per_query / MAX_HITS_PER_TILE,
            engine.partitions / blocks,
        )
    )
    make = table_maker(schema)
    empty = make(defaultdict(lambda: pa.nulls(0)))

    def tile(left: pa.Table, right: pa.Table) -> pa.Table:
        return make(function(left, Block(right))) if left.num_rows and right.num_rows else empty

    def tiled(frame: DataFrame, own: str, parts: int, other: str, copies: int) -> DataFrame:
        frame = frame.withColumn(own, F.pmod(F.xxhash64("id"), F.lit(parts)).cast("int"))
        frame = frame.withColumn(other, F.explode(F.sequence(F.lit(0), F.lit(copies - 1))))
        number = F.col("_group") * blocks + F.col("_block")
        tasks = min(blocks * groups, 16 * engine.partitions) * 2
        return frame.withColumn("_tile", number).repartition(tasks, "_tile")

    left = tiled(queries, "_group", groups, "_block", blocks).groupBy("_tile")
    right = tiled(candidates, "_block", blocks, "_group", groups).groupBy("_tile")
    return left.cogroup(right).applyInArrow(tile, schema), blocks


def _measure(frame: DataFrame) -> tuple[int, int]:
    """The rows, and an estimate of their bytes in Arrow."""
    entry_bytes = {"indices": 12, "dense": 4, "labels": 12, "exclude": 16, "wanted": 16}
    size = sum(
        (
            F.coalesce(F.array_size(name), F.lit(0)).cast("long") * width
            for name, width in entry_bytes.items()
            if name in frame.columns
        ),
        start=F.lit(64),
    )
    found = totals(frame, count=F.count("*"), size=F.sum(size))
    return found["count"], found["size"] or 0
