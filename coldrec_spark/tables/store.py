"""An output: Delta tables in a folder or in a catalog schema.

Each overwrite carries a stamp that names its run, and a ticket. Delta skips a commit whose
ticket is not above the table's last, so of two runs at once the later one ends up owning every
table, and the earlier one finds out. No lock is held, so a killed run leaves nothing to clear.
"""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

from delta.exceptions import DeltaConcurrentModificationException
from delta.tables import DeltaTable
from pydantic import model_validator
from pyspark.sql import DataFrame, DataFrameWriter, SparkSession

from coldrec_spark.core.errors import ColdrecError, InputError
from coldrec_spark.core.settings import Settings
from coldrec_spark.engine.files import Files

FORMAT_VERSION = 1
ATTEMPTS = 4


class Output(Settings):
    """Where the tables go. A plain string stands for `path`."""

    path: str | None = None
    """A folder or URI. Each table is a Delta table in a sub-folder."""
    database: str | None = None
    """A schema in Spark's catalog, in place of `path`. It is created if need be."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_path(cls, given: Any) -> Any:
        given = {"path": given} if isinstance(given, str) else given
        if isinstance(given, dict):
            if bool(given.get("path")) == bool(given.get("database")):
                raise ValueError("give either `path` or `database`")
            if given.get("database") and not re.fullmatch(r"\w+(\.\w+)?", str(given["database"])):
                raise ValueError("`database` is `schema` or `catalog.schema`")
        return given


@dataclass(frozen=True)
class Stamp:
    """Who wrote a version of a table. It is the commit's `userMetadata`."""

    run_id: str
    as_of: str
    ticket: int
    action: str = "run"
    format_version: int = FORMAT_VERSION
    version: int = -1


@dataclass(frozen=True)
class Store:
    spark: SparkSession
    output: Output
    retention_days: int = 30

    def where(self, table: str) -> str:
        if self.output.database:
            return f"{self.output.database}.{table}"
        return f"{str(self.output.path).rstrip('/')}/{table}"

    def sql_name(self, table: str) -> str:
        return (
            self.where(table)
            if self.output.database
            else f"delta.`{self.where(table).replace('`', '``')}`"
        )

    def exists(self, table: str) -> bool:
        if self.output.database:
            return self.spark.catalog.tableExists(self.where(table))
        # A run that was killed in its first commit leaves a log folder without a commit.
        log = Files(self.spark).exists(f"{self.where(table)}/_delta_log")
        return log and DeltaTable.isDeltaTable(self.spark, self.where(table))

    def read(self, table: str, version: int | None = None) -> DataFrame:
        if not self.exists(table):
            raise InputError(f"There is no table {self.where(table)}: has a run published it?")
        reader = self.spark.read.format("delta")
        if version is not None:
            reader = reader.option("versionAsOf", version)
        return (reader.table if self.output.database else reader.load)(self.where(table))

    def delta(self, table: str) -> DeltaTable:
        opener = DeltaTable.forName if self.output.database else DeltaTable.forPath
        return opener(self.spark, self.where(table))

    def history(
        self, table: str, limit: int | None = None
    ) -> list[tuple[int, str, datetime, str | None]]:
        """(version, operation, time, user metadata), latest first. Bound: the log's retention."""
        if not self.exists(table):
            return []
        commits = self.delta(table).history(limit)
        return [
            tuple(row)
            for row in commits.select("version", "operation", "timestamp", "userMetadata").collect()
        ]

    def stamps(self, table: str, limit: int | None = None) -> list[Stamp]:
        found = []
        for version, _, _, metadata in self.history(table, limit):
            if metadata and metadata.startswith('{"coldrec"'):
                stamp = json.loads(metadata)["coldrec"]
                if stamp["format_version"] > FORMAT_VERSION:
                    raise InputError(f"{self.where(table)} is of a later format: upgrade coldrec.")
                found.append(replace(Stamp(**stamp), version=version))
        return found

    def stamp(self, table: str) -> Stamp | None:
        """The stamp of what a reader sees now."""
        if not self.exists(table):
            return None
        return next(iter(self.stamps(table, 1) or self.stamps(table)), None)

    def overwrite(self, table: str, frame: DataFrame, stamp: Stamp) -> int:
        """Replace a table in one commit, and return its version."""
        writer = frame.write.mode("overwrite").options(
            overwriteSchema="true",
            partitionOverwriteMode="static",
            txnAppId="coldrec",
            txnVersion=str(stamp.ticket),
            userMetadata=json.dumps({"coldrec": asdict(stamp)}),
        )
        self._commit(table, writer)
        written = self.stamp(table)
        if written is None or (written.run_id, written.ticket) != (stamp.run_id, stamp.ticket):
            raise ColdrecError(f"A later run is publishing to {self.where(table)}: this one stops.")
        return written.version

    def append(self, table: str, frame: DataFrame) -> None:
        self._commit(table, frame.coalesce(1).write.mode("append").option("mergeSchema", "true"))

    def _commit(self, table: str, writer: DataFrameWriter) -> None:
        kept = f"interval {self.retention_days + 1} days"
        writer = writer.format("delta").options(
            **{
                "delta.deletedFileRetentionDuration": kept,
                "delta.logRetentionDuration": kept,
                # Statistics would copy user ids into the log, where erasing cannot reach them.
                "delta.dataSkippingNumIndexedCols": "0",
            }
        )
        if self.output.database:
            self.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {self.output.database}")
        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                return (writer.saveAsTable if self.output.database else writer.save)(
                    self.where(table)
                )
            except Exception as error:
                if not (attempts_left and _is_conflict(error)):
                    raise


def _is_conflict(error: Exception) -> bool:
    conflicts = ("DELTA_CONCURRENT", "DELTA_PROTOCOL_CHANGED", "DELTA_METADATA_CHANGED")
    is_known = isinstance(error, DeltaConcurrentModificationException)
    return is_known or any(name in str(error) for name in conflicts)
