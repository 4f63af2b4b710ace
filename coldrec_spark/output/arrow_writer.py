"""On one machine, rows that are made in Python go straight into a table's Parquet files.

Arrow writes a row of a list in an eighth of the time of Spark's writer. The commit is still one
of Delta's own transactions, with its checks for conflicts, its checksum and its checkpoints.
Delta has no public call that commits files, so this serves only the version that coldrec brings.
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.engine.checkpoints import is_on_one_machine
from coldrec_spark.engine.file_systems import as_uri, plain
from coldrec_spark.engine.frames import Columns, in_large_tables, is_from_python, map_tasks
from coldrec_spark.engine.kind import is_connect
from coldrec_spark.engine.stack import DELTA_VERSION
from coldrec_spark.stored.stamps import STAMP_KEY, TICKET_OWNER, Stamp

_PLAIN_WRITER = 2
"""Of Delta's protocol. From the next version on, a table may have constraints on its rows."""
_FILES = "path string, size long, modified long, rows long"


def can_write(rows: DataFrame, table: str) -> bool:
    """Whatever asks for more than plain Parquet files in a local folder is left to Spark."""
    spark = rows.sparkSession
    if is_connect(spark) or not (is_from_python(rows) and is_on_one_machine(spark)):
        return False
    jvm, hadoop = _jvm(spark), spark._jsparkSession.sessionState().newHadoopConf()
    return bool(
        as_uri(table).startswith("file:")
        and spark.conf.get("spark.sql.parquet.compression.codec") == "snappy"
        and not hadoop.get("parquet.crypto.factory.class")
        and jvm.io.delta.package.VERSION() == DELTA_VERSION
        and _transaction(spark, table).protocol().minWriterVersion() <= _PLAIN_WRITER
    )


def overwrite(rows: DataFrame, table: str, stamp: Stamp, properties: Mapping[str, str]) -> None:
    """Replace the table's rows with these and the stamp's `run_id`, unless a later ticket has.

    The `properties` are for a table that is new.
    """
    spark = rows.sparkSession
    transaction, delta = _transaction(spark, table), _jvm(spark).org.apache.spark.sql.delta
    if transaction.txnVersion(TICKET_OWNER) >= stamp.ticket:
        return

    def action(kind: str, fields: Mapping[str, Any]) -> Any:
        return delta.actions.Action.fromJson(json.dumps({kind: fields}))

    run_id = F.lit(stamp.run_id).alias("run_id", metadata={STAMP_KEY: stamp.to_json()})
    schema = rows.select("*", run_id).schema.toNullable()
    metadata = json.loads(transaction.metadata().json())["metaData"]
    metadata |= {"schemaString": schema.json(), "partitionColumns": []}
    if transaction.readVersion() < 0:
        metadata["configuration"] = dict(properties)
    transaction.updateMetadata(action("metaData", metadata), False)

    write = partial(_write_file, Path(plain(as_uri(table))), stamp.run_id)
    files = map_tasks(rows, write, _FILES).collect()  # bound: one for each task
    before = transaction.filterFiles()
    actions = [
        action("txn", {"appId": TICKET_OWNER, "version": stamp.ticket}),
        *(action("add", _added(*file)) for file in files),
        *(before.apply(at).remove() for at in range(before.size())),
    ]
    _report(spark, transaction, files)
    transaction.commit(_jvm(spark).PythonUtils.toSeq(actions), _operation(spark, stamp))


def _write_file(folder: Path, run_id: str, batches: Iterator[pa.Table]) -> Iterator[Columns]:
    tables = (
        table.append_column("run_id", pa.repeat(run_id, table.num_rows))
        for table in in_large_tables(batches)
    )
    if (first := next(tables, None)) is None:
        return
    path, count = folder / f"part-{uuid.uuid4()}.snappy.parquet", 0
    flat = [field.name for field in first.schema if not pa.types.is_nested(field.type)]
    options = {"use_dictionary": flat, "write_statistics": flat, "write_page_checksum": True}
    with pq.ParquetWriter(path, first.schema, store_schema=False, **options) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
            count += table.num_rows
    size, modified = path.stat().st_size, path.stat().st_mtime_ns // 10**6
    yield {"path": [path.name], "size": [size], "modified": [modified], "rows": [count]}


def _added(path: str, size: int, modified: int, rows: int) -> dict[str, Any]:
    return {
        "path": path,
        "partitionValues": {},
        "size": size,
        "modificationTime": modified,
        "dataChange": True,
        "stats": json.dumps({"numRecords": rows}),
    }


def _report(spark: SparkSession, transaction: Any, files: list[Any]) -> None:
    """The numbers that DESCRIBE HISTORY shows."""
    jvm, metrics = _jvm(spark), {}
    for name, value in (
        ("numFiles", len(files)),
        ("numOutputRows", sum(file.rows for file in files)),
        ("numOutputBytes", sum(file.size for file in files)),
    ):
        metrics[name] = jvm.org.apache.spark.sql.execution.metric.SQLMetric("sum", 0)
        metrics[name].set(value)
    transaction.registerSQLMetrics(spark._jsparkSession, jvm.PythonUtils.toScalaMap(metrics))


def _operation(spark: SparkSession, stamp: Stamp) -> Any:
    jvm = _jvm(spark)
    write = getattr(jvm.org.apache.spark.sql.delta, "DeltaOperations$Write")
    mode, none = jvm.org.apache.spark.sql.SaveMode.Overwrite, jvm.scala.Option.empty()
    return write(mode, none, none, jvm.scala.Some(stamp.to_json()), *[none] * 5)


def _transaction(spark: SparkSession, table: str) -> Any:
    logs = _jvm(spark).org.apache.spark.sql.delta.DeltaLog
    return logs.forTable(spark._jsparkSession, as_uri(table)).startTransaction()


def _jvm(spark: SparkSession) -> Any:
    return spark._jvm
