"""Row blocks: users packed once into Python objects, cached, and passed over many times.

A pass broadcasts small matrices, calls a function on each block, and adds up the results.
With more than a few tasks the sums are made by item range on the executors,

    task 0   [ items 0-9k | 10k-19k | 20k-29k ]
    task 1   [ items 0-9k | 10k-19k | 20k-29k ]
                   +          +         +         -> the driver gets one copy

where `treeAggregate` would send the driver many. A round trip costs about the same whatever it
does, so solvers are written to need few.
"""

from __future__ import annotations

import operator
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
from pyspark import RDD, StorageLevel
from pyspark.sql import DataFrame

from coldrec_spark.core.kernels.passes import add_up
from coldrec_spark.engine.frames import Columns, keep, map_batches, share
from coldrec_spark.engine.work import Work

B = TypeVar("B")
C = TypeVar("C")
MAX_DRIVER_COPIES = 4
_dumps = partial(pickle.dumps, protocol=5)


@dataclass(frozen=True)
class RowBlocks(Generic[B]):
    """The same blocks in two forms, as turning a frame's rows into Python's costs a pass."""

    _work: Work
    _packed: DataFrame
    """For `emit`: one row in each partition, which `_load` turns into the block."""
    _load: Callable[[Any], B]
    _pickled: RDD[bytes]
    """For `sum`, which caches it."""

    @staticmethod
    def pack(
        work: Work, rows: DataFrame, key: str, blocks: int, pack: Callable[[pa.Table], C]
    ) -> RowBlocks[C]:
        """Hash the rows into blocks by their key, and turn each block into one object."""

        def pack_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            if found := [batch for batch in batches if batch.num_rows]:
                yield pa.record_batch({"block": [_dumps(pack(pa.Table.from_batches(found)))]})

        packed = keep(rows.repartition(blocks, key).mapInArrow(pack_partition, "block binary"))
        pickled = packed.coalesce(work.partitions).rdd.map(operator.itemgetter(0))
        return RowBlocks(work, packed, pickle.loads, pickled)

    def map(self, function: Callable[..., C], *arguments: Any) -> RowBlocks[C]:
        """New blocks: `function(block, *arguments)` of each, computed at their first use."""
        shared, load = share(self._work.spark, arguments), self._load
        return RowBlocks(
            self._work,
            self._packed,
            lambda packed: function(load(packed), *shared.value),
            self._pickled.map(lambda block: _dumps(function(pickle.loads(block), *shared.value))),
        )

    def emit(self, function: Callable[..., Columns], schema: str, *arguments: Any) -> DataFrame:
        """The rows that `function(block, *arguments)` gives for each block."""
        shared, load = share(self._work.spark, arguments), self._load

        def apply(batch: pa.Table) -> Columns:
            (packed,) = batch["block"]
            return function(load(packed.as_buffer()), *shared.value)

        return map_batches(self._packed, apply, schema)

    def sum(self, function: Callable[..., tuple[Any, ...]], *arguments: Any) -> tuple[Any, ...]:
        """One pass: the sums, part by part, of `function(block, *arguments)`.

        No part may have a row per user. Bound: MAX_DRIVER_COPIES times the result.
        """
        shared = self._work.spark.sparkContext.broadcast(arguments)
        tasks = self._pickled.getNumPartitions()
        ranges = tasks if tasks > MAX_DRIVER_COPIES else 1

        def partial_sums(blocks: Iterable[bytes]) -> Iterator[tuple[tuple[int, int], Any]]:
            total = add_up(function(pickle.loads(block), *shared.value) for block in blocks)
            for number, part in enumerate(total):
                is_array = isinstance(part, np.ndarray) and part.ndim > 0
                for at, piece in enumerate(np.array_split(part, ranges) if is_array else [part]):
                    yield (number, at), piece

        sums = self._pickled.persist(StorageLevel.DISK_ONLY).mapPartitions(partial_sums)
        if ranges > 1:
            sums = sums.reduceByKey(operator.add, ranges, partitionFunc=lambda key: key[1])
        try:
            collected = sums.collect()
        finally:
            shared.destroy()
        pieces: dict[int, dict[int, list[Any]]] = {}
        for (number, at), piece in sorted(collected, key=lambda pair: pair[0]):
            pieces.setdefault(number, {}).setdefault(at, []).append(piece)
        parts = [[reduce(operator.add, same) for same in part.values()] for part in pieces.values()]
        return tuple(np.concatenate(part) if len(part) > 1 else part[0] for part in parts)
