"""The published lists as one row for each key, for a key-value store."""

from __future__ import annotations

import uuid

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.app import jobs
from coldrec_spark.app.config import Config
from coldrec_spark.app.maintenance import without_blocked
from coldrec_spark.core import columns
from coldrec_spark.core.errors import ConfigError
from coldrec_spark.engine.files import Files

FORMATS = {"jsonl": "json", "parquet": "parquet", "csv": "csv"}


def export(
    config: Config, destination: str, kind: str | None = None, raw_keys: bool = False
) -> None:
    """A destination that ends in a format's name is one file; any other is a folder of parts.

    It replaces an earlier export, and only once the new one is whole.
    """
    destination = destination.rstrip("/")
    suffix = destination.rpartition(".")[2].lower()
    if (kind := kind or (suffix if suffix in FORMATS else "jsonl")) not in FORMATS:
        raise ConfigError(f"--format is one of {', '.join(FORMATS)}, not '{kind}'.")
    inputs, store = jobs.start(config)
    files, table = Files(store.spark), columns.LISTS[config.job]
    there = [entry.name for entry in files.children(destination)]
    if suffix not in FORMATS and not all(name.startswith(("part-", "_SUCCESS")) for name in there):
        raise ConfigError(f"{destination} holds something other than an export: choose another.")
    rows = _by_key(without_blocked(store.read(table), inputs, config), columns.LIST_KEYS[table])
    if kind == "csv":
        key = rows.columns[0]
        rows = rows.withColumns(
            {"items": F.to_json("items"), key: F.col(key) if raw_keys else _as_text(F.col(key))}
        )
    scratch = f"{destination}.{uuid.uuid4().hex[:8]}.tmp"
    writer = (rows.repartition(1) if suffix in FORMATS else rows).write.format(FORMATS[kind])
    trims = {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False}
    try:
        writer.options(header=True, escape='"', **trims).save(scratch)
        (written,) = (
            [f.path for f in files.data_files(files.find(scratch))]
            if suffix in FORMATS
            else [scratch]
        )
        files.delete(destination)
        files.rename(written, destination)
    finally:
        files.delete(scratch)


def _by_key(lists: DataFrame, key: str) -> DataFrame:
    row = F.struct("rank", "item_id", "score", "origin", "reasons")
    return lists.groupBy(key).agg(
        F.sort_array(F.collect_list(row)).alias("items"), F.max("run_id").alias("run_id")
    )


def _as_text(key: Column) -> Column:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = key.rlike(r"^[=+\-@\t\r]") & ~key.rlike(r"^-?\d+$")
    return F.when(is_formula, F.concat(F.lit("'"), key)).otherwise(key)
