"""The published lists as one row for each key, for a key-value store."""

from __future__ import annotations

import re
import uuid

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.app import destinations, jobs
from coldrec_spark.app.config import Config
from coldrec_spark.app.maintenance import without_blocked
from coldrec_spark.core import columns
from coldrec_spark.core.errors import ConfigError
from coldrec_spark.engine.files import File, Files, as_uri

FORMATS = {"jsonl": "json", "parquet": "parquet", "csv": "csv"}
_MARKER = re.compile(r"_SUCCESS|\.(_SUCCESS|part-.*)\.crc")
_OPENING = re.compile(rb'(query|user|item)_id,(items|users),run_id\r?\n|\{"(query|user|item)_id":"')
_ENDING = re.compile(rb'(\d{8}T\d{6}-[0-9a-f]{6}("\})?|_id,(items|users),run_id)\s*\Z')
_PARQUET_FOOTER = re.compile(rb'(?s)"name":"(items|users)".*"name":"origin".*"name":"run_id"')


def export(
    config: Config,
    destination: str,
    kind: str | None = None,
    raw_keys: bool = False,
    audiences: bool = False,
) -> None:
    """A destination that ends in a format's name is one file; any other is a folder of parts.

    It replaces an earlier export, and only once the new one is whole.
    """
    destination = destination.rstrip("/")
    suffix = destination.rpartition(".")[2].lower()
    if (kind := kind or (suffix if suffix in FORMATS else "jsonl")) not in FORMATS:
        raise ConfigError(f"--format is one of {', '.join(FORMATS)}, not '{kind}'.")
    if audiences and config.job != "personal":
        raise ConfigError("--audiences is for a config with `job: personal`.")
    destinations.refuse_job_s_own(config, destination)
    inputs, store = jobs.start(config)
    files, table = (
        Files(store.spark),
        columns.ITEM_AUDIENCES if audiences else columns.LISTS[config.job],
    )
    if not _is_replaceable(files, destination):
        raise ConfigError(f"{destination} holds something other than an export: choose another.")
    rows = _by_key(
        without_blocked(store.read(table), table, inputs, config), columns.LIST_KEYS[table]
    )
    if kind == "csv":
        key, entries = rows.columns[:2]
        rows = rows.withColumns(
            {entries: F.to_json(entries), key: F.col(key) if raw_keys else _as_text(F.col(key))}
        )
    scratch = f"{destination}.{uuid.uuid4().hex[:8]}.tmp"
    writer = (rows.repartition(1) if suffix in FORMATS else rows).write.format(FORMATS[kind])
    trims = {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False}
    try:
        writer.options(header=True, escape='"', **trims).save(as_uri(scratch))
        (written,) = (
            [f.path for f in files.data_files(files.find(scratch))]
            if suffix in FORMATS
            else [scratch]
        )
        _swap(files, written, destination, f"{scratch}.old")
    finally:
        files.delete(scratch)


def _swap(files: Files, new: str, destination: str, aside: str) -> None:
    """The earlier export is deleted only once the new one is in its place."""
    if has_earlier := files.exists(destination):
        files.rename(destination, aside)
    try:
        files.rename(new, destination)
    except BaseException:
        if has_earlier:
            files.rename(aside, destination)
        raise
    files.delete(aside)


def _is_replaceable(files: Files, destination: str) -> bool:
    """Nothing is there but an export, of this release or an earlier one: its content tells."""
    if not files.exists(destination):
        return True
    (found,) = files.find(destination)
    if not found.is_folder:
        return _is_export(files, found)
    return all(
        not one.is_folder
        and (_MARKER.fullmatch(one.name) or (one.name[:5] == "part-" and _is_export(files, one)))
        for one in files.children(destination)
    )


def _is_export(files: Files, file: File) -> bool:
    head = files.head(file, 200)
    if head.startswith(b"PAR1"):
        return bool(_PARQUET_FOOTER.search(files.tails([file], 1 << 16)[0]))
    return not head or bool(_OPENING.match(head) and _ENDING.search(files.tails([file], 200)[0]))


def _by_key(lists: DataFrame, key: str) -> DataFrame:
    entry, name = ("user_id", "users") if key == "item_id" else ("item_id", "items")
    row = F.struct("rank", entry, "score", "origin", "reasons")
    return lists.groupBy(key).agg(
        F.sort_array(F.collect_list(row)).alias(name), F.max("run_id").alias("run_id")
    )


def _as_text(key: Column) -> Column:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = key.rlike(r"^[=+\-@\t\r]") & ~key.rlike(r"^-?\d+$")
    return F.when(is_formula, F.concat(F.lit("'"), key)).otherwise(key)
