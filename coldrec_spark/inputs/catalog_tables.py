"""Delta tables, and tables in Spark's catalog. A Delta table is read at one version in a run."""

from __future__ import annotations

from contextlib import suppress

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from coldrec_spark.engine.files import as_uri
from coldrec_spark.engine.properties import at_any_age
from coldrec_spark.errors import InputError
from coldrec_spark.inputs.naming import quoted
from coldrec_spark.settings.source import Source


def open_table(
    spark: SparkSession, source: Source, label: str, versions: dict[str, int]
) -> tuple[DataFrame, str | None]:
    """The rows and their version. `versions` holds what the run has read so far, by location."""
    options = source.reader_options
    if source.table and not spark.catalog.tableExists(source.table):  # this also parses the name
        raise InputError(f"{label} does not exist.")

    def load(**more: str) -> DataFrame:
        reader = spark.read.options(**options, **more)
        if source.table:
            return reader.table(source.table)
        return reader.format("delta").load(as_uri(str(source.path)))

    if "versionasof" in options:
        return load(), f"Delta version {options['versionasof']}"
    if "timestampasof" in options:
        return load(), f"Delta as of {options['timestampasof']}"
    location = _location(spark, source)
    if location is None or "readchangefeed" in options:
        return load(), None
    if location not in versions:
        history = spark.sql(f"DESCRIBE HISTORY {_name(source)} LIMIT 1")
        versions[location] = history.collect()[0]["version"]
    # This version was the latest when the run began, so its files have a whole retention left.
    with at_any_age(spark):
        return load(versionasof=str(versions[location])), f"Delta version {versions[location]}"


def partition_keys(spark: SparkSession, source: Source) -> list[str]:
    if source.table:
        return [
            column.name for column in spark.catalog.listColumns(source.table) if column.isPartition
        ]
    return list(spark.sql(f"DESCRIBE DETAIL {_name(source)}").collect()[0]["partitionColumns"])


def _name(source: Source) -> str:
    return source.table or f"delta.{quoted(as_uri(str(source.path)))}"


def _location(spark: SparkSession, source: Source) -> str | None:
    """Where a Delta table lies, which is the same by any of its names."""
    if source.path:
        return as_uri(source.path).rstrip("/")
    with suppress(AnalysisException):  # a view has no details
        detail = spark.sql(f"DESCRIBE DETAIL {source.table}").collect()[0]
        if detail["format"] == "delta":
            return as_uri(detail["location"]).rstrip("/")
    return None
