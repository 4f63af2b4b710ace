"""Commit files that are written already, in one of Delta's own transactions.

Delta still checks for conflicts, and writes its checksums and checkpoints. It has no public call
for this, so it serves only the version of Delta that coldrec brings.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import unquote

from pyspark.sql import SparkSession
from pyspark.sql.types import StructType

from coldrec_spark.engine.file_systems import as_uri
from coldrec_spark.engine.stack import DELTA_VERSION
from coldrec_spark.stored.stamps import TICKET_OWNER, Stamp

_PLAIN_WRITER = 2
"""Of Delta's protocol. From the next version on, a table may have constraints on its rows."""


class NewFile(NamedTuple):
    name: str
    size: int
    modified: int
    """In milliseconds."""
    rows: int


@dataclass(frozen=True)
class Transaction:
    spark: Any
    _open: Any

    @staticmethod
    def of(spark: SparkSession, table: str) -> Transaction | None:
        """None for another Delta, and for a table that asks more of a writer than plain files."""
        jvm: Any = spark._jvm
        if jvm.io.delta.package.VERSION() != DELTA_VERSION:
            return None
        log = jvm.org.apache.spark.sql.delta.DeltaLog.forTable(spark._jsparkSession, as_uri(table))
        started = log.startTransaction()
        is_plain = started.protocol().minWriterVersion() <= _PLAIN_WRITER
        return Transaction(spark, started) if is_plain else None

    @property
    def last_ticket(self) -> int:
        return int(self._open.txnVersion(TICKET_OWNER))

    def files(self) -> dict[str, Any]:
        """The table's files by their paths in its folder, the latest first.

        The checksum of a table with few files lists them, which saves the Spark jobs of a replay.
        """
        self._open.readWholeTable()
        checksum = self._open.snapshot().checksumOpt()
        is_listed = checksum.isDefined() and checksum.get().allFiles().isDefined()
        found = checksum.get().allFiles().get() if is_listed else self._open.filterFiles()
        files = [found.apply(at) for at in range(found.size())]
        files.sort(key=lambda file: -file.modificationTime())
        return {unquote(file.path()): file for file in files}

    def set_schema(self, schema: StructType, first_properties: Mapping[str, str]) -> None:
        """A table that exists keeps its own properties."""
        metadata = json.loads(self._open.metadata().json())["metaData"]
        metadata |= {"schemaString": schema.json(), "partitionColumns": []}
        if self._open.readVersion() < 0:
            metadata["configuration"] = dict(first_properties)
        self._open.updateMetadata(self._action("metaData", metadata), False)

    def commit(
        self, added: Sequence[NewFile], removed: Iterable[Any], stamp: Stamp | None = None
    ) -> None:
        """`removed` are among the `files`."""
        jvm = self.spark._jvm
        actions = [*map(self._adding, added), *(file.remove() for file in removed)]
        if stamp:
            actions.append(self._action("txn", {"appId": TICKET_OWNER, "version": stamp.ticket}))
        self._report(added)
        write = getattr(jvm.org.apache.spark.sql.delta, "DeltaOperations$Write")
        mode, none = jvm.org.apache.spark.sql.SaveMode.Overwrite, jvm.scala.Option.empty()
        user_metadata = jvm.scala.Some(stamp.to_json()) if stamp else none
        operation = write(mode, none, none, user_metadata, *[none] * 5)
        self._open.commit(jvm.PythonUtils.toSeq(actions), operation)

    def _adding(self, file: NewFile) -> Any:
        fields = {
            "path": file.name,
            "partitionValues": {},
            "size": file.size,
            "modificationTime": file.modified,
            "dataChange": True,
            "stats": json.dumps({"numRecords": file.rows}),
        }
        return self._action("add", fields)

    def _action(self, kind: str, fields: Mapping[str, Any]) -> Any:
        actions = self.spark._jvm.org.apache.spark.sql.delta.actions
        return actions.Action.fromJson(json.dumps({kind: fields}))

    def _report(self, added: Sequence[NewFile]) -> None:
        """The numbers that DESCRIBE HISTORY shows."""
        jvm, metrics = self.spark._jvm, {}
        for name, value in (
            ("numFiles", len(added)),
            ("numOutputRows", sum(file.rows for file in added)),
            ("numOutputBytes", sum(file.size for file in added)),
        ):
            metrics[name] = jvm.org.apache.spark.sql.execution.metric.SQLMetric("sum", 0)
            metrics[name].set(value)
        as_map = jvm.PythonUtils.toScalaMap(metrics)
        self._open.registerSQLMetrics(self.spark._jsparkSession, as_map)
