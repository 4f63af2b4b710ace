"""Small tools for DataFrames: keeping one, and running a batch function over one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache, reduce
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import StructType, TimestampType

from coldrec_spark.engine import checkpoints
from coldrec_spark.engine.kind import is_connect
from coldrec_spark.kernels import switch

Columns: TypeAlias = Mapping[str, Any] | pa.Table
_Mapper = Callable[[Iterator[pa.RecordBatch]], Iterator[pa.RecordBatch]]
BATCH_ROWS = 10_000  # as in Spark's own batches
LARGE_BYTES = 1 << 26
_mapped: WeakKeyDictionary[DataFrame, tuple[DataFrame, _Mapper]] = WeakKeyDictionary()


def keep(frame: DataFrame, eager: bool = True) -> DataFrame:
    """Compute a frame once and cut its plan, which Spark would otherwise analyse at each use.

    With a checkpoint folder the rows survive the loss of an executor. Without one they stay on
    the executors, and `eager=False` leaves the computing to the next action, saving a job.
    """
    if checkpoints.has_folder(frame.sparkSession):
        return frame.checkpoint()
    return frame.localCheckpoint(eager, StorageLevel.MEMORY_AND_DISK)


def totals(frame: DataFrame, **aggregates: Column) -> dict[str, Any]:
    """Several aggregates in one pass."""
    return (
        frame.agg(*(value.alias(name) for name, value in aggregates.items())).collect()[0].asDict()
    )


def counts(frame: DataFrame, **aggregates: Column) -> dict[str, int]:
    """Totals that are 0 where there are no rows."""
    return {name: value or 0 for name, value in totals(frame, **aggregates).items()}


def seeded_hash(seed: int, *columns: Column | str) -> Column:
    """A number in [0, 1) that depends on the seed and the values alone."""
    return F.pmod(F.xxhash64(F.lit(seed), *columns), F.lit(2**53)) / 2**53


@cache
def _parsed(schema: str) -> StructType:
    struct = StructType.fromDDL(schema)
    assert isinstance(struct, StructType)
    return struct


def table_maker(schema: str) -> Callable[[Columns], pa.Table]:
    """A function that builds Arrow tables of the given Spark schema, on any executor."""
    # Each Spark has another way to give a timestamp its zone.
    own: dict[object, pa.DataType] = {TimestampType(): pa.timestamp("us", "UTC")}
    fields = _parsed(schema).fields
    arrow = pa.schema({f.name: own.get(f.dataType) or to_arrow_type(f.dataType) for f in fields})
    return lambda columns: pa.table({name: columns[name] for name in arrow.names}).cast(arrow)


def map_tasks(
    frame: DataFrame, function: Callable[[Iterator[pa.Table]], Iterator[Columns]], schema: str
) -> DataFrame:
    """Apply a function to each task's Arrow batches. It gives at least the schema's columns.

    Two of these in a row run as one, so that the rows between them never pass through the JVM.
    """
    make, kernel = table_maker(schema), switch.current()
    source, before = _mapped.get(frame, (frame, None))

    def apply(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        switch.use(kernel)
        given = before(batches) if before else batches
        for found in function(pa.Table.from_batches([batch]) for batch in given if batch.num_rows):
            yield from make(found).to_batches(BATCH_ROWS)

    result = source.mapInArrow(apply, _parsed(schema))  # type: ignore[arg-type]
    _mapped[result] = (source, apply)
    return result


def is_from_python(frame: DataFrame) -> bool:
    """Whether `map_tasks` would get these rows without the JVM."""
    return frame in _mapped


def map_batches(
    frame: DataFrame, function: Callable[[pa.Table], Columns], schema: str
) -> DataFrame:
    return map_tasks(frame, lambda batches: map(function, batches), schema)


def map_whole_keys(
    frame: DataFrame, key: str, function: Callable[[pa.Table], Columns], schema: str
) -> DataFrame:
    """Like `map_batches`, but no batch ends amid a key's rows, which must lie side by side."""

    def of_task(batches: Iterator[pa.Table]) -> Iterator[Columns]:
        waiting: list[pa.Table] = []
        for batch in batches:
            rows = pa.concat_tables([*waiting, batch])
            cut = pc.index(rows[key], rows[key][-1]).as_py()
            waiting = [rows.slice(cut)]
            if cut:
                yield function(rows.slice(0, cut))
        yield from map(function, waiting)

    return map_tasks(frame, of_task, schema)


def in_large_tables(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Join the batches into tables of about LARGE_BYTES."""
    waiting, size = [], 0
    for batch in batches:
        waiting.append(batch)
        if (size := size + batch.nbytes) >= LARGE_BYTES:
            yield pa.concat_tables(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.concat_tables(waiting)


def from_columns(spark: SparkSession, columns: Columns, schema: str) -> DataFrame:
    return spark.createDataFrame(table_maker(schema)(columns), _parsed(schema))


def ddl(frame: DataFrame, *names: str) -> str:
    """The schema of these columns, or of all."""
    return ", ".join(
        f"`{n}` {frame.schema[n].dataType.simpleString()}" for n in names or frame.columns
    )


def together(*frames: DataFrame) -> DataFrame:
    return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames)


def with_plain_strings(frame: DataFrame) -> DataFrame:
    """Spark Connect 4.2 gives each string a collation, with which delta-rs cannot read a table."""
    if not is_connect(frame.sparkSession):
        return frame
    return frame.select(
        [
            F.expr(f"CAST(`{column.name}` AS {column.dataType.simpleString()})").alias(
                column.name, metadata=column.metadata
            )
            for column in frame.schema
        ]
    )
