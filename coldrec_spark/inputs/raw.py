"""Open an input in whatever format it has, with our names for its columns."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.inputs.catalog_tables import open_table, partition_keys
from coldrec_spark.inputs.delimited import read_delimited
from coldrec_spark.inputs.json_lines import read_json
from coldrec_spark.inputs.listing import Listing, list_input
from coldrec_spark.inputs.naming import renamed
from coldrec_spark.inputs.parquet import read_parquet
from coldrec_spark.inputs.partitions import day_of
from coldrec_spark.settings.moments import DAY
from coldrec_spark.settings.source import Period, Shape, Source

_READERS = {"csv": read_delimited, "json": read_json, "parquet": read_parquet}
_DAYS_BEFORE = 3  # of a table's partitions, whose rows show whether their names are true


@dataclass(frozen=True)
class Raw:
    frame: DataFrame
    """Columns whose names start with `_` describe the row, and are not the user's.

    `_day` is there if old partitions were left out, and holds the day of the row's own.
    """
    version: str | None = None
    listing: Listing | None = None

    @property
    def is_text(self) -> bool:
        return self.listing is not None and self.listing.format in ("csv", "json")


def open_source(
    spark: SparkSession,
    source: Source,
    shape: Shape,
    label: str,
    period: Period | None,
    versions: dict[str, int],
) -> Raw:
    is_timed = period is not None and not source.switches_off(period.column)
    start = period.start if period and is_timed and source.skip_old_partitions else None
    listing = None if source.table else list_input(spark, source, label, start and start // DAY)
    if listing and listing.format != "delta":
        frame = _READERS[listing.format](spark, listing, source, shape, label)
        if listing.skipped_old:
            frame = frame.withColumn("_day", day_of(listing.keys))
        return Raw(frame, listing.version, listing)
    frame, version = open_table(spark, source, label, versions)
    frame = renamed(frame, source, shape, label)
    if period and start is not None and period.column in frame.columns:
        frame = _since(frame, period.column, start, partition_keys(spark, source))
    return Raw(frame, version)


def _since(frame: DataFrame, time: str, start: int, keys: list[str]) -> DataFrame:
    """Filters that Spark can answer from a table's partitions and its statistics."""
    first_day = start // DAY - _DAYS_BEFORE
    stored = dict(frame.dtypes)[time]
    if stored in ("timestamp", "timestamp_ntz", "date"):
        first = F.lit(f"{datetime.fromtimestamp(first_day * DAY, UTC):%Y-%m-%d}").cast(stored)
        frame = frame.where((F.col(time) >= first) | F.col(time).isNull())
    if not keys:
        return frame
    day = day_of(keys)  # Spark 4.2 would not push a filter down past a column this costly
    return frame.where((day >= first_day) | day.isNull()).withColumn("_day", day)
