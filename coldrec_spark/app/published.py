"""Look into an output: through delta-rs where that can reach it, and else through Spark."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Protocol

import pyarrow as pa

from coldrec_spark.app.config import Config
from coldrec_spark.core import columns
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.log import log
from coldrec_spark.scorer.tables import Tables
from coldrec_spark.tables.summary import RunSummary

_OBJECT_STORE = re.compile(r"(s3[an]?|gs|abfss?)://")


class Reader(Protocol):
    def matching(self, table: str, column: str, values: Sequence[str]) -> pa.Table | None:
        """The rows with one of these values. None if there is no such table."""

    def runs(self, limit: int, run_id: str | None) -> list[RunSummary]:
        """The latest first."""

    def live_run_id(self, job: str) -> str | None: ...


def plain_tables(config: Config) -> Tables | None:
    """None where only Spark knows the place, or has the keys to it."""
    path, given = config.output.path, config.properties
    if not path or "spark.remote" in given or os.environ.get("SPARK_REMOTE"):
        return None
    if is_local(path):
        return Tables(path)
    if not _OBJECT_STORE.match(path) or any(key.startswith("spark.hadoop.") for key in given):
        return None
    try:
        Tables(path).find(columns.LISTS[config.job])
    except InputError as error:
        log.warning("%s Spark is started to read it, with Hadoop's own settings.", error)
        return None
    return Tables(path)


def is_local(path: str) -> bool:
    return path.startswith("file:") or ":/" not in path


def reader(config: Config) -> Reader:
    if tables := plain_tables(config):
        return _PlainReader(tables)
    from coldrec_spark.app.spark_reader import SparkReader

    return SparkReader(config)


class _PlainReader:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def matching(self, table: str, column: str, values: Sequence[str]) -> pa.Table | None:
        found = self._tables.find(table)
        return found and found.matching(column, values)

    def runs(self, limit: int, run_id: str | None) -> list[RunSummary]:
        """Bound: a row for each run that the output has had."""
        if (table := self._tables.find(columns.RUNS)) is None:
            return []
        rows = table.matching("run_id", [run_id]) if run_id else table.rows()
        latest = rows.sort_by([("started", "descending")]).slice(0, max(limit, 0))
        return [RunSummary.from_row(row) for row in latest.to_pylist()]

    def live_run_id(self, job: str) -> str | None:
        lists = self._tables.find(columns.LISTS[job])
        return lists.run_id if lists else None
