"""Row blocks: users or items packed once into Python objects, cached, and passed over many times.

A pass broadcasts small matrices, calls a function on each block, and adds up the results.
With more than a few tasks the sums are made by item range on the executors,

    task 0   [ items 0-9k | 10k-19k | 20k-29k ]
    task 1   [ items 0-9k | 10k-19k | 20k-29k ]
                   +          +         +         -> the driver gets one copy

where `treeAggregate` would send the driver many. A round trip costs about the same whatever it
does, so solvers are written to need few.
"""

from __future__ import annotations

import math
import operator
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame

from coldrec_spark.core.kernels.passes import add_up
from coldrec_spark.engine.broadcast import Broadcast, broadcast
from coldrec_spark.engine.frames import Columns, keep, map_batches
from coldrec_spark.engine.kind import is_connect
from coldrec_spark.engine.properties import meanwhile
from coldrec_spark.engine.runtime import Engine

if TYPE_CHECKING:
    from pyspark import RDD

B = TypeVar("B")
C = TypeVar("C")
MAX_DRIVER_COPIES = 4
PIECE_BYTES = 1 << 24
Pass = Callable[..., tuple[Any, ...]]
Piece = tuple[tuple[int, int], Any]
"""(the number of a result's part, the number of a range of its rows), and a sum."""
_PIECES = "part int, span int, piece binary"
_dumps = partial(pickle.dumps, protocol=5)


@dataclass(frozen=True, eq=False)
class RowBlocks(Generic[B]):
    _engine: Engine
    _packed: DataFrame
    """One row in each partition, which `_load` turns into the block."""
    _load: Callable[[Any], B]

    @staticmethod
    def pack(
        engine: Engine, rows: DataFrame, key: str, size: int, pack: Callable[[pa.Table], C]
    ) -> RowBlocks[C]:
        """Hash the rows into blocks by their key, and turn each block into one object.

        `size` is about the bytes of all rows.
        """
        rounds = math.ceil(size / (engine.settings.block_mb * 2**20 * engine.partitions))
        blocks = max(1, rounds) * engine.partitions  # as many for each task

        def pack_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            if found := [batch for batch in batches if batch.num_rows]:
                yield pa.record_batch({"block": [_dumps(pack(pa.Table.from_batches(found)))]})

        packed = rows.repartition(blocks, key).mapInArrow(pack_partition, "block binary")
        # Under any other limit Spark measures its batch after each row, which doubles the cost.
        with meanwhile(engine.spark, "spark.sql.execution.arrow.maxBytesPerBatch", str(2**31 - 1)):
            return RowBlocks(engine, keep(packed), pickle.loads)

    def map(self, function: Callable[..., C], *arguments: Any) -> RowBlocks[C]:
        """New blocks: `function(block, *arguments)` of each, computed at their first use."""
        sent, load = broadcast(self._engine.spark, arguments), self._load
        return RowBlocks(self._engine, self._packed, lambda one: function(load(one), *sent.value))

    def emit(self, function: Callable[..., Columns], schema: str, *arguments: Any) -> DataFrame:
        """The rows that `function(block, *arguments)` gives for each block."""
        sent, load = broadcast(self._engine.spark, arguments), self._load

        def apply(batch: pa.Table) -> Columns:
            (packed,) = batch["block"]
            return function(load(packed.as_buffer()), *sent.value)

        return map_batches(self._packed, apply, schema)

    def sum(self, function: Pass, *arguments: Any) -> tuple[Any, ...]:
        """One pass: the sums, part by part, of `function(block, *arguments)`.

        No part may have a row per user. Bound: MAX_DRIVER_COPIES times the result.
        """
        tasks = self._engine.partitions
        ranges = tasks if tasks > MAX_DRIVER_COPIES else 1
        by = self._sum_by_arrow if is_connect(self._engine.spark) else self._sum_by_rdd
        pieces: dict[int, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for (number, at), piece in sorted(
            by(function, arguments, ranges), key=lambda pair: pair[0]
        ):
            pieces[number][at].append(piece)
        parts = [[reduce(operator.add, same) for same in part.values()] for part in pieces.values()]
        return tuple(np.concatenate(part) if len(part) > 1 else part[0] for part in parts)

    @cached_property
    def _cached_frame(self) -> DataFrame:
        loaded = self.emit(lambda block: {"block": [_dumps(block)]}, "block binary")
        return keep(loaded, eager=False).coalesce(self._engine.partitions)

    def _sum_by_arrow(self, function: Pass, arguments: tuple[Any, ...], ranges: int) -> list[Piece]:
        sent = broadcast(self._engine.spark, arguments)

        def of_task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            blocks = (one.as_buffer() for batch in batches for one in batch["block"])
            return map(_as_row, _partial_sums(function, sent, ranges, blocks))

        sums = self._cached_frame.mapInArrow(of_task, _PIECES)
        if ranges > 1:
            sums = sums.groupBy("part", "span").applyInArrow(_added, _PIECES)
        return _from_rows(sums.toArrow())

    @cached_property
    def _cached_rdd(self) -> RDD[bytes]:
        """In Python's own form, which a pass reads without the JVM converting or copying it."""
        load, rows = self._load, self._packed.coalesce(self._engine.partitions).rdd
        return rows.map(lambda row: _dumps(load(row[0]))).persist(StorageLevel.DISK_ONLY)

    def _sum_by_rdd(self, function: Pass, arguments: tuple[Any, ...], ranges: int) -> list[Piece]:
        sent = self._engine.spark.sparkContext.broadcast(arguments)
        sums = self._cached_rdd.mapPartitions(partial(_partial_sums, function, sent, ranges))
        if ranges > 1:
            sums = sums.reduceByKey(operator.add, ranges, partitionFunc=lambda key: key[1])
        try:
            return sums.collect()
        finally:
            sent.destroy()


def _partial_sums(
    function: Pass, sent: Broadcast[tuple[Any, ...]], ranges: int, blocks: Iterable[bytes]
) -> Iterator[Piece]:
    total = add_up(function(pickle.loads(block), *sent.value) for block in blocks)
    for number, part in enumerate(total):
        pieces = [part]
        if isinstance(part, np.ndarray) and part.ndim > 0:
            pieces = np.array_split(part, max(ranges, 1 + part.nbytes // PIECE_BYTES))
        yield from (((number, at), piece) for at, piece in enumerate(pieces))


def _as_row(found: Piece) -> pa.RecordBatch:
    numbers = [pa.array([number], pa.int32()) for number in found[0]]
    return pa.record_batch([*numbers, pa.array([_dumps(found[1])])], ["part", "span", "piece"])


def _from_rows(rows: pa.Table) -> list[Piece]:
    keys = zip(rows["part"].to_pylist(), rows["span"].to_pylist(), strict=True)
    return list(zip(keys, (pickle.loads(one.as_py()) for one in rows["piece"]), strict=True))


def _added(rows: pa.Table) -> pa.Table:
    keys, pieces = zip(*_from_rows(rows), strict=True)
    return pa.Table.from_batches([_as_row((keys[0], reduce(operator.add, pieces)))])
