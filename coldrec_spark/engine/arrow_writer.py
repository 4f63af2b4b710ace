"""On one machine, rows that are made in Python go straight into a table's Parquet files.

Arrow writes a row of a list in an eighth of the time of Spark's writer. Each function returns
whether it could serve. Whatever asks for more than plain files in a local folder is left to Spark.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.engine.checkpoints import is_on_one_machine
from coldrec_spark.engine.file_systems import as_uri, plain
from coldrec_spark.engine.frames import Columns, in_large_tables, is_from_python, map_tasks
from coldrec_spark.engine.kind import is_connect
from coldrec_spark.engine.transaction import NewFile, Transaction
from coldrec_spark.stored.stamps import STAMP_KEY, Stamp

_NEW_FILES = "name string, size long, modified long, rows long"


def overwrite(rows: DataFrame, table: str, stamp: Stamp, properties: Mapping[str, str]) -> bool:
    """Replace the table's rows with these and the stamp's `run_id`, unless a later ticket has.

    The `properties` are for a table that is new.
    """
    if "run_id" in rows.columns or not is_from_python(rows):
        return False
    if (transaction := _transaction(rows.sparkSession, table)) is None:
        return False
    if transaction.last_ticket < stamp.ticket:
        run_id = F.lit(stamp.run_id).alias("run_id", metadata={STAMP_KEY: stamp.to_json()})
        transaction.set_schema(rows.select("*", run_id).schema.toNullable(), properties)
        written = map_tasks(rows, partial(_of_task, Path(plain(table)), stamp.run_id), _NEW_FILES)
        added = [NewFile(*file) for file in written.collect()]  # bound: one for each task
        transaction.commit(added, transaction.files().values(), stamp)
    return True


def replace_row(spark: SparkSession, table: str, row: pa.Table, run_id: str) -> bool:
    """Replace a run's only row, if that still has a file of its own."""
    if (transaction := _transaction(spark, table)) is None:
        return False
    folder = Path(plain(table))
    for path, file in transaction.files().items():
        if pq.ParquetFile(folder / path).read(["run_id"])[0].to_pylist() == [run_id]:
            transaction.commit([_write(folder, row)], [file])
            return True
    return False


def _transaction(spark: SparkSession, table: str) -> Transaction | None:
    if is_connect(spark) or not is_on_one_machine(spark) or not as_uri(table).startswith("file:"):
        return None
    codec = spark.conf.get("spark.sql.parquet.compression.codec")
    cipher = spark._jsparkSession.sessionState().newHadoopConf().get("parquet.crypto.factory.class")
    return Transaction.of(spark, table) if codec == "snappy" and not cipher else None


def _of_task(folder: Path, run_id: str, batches: Iterator[pa.Table]) -> Iterator[Columns]:
    tables = (
        rows.append_column("run_id", pa.repeat(run_id, rows.num_rows))
        for rows in in_large_tables(batches)
    )
    if (first := next(tables, None)) is not None:
        yield pa.Table.from_pylist([_write(folder, first, tables)._asdict()])


def _write(folder: Path, first: pa.Table, more: Iterable[pa.Table] = ()) -> NewFile:
    """No reader skips rows by their reasons or by a model's bytes, and few of those repeat."""
    path, count = folder / f"part-{uuid.uuid4()}.snappy.parquet", 0
    short = [name for name in first.column_names if name not in ("reasons", "data")]
    options = {"use_dictionary": short, "write_statistics": short, "write_page_checksum": True}
    try:
        with pq.ParquetWriter(path, first.schema, store_schema=False, **options) as writer:
            for rows in chain([first], more):
                writer.write_table(rows)
                count += rows.num_rows
    except Exception:  # on a full disk, the run needs the room to record why it failed
        path.unlink(missing_ok=True)
        raise
    return NewFile(path.name, path.stat().st_size, path.stat().st_mtime_ns // 10**6, count)
