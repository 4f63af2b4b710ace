"""Parquet parts, which may differ in their columns and types as an export changes over time."""

from __future__ import annotations

from collections import defaultdict

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from coldrec_spark.engine.files import Columns, File, Files
from coldrec_spark.engine.frames import together
from coldrec_spark.inputs.listing import Listing
from coldrec_spark.inputs.naming import check_parts, quoted, renamed
from coldrec_spark.inputs.values import as_text
from coldrec_spark.settings.source import Shape, Source


def read_parquet(
    spark: SparkSession, listing: Listing, source: Source, shape: Shape, label: str
) -> DataFrame:
    """Spark would take one part's columns for all, so each kind of part is read on its own."""
    parts: dict[Columns, list[File]] = defaultdict(list)
    for file, columns in zip(
        listing.files, Files(spark).parquet_columns(listing.files), strict=True
    ):
        parts[columns].append(file)
    if any("timestamp[ns" in kind for columns in parts for _, kind in columns):
        spark.conf.set("spark.sql.legacy.parquet.nanosAsLong", "true")  # else Spark refuses them
    frames = []
    for columns, files in parts.items():
        rows = listing.reader(spark, source.reader_options).parquet(*listing.paths(files))
        described = {"_file": F.col("_metadata.file_path")}
        frames.append(renamed(_as_meant(rows, columns), source, shape, label, described))
    check_parts([frame.columns for frame in frames], source, shape, label)
    return together(*_alike(frames))


def _as_meant(rows: DataFrame, columns: Columns) -> DataFrame:
    """Spark gives nanosecond times, and columns that are all empty, as whole numbers."""
    stored = dict(rows.dtypes)
    changed = {name: F.lit(None) for name, kind in columns if kind == "null"} | {
        name: F.expr(f"timestamp_micros({quoted(name)} div 1000)")
        for name, kind in columns
        if kind.startswith("timestamp[ns") and stored.get(name) == "bigint"
    }
    return rows.withColumns(changed) if changed else rows


def _alike(frames: list[DataFrame]) -> list[DataFrame]:
    """A union widens numbers. Where other types differ, all become text, which loses nothing."""
    kinds = defaultdict(set)
    for field in (field for frame in frames for field in frame.schema):
        if not isinstance(field.dataType, T.NullType):
            kinds[field.name].add(field.dataType)
    mixed = {
        name
        for name, found in kinds.items()
        if len(found) > 1 and not all(isinstance(kind, T.NumericType) for kind in found)
    }
    if not mixed:
        return frames
    return [
        frame.select(*(_as_text(f) if f.name in mixed else f.name for f in frame.schema))
        for frame in frames
    ]


def _as_text(field: T.StructField) -> Column:
    column, stored = F.col(field.name), field.dataType
    if isinstance(stored, T.ArrayType) and isinstance(stored.elementType, T.AtomicType):
        return column.cast("array<string>")
    return as_text(column, stored).alias(field.name) if isinstance(stored, T.AtomicType) else column
