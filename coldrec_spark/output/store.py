"""An output's Delta tables, through SQL and DataFrames alone, so that Spark Connect can do it too.

Each replacement carries a ticket. Delta skips a commit whose ticket is not above the table's
last, so of two runs at once the later one ends up owning every table, and the earlier one finds
out. A killed run leaves nothing to clear.
"""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar
from urllib.parse import unquote

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, DataFrameWriter, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.columns import IDENTIFYING
from coldrec_spark.engine import arrow_writer
from coldrec_spark.engine.files import Files, as_uri
from coldrec_spark.engine.frames import with_plain_strings
from coldrec_spark.engine.locks import commit_lock
from coldrec_spark.engine.properties import at_any_age
from coldrec_spark.errors import ColdrecError, ConfigError
from coldrec_spark.settings.moments import DAY
from coldrec_spark.settings.output import Output
from coldrec_spark.stored.stamps import STAMP_KEY, TICKET_OWNER, Stamp
from coldrec_spark.stored.tables import Commit

T = TypeVar("T")
ATTEMPTS = 4
# Delta counts a version's age from its commit, and the retention counts from its replacement.
# So tables keep this many days more, and a version that is older is committed anew first.
SPARE_DAYS = 2
_ABSENT = ("PATH_NOT_FOUND", "PATH_DOES_NOT_EXIST", "NOT_FOUND]", "MISSING_DELTA_TABLE")
_CONFLICTS = ("DELTA_CONCURRENT", "DELTA_PROTOCOL_CHANGED", "DELTA_METADATA_CHANGED")


@dataclass(frozen=True)
class SparkTable:
    frame: DataFrame
    where: str

    @property
    def names(self) -> list[str]:
        return self.frame.columns

    @property
    def stamp(self) -> Stamp | None:
        found = (
            field.metadata.get(STAMP_KEY) for field in self.frame.schema if field.name == "run_id"
        )
        return Stamp.parse(next(found, None), self.where)

    def head(self, count: int, columns: list[str] | None = None) -> pa.Table:
        return self.frame.select(columns or self.names).limit(count).toArrow()

    def matching(
        self, column: str, values: Sequence[str], columns: list[str] | None = None
    ) -> pa.Table:
        return (
            self.frame.where(F.col(column).isin(list(values)))
            .select(columns or self.names)
            .toArrow()
        )


@dataclass(frozen=True)
class Store:
    spark: SparkSession
    output: Output
    retention_days: int = 30

    def where(self, name: str) -> str:
        return self.output.where(name)

    def sql_name(self, name: str) -> str:
        if self.output.database:
            return self.where(name)
        return f"delta.`{as_uri(self.where(name)).replace('`', '``')}`"

    def find(self, name: str, version: int | None = None) -> SparkTable | None:
        if version is None:
            return self._open(name, {})
        try:
            with at_any_age(self.spark):
                table = self._open(name, {"versionAsOf": str(version)})
                paths = table.frame.inputFiles() if table else []
        except Exception as error:
            if "DELTA_" not in str(error):
                raise
            return None
        return table if self._all_exist(paths) else None

    def history(self, name: str, limit: int | None = None) -> list[Commit]:
        if self.find(name) is None:
            return []
        asked = f"DESCRIBE HISTORY {self.sql_name(name)}{f' LIMIT {limit}' if limit else ''}"
        is_append = F.try_element_at("operationParameters", F.lit("mode")).eqNullSafe("Append")
        commits = self.spark.sql(asked).select(
            "version", "operation", is_append, F.unix_seconds("timestamp"), "userMetadata"
        )
        return [
            Commit._make([*row[:4], Stamp.parse(row[4], self.where(name))])
            for row in commits.collect()
        ]

    def last_commit(self, name: str) -> tuple[int, float]:
        """Its version and time. Listing the log takes no Spark job."""
        if self.output.database:
            (commit,) = self.history(name, 1)
            return commit.version, commit.time
        log = Files(self.spark).children(f"{self.where(name)}/_delta_log")
        return max(
            (int(commit.name[:20]), commit.modified)
            for commit in log
            if re.fullmatch(r"\d{20}\.json", commit.name)
        )

    def folder(self, name: str) -> str:
        if self.output.path:
            return self.where(name)
        return str(
            self.spark.sql(f"DESCRIBE DETAIL {self.sql_name(name)}")
            .select("location")
            .collect()[0][0]
        )

    def overwrite(self, name: str, frame: DataFrame, stamp: Stamp) -> int:
        """Replace a table in one commit, and return its version.

        Rows without a `run_id` get the stamp's.
        """
        stamp = replace(stamp, retention_days=self.retention_days)
        if before := self._claim(name):
            is_old = time.time() - self.last_commit(name)[1] > SPARE_DAYS * DAY
            if is_old or not before.stamp or before.stamp.retention_days != self.retention_days:
                self.renew(name)
        where, properties = self.where(name), self._first_properties
        if not self._by_arrow(
            name, lambda: arrow_writer.overwrite(frame, where, stamp, properties)
        ):
            self._commit(name, _overwriting(frame, stamp))
        version, table = self.last_commit(name)[0], self.find(name)
        if table is None or table.stamp != stamp:
            raise ColdrecError(f"A later run is publishing to {where}: this one stops.")
        return version

    def append(self, name: str, frame: DataFrame) -> None:
        self._claim(name)
        writer = with_plain_strings(frame).write.mode("append")
        self._commit(name, writer.option("mergeSchema", "true"))

    def replace_row(self, name: str, row: pa.Table, run_id: str) -> None:
        """The run's earlier row was appended with the same columns."""
        spark, where = self.spark, self.where(name)
        if not self._by_arrow(name, lambda: arrow_writer.replace_row(spark, where, row, run_id)):
            writer = with_plain_strings(spark.createDataFrame(row)).write.mode("overwrite")
            self._commit(name, writer.option("replaceWhere", f"run_id = '{run_id}'"))

    def renew(self, name: str) -> None:
        """Commit today's retention, and with it a fresh version of the same rows."""
        listed = ", ".join(f"{key} = '{value}'" for key, value in self._properties.items())
        self.sql(name, "ALTER TABLE", f"SET TBLPROPERTIES ({listed})")

    def sql(self, name: str, verb: str, rest: str = "") -> None:
        """Run a statement that commits to a table."""
        self._retried(name, lambda: self.spark.sql(f"{verb} {self.sql_name(name)} {rest}"))

    @property
    def _properties(self) -> dict[str, str]:
        kept = f"interval {self.retention_days + SPARE_DAYS} days"
        return {
            "delta.deletedFileRetentionDuration": kept,
            "delta.logRetentionDuration": kept,
            # Statistics would copy user ids into the log, where erasing cannot reach them.
            "delta.dataSkippingNumIndexedCols": "0",
            # A platform may turn these on by default, and delta-rs would then refuse the table.
            "delta.enableDeletionVectors": "false",
            "delta.enableTypeWidening": "false",
            "delta.checkpointPolicy": "classic",
        }

    @property
    def _first_properties(self) -> dict[str, str]:
        """In ALTER TABLE, the one that this adds would make Delta write all rows again."""
        return {**self._properties, "delta.columnMapping.mode": "none"}

    def _all_exist(self, uris: Sequence[str]) -> bool:
        """Each folder that holds one of these files is listed once."""
        names = defaultdict(set)
        for uri in uris:
            folder, _, name = unquote(uri).rpartition("/")
            names[folder].add(name)
        files = Files(self.spark)
        return all(
            wanted <= {file.name for file in files.children(folder)}
            for folder, wanted in names.items()
        )

    def _open(self, name: str, options: dict[str, str]) -> SparkTable | None:
        reader, where = self.spark.read.format("delta").options(**options), self.where(name)
        try:
            frame = reader.table(where) if self.output.database else reader.load(as_uri(where))
            return SparkTable(frame, where) if frame.columns else None
        except AnalysisException as error:
            if any(cause in str(error).partition("\n")[0] for cause in _ABSENT):
                return None
            raise

    def _claim(self, name: str) -> SparkTable | None:
        """The table, if it exists. Anything else in its place is the user's, and is left alone."""
        if (table := self.find(name)) is None and self.output.database:
            table = self._adopt(name)
        if table is not None:
            is_ours = IDENTIFYING[name] <= {*table.names}
        elif not (is_ours := bool(self.output.database)):
            # A run that was killed in its first commit leaves a log folder, and maybe parts.
            names = [entry.name for entry in Files(self.spark).children(self.where(name))]
            is_ours = not names or (
                "_delta_log" in names and all(n.startswith(("part-", ".", "_")) for n in names)
            )
        if not is_ours:
            raise ConfigError(
                f"{self.where(name)} holds something that coldrec did not write. Move it, or "
                "choose another output."
            )
        return table

    def _adopt(self, name: str) -> SparkTable | None:
        """Register a table whose files are in its schema's folder, unknown to the catalog."""
        self.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {self.output.database}")
        folder = self.spark.catalog.getDatabase(str(self.output.database)).locationUri
        beside = Store(self.spark, Output(path=folder)) if folder else None
        if beside is None or beside.find(name) is None:
            return None
        location = beside.where(name).replace("\\", "\\\\").replace("'", "\\'")
        self.spark.sql(f"CREATE TABLE {self.where(name)} USING delta LOCATION '{location}'")
        return self.find(name)

    def _by_arrow(self, name: str, write: Callable[[], bool]) -> bool:
        """A table in a catalog is always left to Spark."""
        return bool(self.output.path) and self._retried(name, write)

    def _commit(self, name: str, writer: DataFrameWriter) -> None:
        writer, where = writer.format("delta").options(**self._first_properties), self.where(name)
        self._retried(
            name,
            lambda: (
                writer.saveAsTable(where) if self.output.database else writer.save(as_uri(where))
            ),
        )

    def _retried(self, name: str, commit: Callable[[], T], attempts: int = ATTEMPTS) -> T:
        try:
            with commit_lock(self.spark, self.output.path and self.where(name)):
                return commit()
        except Exception as error:
            if attempts == 1 or not any(cause in str(error) for cause in _CONFLICTS):
                raise
        return self._retried(name, commit, attempts - 1)


def _overwriting(frame: DataFrame, stamp: Stamp) -> DataFrameWriter:
    if "run_id" not in frame.columns:
        frame = frame.withColumn("run_id", F.lit(stamp.run_id))
    frame = with_plain_strings(frame).withMetadata("run_id", {STAMP_KEY: stamp.to_json()})
    return frame.write.mode("overwrite").options(
        overwriteSchema="true",
        partitionOverwriteMode="static",
        txnAppId=TICKET_OWNER,
        txnVersion=str(stamp.ticket),
        userMetadata=stamp.to_json(),
    )
