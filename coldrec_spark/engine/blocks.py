"""Blocks: rows packed once into Python objects, cached, and passed over many times.

Spark sees one binary cell for each block, so a shuffle or a cache costs nothing by the row.
A pass broadcasts small matrices, calls a function on each block, and adds up the results.
With more than a few tasks the sums are made by item range on the executors,

    task 0   [ items 0-9k | 10k-19k | 20k-29k ]
    task 1   [ items 0-9k | 10k-19k | 20k-29k ]
                   +          +         +         -> the driver gets one copy

where `treeAggregate` would send the driver many. A round trip costs about the same whatever it
does, so solvers are written to need few, and on a single block they run within one task.
"""

from __future__ import annotations

import operator
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import count as counting
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import mmh3
import numpy as np
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.broadcast import Broadcast, broadcast
from coldrec_spark.engine.frames import (
    Columns,
    counts,
    in_large_tables,
    keep,
    map_batches,
    map_tasks,
    together,
)
from coldrec_spark.engine.handover import size_of
from coldrec_spark.engine.kind import is_connect
from coldrec_spark.engine.properties import with_property
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.kernels import switch
from coldrec_spark.kernels.passes import Deal, OneBlock, add_up

if TYPE_CHECKING:
    from pyspark import RDD

B = TypeVar("B")
C = TypeVar("C")
MAX_DRIVER_COPIES = 4
PIECE_BYTES = 1 << 24
Pass = Callable[..., tuple[Any, ...]]
Dumps = Callable[[Any], bytes]
Piece = tuple[tuple[int, int], Any]
"""(the number of a result's part, the number of a range of its rows), and a sum."""
_BATCH_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"
_BLOCK = "block binary"
_DEALT = "bucket int, block binary"
_PIECES = "part int, span int, piece binary"
_dumps = partial(pickle.dumps, protocol=5)


@dataclass(frozen=True, eq=False)
class Blocks(Generic[B]):
    engine: Engine
    count: int
    """Of partitions."""
    _packed: DataFrame
    _load: Callable[[Any], B] = pickle.loads
    _reads_rows: bool = False
    """Whether making them sends Python small rows, and not whole blocks."""

    @staticmethod
    def pack(
        engine: Engine, rows: DataFrame, key: str, size: int, pack: Callable[[pa.Table], C]
    ) -> Blocks[C]:
        """Hash the rows into blocks by their key, and turn each block into one object.

        `size` is about the bytes of all rows.
        """
        if (count := engine.blocks(size)) > 1:
            rows = rows.withColumn("_bucket", F.pmod(F.xxhash64(key), F.lit(count)).cast("int"))
        return Blocks.dealt(
            engine, rows, count, _by_bucket, lambda pieces: pack(pa.concat_tables(pieces))
        )

    @staticmethod
    def dealt(
        engine: Engine,
        rows: DataFrame,
        count: int,
        deal: Deal,
        gather: Callable[..., C],
        *arguments: Any,
    ) -> Blocks[C]:
        """What `regroup` does with blocks, with large tables of the rows."""
        sent, dumps = broadcast(engine.spark, arguments), engine.handover.dumps

        def pieces_of(batches: Iterator[pa.Table]) -> Iterator[Iterable[Any]]:
            return (deal(table, count, *sent.value) for table in in_large_tables(batches))

        def whole(batches: Iterator[pa.Table]) -> Iterator[Columns]:
            if pieces := [piece for (piece,) in pieces_of(batches)]:
                yield {"block": [dumps(gather(pieces, *sent.value))]}

        def of_task(batches: Iterator[pa.Table]) -> Iterator[Columns]:
            for pieces in pieces_of(batches):
                yield from _dealt(pieces, count, dumps)

        if count == 1:
            packed = map_tasks(rows.coalesce(1), whole, _BLOCK)
        else:
            dealt = map_tasks(rows, of_task, _DEALT)
            packed = _gathered(dealt, count, lambda pieces: gather(pieces, *sent.value), dumps)
        return Blocks(engine, count, packed, _reads_rows=True).kept()

    @staticmethod
    def of(engine: Engine, rows: DataFrame, count: int, pack: Callable[[pa.Table], C]) -> Blocks[C]:
        """An object for each batch of the rows, which are in `count` partitions."""
        dumps = engine.handover.dumps
        packed = map_batches(rows, lambda batch: {"block": [dumps(pack(batch))]}, _BLOCK)
        return Blocks(engine, count, packed, _reads_rows=True)

    @staticmethod
    def of_batches(engine: Engine, rows: DataFrame, count: int) -> Blocks[pa.Table]:
        """The rows' own Arrow batches, which are in about `count` partitions."""
        return Blocks.of(engine, rows, count, _itself)

    def kept(self) -> Blocks[B]:
        """Computed once, at their first use."""
        # Under any other limit Spark measures its batch after each row, which doubles the cost of
        # small rows. Whole blocks keep the limit, or a worker would be sent many at once.
        unlimited = with_property(self.engine.spark, _BATCH_BYTES, str(2**31 - 1))
        with unlimited if self._reads_rows else nullcontext():
            return Blocks(self.engine, self.count, keep(self.frame, eager=self.count > 1))

    @property
    def frame(self) -> DataFrame:
        """`block`: the pickles."""
        if self._load is pickle.loads:
            return self._packed
        dumps = self.engine.handover.dumps
        return self.emit(lambda block: {"block": [dumps(block)]}, _BLOCK)

    def map(self, function: Callable[..., C], *arguments: Any) -> Blocks[C]:
        """New blocks: `function(block, *arguments)` of each, computed at each use."""
        sent, load = broadcast(self.engine.spark, arguments), self._load

        def loaded(block: Any) -> C:
            return function(load(block), *sent.value)

        return Blocks(self.engine, self.count, self._packed, loaded, self._reads_rows)

    def emit(self, function: Callable[..., Columns], schema: str, *arguments: Any) -> DataFrame:
        """The rows that `function(block, *arguments)` gives for each block."""
        sent, load = broadcast(self.engine.spark, arguments), self._load

        def apply(batches: Iterator[pa.Table]) -> Iterator[Columns]:
            for packed in (cell for batch in batches for cell in batch["block"]):
                yield function(load(packed.as_buffer()), *sent.value)

        return map_tasks(self._packed, apply, schema)

    def collect(self) -> list[B]:
        """The caller bounds their size."""
        return [pickle.loads(cell.as_buffer()) for cell in self.frame.toArrow()["block"]]

    def regroup(
        self, deal: Deal, gather: Callable[..., C], *arguments: Any, at_least: int = 1
    ) -> Blocks[C]:
        """Deal the blocks' contents to as many new blocks, or to `at_least` so many.

        `deal(block, count, *arguments)` gives a piece for each of them, and `gather(pieces,
        *arguments)` makes one of its pieces.
        """
        if (count := max(self.count, at_least)) == 1:
            return self.map(
                lambda block, *given: gather([*deal(block, 1, *given)], *given), *arguments
            )
        return _regrouped([self], count, deal, gather, arguments)

    def joined(
        self, other: Blocks[Any], deal: Deal, gather: Callable[..., C], *arguments: Any
    ) -> Blocks[C]:
        """Regroup our blocks and the other's together."""
        return _regrouped([self, other], max(self.count, other.count), deal, gather, arguments)

    def solve(self, function: Callable[..., C], *arguments: Any) -> C:
        """`function(passes, *arguments)`: on the driver, or in one task if there is one block."""
        if self.count > 1:
            return function(self, *arguments)
        (found,) = self.map(
            lambda block, *given: function(OneBlock(block), *given), *arguments
        ).collect()
        return found

    def sum(self, function: Pass, *arguments: Any) -> tuple[Any, ...]:
        """One pass: the sums, part by part, of `function(block, *arguments)`.

        No part may have a row per user. Bound: MAX_DRIVER_COPIES times the result.
        """
        if is_connect(self.engine.spark):
            return self._cached.sum_once(function, *arguments)
        sent, ranges = self.engine.spark.sparkContext.broadcast(arguments), self._ranges
        of_task = partial(_partial_sums, function, sent, ranges, switch.current(), pickle.loads)
        sums = self._cached_rdd.mapPartitions(of_task)
        if ranges > 1:
            sums = sums.reduceByKey(operator.add, ranges, partitionFunc=lambda key: key[1])
        try:
            return _whole(sums.collect())
        finally:
            sent.destroy()

    def sum_once(self, function: Pass, *arguments: Any) -> tuple[Any, ...]:
        """Make one pass as `sum` does, without a cache for the passes that follow."""
        sent = broadcast(self.engine.spark, arguments)
        summed = partial(_partial_sums, function, sent, self._ranges, switch.current(), self._load)

        def of_task(batches: Iterator[pa.Table]) -> Iterator[Columns]:
            return map(
                _as_row, summed(cell.as_buffer() for batch in batches for cell in batch["block"])
            )

        sums = map_tasks(self._packed.coalesce(self._tasks), of_task, _PIECES)
        if self._ranges > 1:
            sums = sums.groupBy("part", "span").applyInArrow(_added, _PIECES)
        return _whole(_from_rows(sums.toArrow()))

    def size(self) -> int:
        """Count the bytes of all blocks."""
        if self.engine.handover.folder:
            return sum(self.map(size_of).collect())
        return counts(self.frame, size=F.sum(F.octet_length("block")))["size"]

    @property
    def _ranges(self) -> int:
        return self._tasks if self._tasks > MAX_DRIVER_COPIES else 1

    @property
    def _tasks(self) -> int:
        return min(self.count, self.engine.cores)

    @cached_property
    def _cached(self) -> Blocks[B]:
        return self.kept()

    @cached_property
    def _cached_rdd(self) -> RDD[bytes]:
        """In Python's own form, which a pass reads without the JVM converting or copying it."""
        load, rows = self._load, self._packed.coalesce(self._tasks).rdd
        return rows.map(lambda row: _dumps(load(row[0]))).persist(StorageLevel.DISK_ONLY)


def _itself(batch: pa.Table) -> pa.Table:
    return batch


def _by_bucket(table: pa.Table, count: int) -> Iterable[pa.Table | None]:
    if count == 1:
        return [table]
    bucket, table = np.asarray(table["_bucket"]), table.drop_columns("_bucket")
    order = np.argsort(bucket, kind="stable")
    parts = np.split(order, np.searchsorted(bucket[order], np.arange(1, count)))
    return (table.take(part) if len(part) else None for part in parts)


def _regrouped(
    sides: list[Blocks[Any]], count: int, deal: Deal, gather: Callable[..., C], arguments: Any
) -> Blocks[C]:
    engine = sides[0].engine
    sent, dumps = broadcast(engine.spark, arguments), engine.handover.dumps

    def of_task(load: Callable[[Any], Any], batches: Iterator[pa.Table]) -> Iterator[Columns]:
        for cell in (cell for batch in batches for cell in batch["block"]):
            yield from _dealt(deal(load(cell.as_buffer()), count, *sent.value), count, dumps)

    dealt = (map_tasks(side._packed, partial(of_task, side._load), _DEALT) for side in sides)
    packed = _gathered(together(*dealt), count, lambda pieces: gather(pieces, *sent.value), dumps)
    return Blocks(engine, count, packed)


def _dealt(pieces: Iterable[Any], count: int, dumps: Dumps) -> Iterator[Columns]:
    """One piece at a time, each with a number that Spark's hash sends to a partition of its own."""
    numbers: dict[int, int] = {}
    for number in counting():
        numbers.setdefault(mmh3.hash(number.to_bytes(4, "little"), 42) % count, number)
        if len(numbers) == count:
            break
    for place, piece in enumerate(pieces):
        if piece is not None:
            yield {"bucket": [numbers[place]], "block": [dumps(piece)]}


def _gathered(
    dealt: DataFrame, count: int, gather: Callable[[list[Any]], Any], dumps: Dumps
) -> DataFrame:
    def of_task(batches: Iterator[pa.Table]) -> Iterator[Columns]:
        buckets = defaultdict(list)
        for batch in batches:
            for bucket, piece in zip(batch["bucket"].to_pylist(), batch["block"], strict=True):
                buckets[bucket].append(pickle.loads(piece.as_buffer()))
        for pieces in buckets.values():
            yield {"block": [dumps(gather(pieces))]}

    return map_tasks(
        dealt.repartition(count, "bucket") if count > 1 else dealt.coalesce(1), of_task, _BLOCK
    )


def _partial_sums(
    function: Pass,
    sent: Broadcast[tuple[Any, ...]],
    ranges: int,
    kernel: str,
    load: Callable[[Any], Any],
    blocks: Iterable[bytes],
) -> Iterator[Piece]:
    switch.use(kernel)
    total = add_up(function(load(block), *sent.value) for block in blocks)
    for number, part in enumerate(total):
        pieces = [part]
        if isinstance(part, np.ndarray) and part.ndim > 0:
            pieces = np.array_split(part, max(ranges, 1 + part.nbytes // PIECE_BYTES))
        yield from (((number, at), piece) for at, piece in enumerate(pieces))


def _whole(found: list[Piece]) -> tuple[Any, ...]:
    pieces: dict[int, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for (number, at), piece in sorted(found, key=lambda pair: pair[0]):
        pieces[number][at].append(piece)
    parts = [[reduce(operator.add, same) for same in part.values()] for part in pieces.values()]
    return tuple(np.concatenate(part) if len(part) > 1 else part[0] for part in parts)


def _as_row(found: Piece) -> Columns:
    part, span = (pa.array([number], pa.int32()) for number in found[0])
    return {"part": part, "span": span, "piece": [_dumps(found[1])]}


def _from_rows(rows: pa.Table) -> list[Piece]:
    keys = zip(rows["part"].to_pylist(), rows["span"].to_pylist(), strict=True)
    return list(zip(keys, (pickle.loads(piece.as_py()) for piece in rows["piece"]), strict=True))


def _added(rows: pa.Table) -> pa.Table:
    keys, pieces = zip(*_from_rows(rows), strict=True)
    return pa.table(cast(dict[str, Any], _as_row((keys[0], reduce(operator.add, pieces)))))
