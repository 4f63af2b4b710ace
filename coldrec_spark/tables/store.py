"""An output's Delta tables, through SQL and DataFrames alone, so that Spark Connect can do it too.

Each replacement carries a ticket. Delta skips a commit whose ticket is not above the table's
last, so of two runs at once the later one ends up owning every table, and the earlier one finds
out. A killed run leaves nothing to clear.

The live data is never reached by time travel, which Delta refuses for old versions.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, DataFrameWriter, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.core.columns import IDENTIFYING
from coldrec_spark.core.errors import ColdrecError, ConfigError, InputError
from coldrec_spark.core.output import Output
from coldrec_spark.core.settings import DAY
from coldrec_spark.core.stamps import STAMP_KEY, Stamp
from coldrec_spark.engine.files import Files, as_uri
from coldrec_spark.engine.locks import commit_lock

ATTEMPTS = 4
# Delta counts a version's age from its commit, and the retention counts from its replacement.
# So tables keep this many days more, and a version that is older is committed anew first.
SPARE_DAYS = 2
_ABSENT = ("PATH_NOT_FOUND", "PATH_DOES_NOT_EXIST", "NOT_FOUND]", "MISSING_DELTA_TABLE")
_CONFLICTS = ("DELTA_CONCURRENT", "DELTA_PROTOCOL_CHANGED", "DELTA_METADATA_CHANGED")


class Commit(NamedTuple):
    version: int
    operation: str
    is_append: bool
    time: int
    """In epoch seconds."""
    stamp: Stamp | None


@dataclass(frozen=True)
class Store:
    spark: SparkSession
    output: Output
    retention_days: int = 30

    def where(self, table: str) -> str:
        return self.output.where(table)

    def sql_name(self, table: str) -> str:
        if self.output.database:
            return self.where(table)
        return f"delta.`{as_uri(self.where(table)).replace('`', '``')}`"

    def find(self, table: str, version: int | None = None) -> DataFrame | None:
        reader = self.spark.read.format("delta")
        if version is not None:
            reader = reader.option("versionAsOf", version)
        try:
            where = self.where(table)
            frame = reader.table(where) if self.output.database else reader.load(as_uri(where))
            return frame if frame.columns else None
        except AnalysisException as error:
            if any(name in str(error).partition("\n")[0] for name in _ABSENT):
                return None
            raise

    def read(self, table: str) -> DataFrame:
        if (frame := self.find(table)) is None:
            raise InputError(f"There is no table {self.where(table)}: has a run published it?")
        return frame

    def stamp_of(self, table: str, frame: DataFrame) -> Stamp | None:
        """The stamp in a version's schema. Format 1 has none there."""
        found = [field.metadata.get(STAMP_KEY) for field in frame.schema if field.name == "run_id"]
        return Stamp.parse(next(iter(found), None), self.where(table))

    def history(self, table: str, limit: int | None = None) -> list[Commit]:
        """The latest commit first. Bound: the log's retention."""
        asked = f"DESCRIBE HISTORY {self.sql_name(table)}{f' LIMIT {limit}' if limit else ''}"
        commits = self.spark.sql(asked).select(
            "version",
            "operation",
            F.try_element_at("operationParameters", F.lit("mode")).eqNullSafe("Append"),
            F.unix_seconds("timestamp"),
            "userMetadata",
        )
        return [
            Commit(version, operation, is_append, when, Stamp.parse(text, self.where(table)))
            for version, operation, is_append, when, text in commits.collect()
        ]

    def overwrite(self, table: str, frame: DataFrame, stamp: Stamp) -> int:
        """Replace a table in one commit, and return its version."""
        if self._claim(table):
            self._renew_if_old(table)
        frame = frame.withMetadata("run_id", {STAMP_KEY: stamp.to_json()})
        writer = frame.write.mode("overwrite")
        writer = writer.options(overwriteSchema="true", partitionOverwriteMode="static")
        return self._publish(table, writer, stamp)

    def add(self, table: str, frame: DataFrame, stamp: Stamp) -> int:
        """Put a run's rows beside those of other runs, and return the version."""
        self._renew_if_old(table)
        return self._publish(table, frame.write.mode("append"), stamp)

    def keep_only(self, table: str, stamp: Stamp) -> int:
        """Drop the rows of every run but the stamp's, and return the version."""
        nothing = self.spark.createDataFrame([], self.read(table).schema)
        return self._publish(table, _replacing(nothing, "!=", stamp.run_id), stamp)

    def append(self, table: str, frame: DataFrame) -> None:
        self._claim(table)
        self._commit(table, frame.coalesce(1).write.mode("append").option("mergeSchema", "true"))

    def replace_rows(self, table: str, frame: DataFrame, run_id: str) -> None:
        self._commit(table, _replacing(frame.coalesce(1), "=", run_id))

    def renew(self, table: str) -> None:
        """Commit today's retention, and with it a fresh version of the same rows."""
        listed = ", ".join(f"{key} = '{value}'" for key, value in self._properties.items())
        self.sql(table, f"ALTER TABLE {self.sql_name(table)} SET TBLPROPERTIES ({listed})")

    def sql(self, table: str, statement: str) -> None:
        """Run a statement that commits to a table."""
        self._retried(table, lambda: self.spark.sql(statement))

    @property
    def _properties(self) -> dict[str, str]:
        kept = f"interval {self.retention_days + SPARE_DAYS} days"
        return {
            "delta.deletedFileRetentionDuration": kept,
            "delta.logRetentionDuration": kept,
            # Statistics would copy user ids into the log, where erasing cannot reach them.
            "delta.dataSkippingNumIndexedCols": "0",
            "delta.enableDeletionVectors": "false",  # delta-rs would refuse the table
        }

    def _renew_if_old(self, table: str) -> None:
        detail = self.spark.sql(f"DESCRIBE DETAIL {self.sql_name(table)}")
        ((modified, has),) = detail.select(F.unix_seconds("lastModified"), "properties").collect()
        if time.time() - modified > SPARE_DAYS * DAY or self._properties.items() - has.items():
            self.renew(table)

    def _claim(self, table: str) -> bool:
        """Does the table exist? Anything else in its place is the user's, and is left alone."""
        if (frame := self.find(table)) is None and self.output.database:
            frame = self._adopt(table)
        if frame is not None:
            is_ours = IDENTIFYING[table] <= set(frame.columns)
        elif self.output.database:
            is_ours = True
        else:
            # A run that was killed in its first commit leaves a log folder, and maybe parts.
            names = [entry.name for entry in Files(self.spark).children(self.where(table))]
            is_ours = not names or (
                "_delta_log" in names and all(n.startswith(("part-", ".", "_")) for n in names)
            )
        if not is_ours:
            raise ConfigError(
                f"{self.where(table)} holds something that coldrec did not write. Move it, or "
                "choose another output."
            )
        return frame is not None

    def _adopt(self, table: str) -> DataFrame | None:
        """Register a table whose files are in its schema's folder, unknown to the catalog."""
        self.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {self.output.database}")
        folder = self.spark.catalog.getDatabase(str(self.output.database)).locationUri
        beside = Store(self.spark, Output(path=folder)) if folder else None
        if beside is None or beside.find(table) is None:
            return None
        location = beside.where(table).replace("\\", "\\\\").replace("'", "\\'")
        self.spark.sql(f"CREATE TABLE {self.where(table)} USING delta LOCATION '{location}'")
        return self.find(table)

    def _publish(self, table: str, writer: DataFrameWriter, stamp: Stamp) -> int:
        marks = {"txnVersion": str(stamp.ticket), "userMetadata": stamp.to_json()}
        self._commit(table, writer.options(txnAppId="coldrec", **marks))
        latest = self.history(table, 1)
        latest = latest if latest[0].stamp else [one for one in self.history(table) if one.stamp]
        if not latest or latest[0].stamp != stamp:
            raise ColdrecError(f"A later run is publishing to {self.where(table)}: this one stops.")
        return latest[0].version

    def _commit(self, table: str, writer: DataFrameWriter) -> None:
        writer, where = writer.format("delta").options(**self._properties), self.where(table)
        if self.output.database:
            self._retried(table, lambda: writer.saveAsTable(where))
        else:
            self._retried(table, lambda: writer.save(as_uri(where)))

    def _retried(self, table: str, commit: Callable[[], object]) -> None:
        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                with commit_lock(self.spark, self.output.path and self.where(table)):
                    commit()
                return
            except Exception as error:
                if not (attempts_left and any(name in str(error) for name in _CONFLICTS)):
                    raise


def _replacing(frame: DataFrame, comparison: str, run_id: str) -> DataFrameWriter:
    return frame.write.mode("overwrite").option("replaceWhere", f"run_id {comparison} '{run_id}'")
