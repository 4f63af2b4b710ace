"""Arrow's writer against Spark's own, which gets the same rows from the JVM."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from coldrec_spark import ColdrecError
from coldrec_spark.engine.frames import map_batches
from coldrec_spark.engine.properties import with_property
from coldrec_spark.output import runs
from coldrec_spark.output.store import Store
from coldrec_spark.settings.output import Output
from coldrec_spark.stored.stamps import Stamp
from coldrec_spark.stored.summary import RunSummary

LISTS = "user_recommendations"


def lists(spark, count, tasks=2):
    def rows(batch):
        numbers = batch["id"].to_pylist()
        return {
            "user_id": [f"é{n}" for n in numbers],
            "score": [n / 3 if n % 2 else None for n in numbers],
            "origin": ["model"] * len(numbers),
            "reasons": pa.array(
                [[None, [], ["a", "b"]][n % 3] for n in numbers], pa.list_(pa.string())
            ),
        }

    schema = "user_id string, score double, origin string, reasons array<string>"
    return map_batches(spark.range(0, count, 1, tasks), rows, schema)


def stamp(ticket):
    return Stamp(f"run-{ticket}", "2025-01-01", ticket)


def by_spark(folder):
    """For each live file, whether Spark's writer made it."""
    names = [Path(uri).name for uri in DeltaTable(folder).file_uris()]
    return [
        b"org.apache.spark.version" in (pq.read_metadata(folder / n).metadata or {}) for n in names
    ]


def state(store):
    table = DeltaTable(store.where(LISTS))
    last = next(iter(table.history(1)))
    return {
        "without Spark": table.to_pyarrow_table().sort_by("user_id").to_pylist(),
        "with Spark": sorted(store.find(LISTS).frame.collect()),
        "schema": json.loads(table.schema().to_json()),
        "properties": table.metadata().configuration,
        "protocol": repr(table.protocol()),
        "ticket": table.transaction_version("coldrec"),
        "history": [commit._replace(time=0) for commit in store.history(LISTS)],
        "rows written": last["operationMetrics"]["numOutputRows"],
    }


def test_both_writers_leave_the_same_table(spark, tmp_path):
    ours, theirs = (Store(spark, Output(path=str(tmp_path / name))) for name in ("é 5% a", "b"))
    for ticket, (count, tasks) in enumerate([(7, 2), (0, 1), (1, 2)], 1):
        rows = lists(spark, count, tasks)
        assert ours.overwrite(LISTS, rows, stamp(ticket)) == ticket - 1
        theirs.overwrite(LISTS, rows.select("*"), stamp(ticket))
        found = state(ours)
        assert len(found["with Spark"]) == count and found == state(theirs)
    assert [by_spark(tmp_path / name / LISTS) for name in ("é 5% a", "b")] == [[False], [True]]


def test_a_table_stays_whole_through_rivals_faults_and_a_checkpoint(spark, tmp_path):
    store, folder = Store(spark, Output(path=str(tmp_path))), tmp_path / LISTS
    with with_property(spark, "spark.databricks.delta.allFilesInCrc.thresholdNumFiles", "1"):
        store.overwrite(LISTS, lists(spark, 6), stamp(1))
    assert "allFiles" not in json.loads(next(folder.glob("_delta_log/*0.crc")).read_text())
    store.sql(LISTS, "ALTER TABLE", "SET TBLPROPERTIES (delta.checkpointInterval = 2)")
    store.overwrite(LISTS, lists(spark, 3, 1), stamp(3))
    assert list(folder.glob("_delta_log/*2.checkpoint.parquet"))

    with pytest.raises(ColdrecError, match="A later run"):
        store.overwrite(LISTS, lists(spark, 5), stamp(2))
    schema = "user_id string, origin string"
    with pytest.raises(Exception, match="ZeroDivisionError"):
        store.overwrite(LISTS, map_batches(spark.range(2), lambda _: 1 / 0, schema), stamp(4))
    assert DeltaTable(folder).to_pyarrow_table()["run_id"].to_pylist() == ["run-3"] * 3
    assert DeltaTable(folder).metadata().configuration["delta.checkpointInterval"] == "2"


def test_a_user_s_codec_and_constraints_hold(spark, tmp_path):
    store = Store(spark, Output(path=str(tmp_path)))
    with with_property(spark, "spark.sql.parquet.compression.codec", "zstd"):
        store.overwrite(LISTS, lists(spark, 2, 1), stamp(1))
    assert by_spark(tmp_path / LISTS) == [True]
    store.sql(LISTS, "ALTER TABLE", "ADD CONSTRAINT few CHECK (user_id < 'é2')")
    with pytest.raises(Exception, match="DELTA_VIOLATE_CONSTRAINT"):
        store.overwrite(LISTS, lists(spark, 3), stamp(2))


@pytest.mark.parametrize("is_merged", [False, True])
def test_a_run_replaces_its_own_row_alone(spark, tmp_path, is_merged):
    store = Store(spark, Output(path=str(tmp_path)))
    ours, rival = (
        RunSummary.of("items", "fit", datetime(2025, 1, 1, tzinfo=UTC), {}) for _ in range(2)
    )
    for summary in (ours, rival):
        runs.begin(store, summary)
    if is_merged:
        store.sql("runs", "OPTIMIZE")
    runs.end(store, replace(ours, status="published"))
    rows = DeltaTable(tmp_path / "runs").to_pandas().set_index("run_id")
    assert rows["status"].to_dict() == {ours.run_id: "published", rival.run_id: rival.status}
    assert len(rows) == 2 and rows["started"][ours.run_id] == ours.started
    assert all(by_spark(tmp_path / "runs")) == is_merged
    assert store.find("runs").frame.where("finished >= started").count() == 1
