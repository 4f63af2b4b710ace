"""The top-k join: every batch of queries meets every block of candidates. It is exact.

Candidates that fit the byte budget are merged into one block and broadcast, and the queries do
not move. Larger ones stay in their blocks, each pair of a batch and a block is one call of the
kernel, and the batch's partial lists are merged:

                 block 0   block 1
        batch 0 |  top k  |  top k  | -> merge
        batch 1 |  top k  |  top k  | -> merge

The price is a copy of each side for each part of the other. A join on terms would shuffle a row
for every pair that shares a term, which is nearly every pair.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.frames import Columns, keep, map_tasks

B = TypeVar("B")
C = TypeVar("C")


def block_by_block(
    queries: Blocks[pa.Table],
    candidates: Blocks[B],
    search: Callable[[pa.Table, B], pa.Table],
    merge: Callable[[pa.Table, list[pa.Table]], C],
) -> Blocks[C]:
    """`merge` gets a batch of queries, and what `search` found for it in each block."""
    batches = keep(queries.frame.withColumn("batch", F.monotonically_increasing_id()))
    tiles = batches.toDF("queries", "batch").crossJoin(
        candidates.frame.hint("shuffle_replicate_nl")
    )

    def of_tiles(rows: Iterator[pa.Table]) -> Iterator[Columns]:
        for some in rows:
            for asked, batch, block in zip(*some.columns, strict=True):
                found = search(pickle.loads(asked.as_buffer()), pickle.loads(block.as_buffer()))
                yield {"batch": [batch.as_py()], "block": [pickle.dumps(found)]}

    def of_batch(asked: pa.Table, found: pa.Table) -> pa.Table:
        parts: list[Any] = [pickle.loads(stored.as_py()) for stored in found["found"]]
        return pa.table(
            {"block": [pickle.dumps(merge(pickle.loads(asked["block"][0].as_py()), parts))]}
        )

    found = map_tasks(tiles, of_tiles, "batch long, block binary").toDF("of", "found")
    left = batches.repartition(queries.count, "batch").groupBy("batch")
    right = found.repartition(queries.count, "of").groupBy("of")
    return Blocks(
        queries.engine, queries.count, left.cogroup(right).applyInArrow(of_batch, "block binary")
    )


def first_rows(frame: DataFrame, keys: list[str], order: list[Column], count: int) -> DataFrame:
    """Each key's first rows in the given order, numbered in `rank`."""
    rank = F.row_number().over(Window.partitionBy(*keys).orderBy(*order))
    return frame.withColumn("rank", rank).where(F.col("rank") <= count)
