"""Make an output older, as Delta sees it: by its files' times and its tombstones'."""

from __future__ import annotations

import json
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import SparkSession


def age(spark: SparkSession, output: Path, days: int) -> None:
    seconds = days * 86_400
    for file in [path for path in output.rglob("*") if path.is_file()]:
        if file.name.startswith("."):
            file.unlink()  # Hadoop's checksum of a file that may be rewritten here
            continue
        modified = file.stat().st_mtime - seconds
        if file.suffix == ".json":
            _age_commit(file, 1000 * seconds)
        elif file.name.endswith(".checkpoint.parquet"):
            _age_checkpoint(file, 1000 * seconds)
        os.utime(file, (modified, modified))
    assert spark._jvm
    spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()


def _age_commit(file: Path, milliseconds: int) -> None:
    actions = [json.loads(line) for line in file.read_text().splitlines()]
    for action in actions:
        for kind, key in (("remove", "deletionTimestamp"), ("commitInfo", "timestamp")):
            if kind in action:
                action[kind][key] -= milliseconds
    file.write_text("".join(json.dumps(action) + "\n" for action in actions))


def _age_checkpoint(file: Path, milliseconds: int) -> None:
    table = pq.read_table(file)
    removed = table["remove"].combine_chunks()
    parts = [
        pc.subtract(part, milliseconds) if field.name == "deletionTimestamp" else part
        for field, part in zip(removed.type, removed.flatten(), strict=True)
    ]
    older = pa.StructArray.from_arrays(parts, fields=list(removed.type), mask=removed.is_null())
    pq.write_table(table.set_column(table.schema.get_field_index("remove"), "remove", older), file)
