"""Whole runs through the command line. Tables are read back with delta-rs."""

import csv
import json
import os
from datetime import datetime, timedelta

import pytest
import yaml
from deltalake import DeltaTable
from helpers import coldrec
from pyspark.sql import functions as F

from coldrec_spark import ColdrecError
from coldrec_spark.app import maintenance
from coldrec_spark.app.loading import load
from coldrec_spark.inputs.reading import read_input
from coldrec_spark.inputs.source import Shape, Source
from coldrec_spark.tables import gates, publishing
from coldrec_spark.tables.store import Output, Stamp, Store

CATALOG = "item_id,published,text\n=q,2023-01-01,red fox\n" + "".join(
    f"n{n},2024-01-2{n},{text}\n" for n, text in enumerate(["red fox", "red", "owl", "elk"])
)
LISTS = "item_recommendations"


def write_config(folder, **settings):
    (folder / "job.yaml").write_text(
        yaml.safe_dump({"output": "out", "as_of": "2024-01-31", **settings})
    )
    return folder / "job.yaml"


def table(folder, name):
    return DeltaTable(folder / "out" / name).to_pandas()


def listed(folder):
    return table(folder, LISTS).sort_values("rank").item_id.tolist()


def test_the_life_of_an_output(spark, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("SECRET_NAME", "hunter2")
    catalog, blocked = tmp_path / "hunter2.csv", tmp_path / "blocked.csv"
    catalog.write_text(CATALOG)
    blocked.write_text("item_id\n")
    config = write_config(
        tmp_path,
        job="items",
        method="cosine",
        catalog="${SECRET_NAME}.csv",
        fields={"text": {"kind": "text"}},
        text={"buckets": 2**16},
        rules={"blocked": "blocked.csv"},
        checkpoint_dir="checkpoints",
        reasons=True,
    )
    assert coldrec("run", config, "--summary", tmp_path / "summary.json") == 0
    first = json.loads((tmp_path / "summary.json").read_text())
    assert listed(tmp_path) == ["n0", "n1", "n3", "n2"]
    assert (
        first["versions"] == {"item_model": 0, LISTS: 0} and first["inputs"]["catalog"]["rows"] == 5
    )
    assert not list((tmp_path / "checkpoints").iterdir())

    # Refusals and bad input leave the lists alone.
    assert coldrec("run", config, "--as-of", "2024-01-30") == 3
    assert coldrec("run", config, "--set", "catalog.where=item_id > 'n1'") == 3
    assert coldrec("run", config, "--set", "fields.title.kind=text") == 2
    printed = capsys.readouterr()
    assert all(
        part in printed.err
        for part in (
            "gates.allow_backfill",
            "has 2 rows, and had 5",
            "${SECRET_NAME}.csv) has no column 'title'",
        )
    )
    assert "hunter2" not in printed.err + printed.out and "\x1b" not in printed.err
    assert DeltaTable(tmp_path / "out" / LISTS).version() == 0

    # A day without candidates, scored with the saved model.
    assert coldrec("run", config, "--as-of", "2024-06-01", "--set", "mode=score") == 0
    assert listed(tmp_path) == [] and "No item is an eligible candidate" in capsys.readouterr().err

    blocked.write_text("item_id\nn0\n")
    assert coldrec("rollback", config) == 0
    restored = table(tmp_path, LISTS).sort_values("rank")
    assert restored[["rank", "item_id"]].values.tolist() == [[1, "n1"], [2, "n3"], [3, "n2"]]
    assert set(restored.run_id) == {first["run_id"]}

    blocked.write_text("item_id\nn3\n")
    assert (
        coldrec("export", config, tmp_path / "lists.csv")
        == coldrec("export", config, tmp_path / "lists.jsonl")
        == 0
    )
    (row,) = csv.DictReader((tmp_path / "lists.csv").read_text().splitlines())
    line = json.loads((tmp_path / "lists.jsonl").read_text())
    assert (row["query_id"], line["query_id"]) == ("'=q", "=q") and json.loads(
        row["items"]
    ) == line["items"]
    assert [(item["rank"], item["item_id"]) for item in line["items"]] == [(1, "n1"), (2, "n2")]
    assert coldrec("export", config, tmp_path / "out") == 2

    assert (
        coldrec("explain", config, "=q") == coldrec("runs", config) == coldrec("check", config) == 0
    )
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("shares: red", "published (live)", "pairs to score"))
    runs = table(tmp_path, "runs").sort_values("started")
    assert runs.status.tolist() == [
        "published",
        "refused",
        "refused",
        "failed",
        "published",
        "rolled_back",
    ]
    assert runs.model_run_id.iloc[4] == first["run_id"] and "hunter2" not in runs.to_csv()


def one_run(spark, run_id):
    rows = spark.range(4, numPartitions=2).withColumn("run_id", F.lit(run_id))
    return {"coview_neighbors": rows, LISTS: rows}


def owners(folder):
    return [table(folder, name).run_id.tolist() for name in ("coview_neighbors", LISTS)]


def test_faults_and_rivals_leave_whole_tables(spark, tmp_path, monkeypatch):
    store = Store(spark, Output(path=str(tmp_path / "out")))
    (tmp_path / "out" / LISTS / "_delta_log").mkdir(parents=True)  # killed in its first commit
    publishing.publish(store, one_run(spark, "a"), "a", "2024-01-01", False)

    # One task of the second table dies, after the first table's commit.
    dying = one_run(spark, "b")
    dying[LISTS] = dying[LISTS].withColumn(
        "id", F.when(F.col("id") == 3, F.raise_error("killed")).otherwise(F.col("id"))
    )
    with pytest.raises(Exception, match="killed"):
        publishing.publish(store, dying, "b", "2024-01-01", False)
    assert owners(tmp_path) == [["b"] * 4, ["a"] * 4]

    # The retry is overtaken between its commits by a later run, and must not write over it.
    overwrite = Store.overwrite

    def overtaken(self, name, rows, stamp):
        if (name, stamp.run_id) == (LISTS, "c"):
            publishing.publish(store, one_run(spark, "d"), "d", "2024-01-01", False)
        return overwrite(self, name, rows, stamp)

    monkeypatch.setattr(Store, "overwrite", overtaken)
    with pytest.raises(ColdrecError, match="A later run"):
        publishing.publish(store, one_run(spark, "c"), "c", "2024-01-01", False)
    assert owners(tmp_path) == [["d"] * 4] * 2


def test_catalog_tables_reopen_after_a_log_checkpoint(spark):
    store = Store(spark, Output(database="recs"))
    publishing.publish(store, {LISTS: one_run(spark, "a")[LISTS]}, "a", "2024-01-01", False)
    spark.sql(f"ALTER TABLE recs.{LISTS} SET TBLPROPERTIES (delta.checkpointInterval = 2)")
    assert publishing.publish(
        store, {LISTS: one_run(spark, "b")[LISTS]}, "b", "2024-01-01", False
    ) == {LISTS: 2}
    spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
    found = read_input(spark, "lists", Source(table=f"recs.{LISTS}"), Shape({"run_id": "id"}))
    assert {row["run_id"] for row in found.frame.collect()} == {"b"}
    assert found.version == "Delta version 2"


def test_erasing_a_user_reaches_the_history_and_old_files_are_cleaned(spark, tmp_path):
    config = write_config(
        tmp_path,
        job="cross_domain",
        domains={"a": "a", "b": "b"},
        target="b",
        checkpoint_dir="checkpoints",
    )
    store, name = Store(spark, Output(path=str(tmp_path / "out"))), "user_recommendations"
    for ticket, run_id in enumerate(("a", "b"), 1):
        rows = spark.createDataFrame(
            [("forget-me", run_id), ("keep-me", run_id)], "user_id string, run_id string"
        )
        store.overwrite(name, rows.coalesce(1), Stamp(run_id, "2024-01-01", ticket))
    assert coldrec("erase", config, "forget-me") == 0
    assert table(tmp_path, name).values.tolist() == [["keep-me", "b"]]
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert len([file for file in files if file.suffix == ".parquet"]) == 1
    assert not any(b"forget" in file.read_bytes() for file in files)
    assert coldrec("rollback", config, "a") == 2

    stale, orphan = (
        tmp_path / "checkpoints" / "coldrec-20200101T000000-abc",
        tmp_path / "out" / name / "part-old.parquet",
    )
    stale.mkdir(parents=True)
    orphan.touch()
    os.utime(orphan, (0, 0))
    own = load(config).config
    assert not maintenance.clean_if_due(store, own) and orphan.exists() and not stale.exists()
    assert (
        maintenance.clean_if_due(store, own, datetime.now() + timedelta(40)) and not orphan.exists()
    )


def outcomes(checks):
    return {check.gate: check.outcome for check in checks}


def test_gates_warn_until_they_are_given_a_threshold(spark):
    schema = "query_id string, rank int, item_id string, score double, origin string"
    lists = spark.createDataFrame(
        [(q, 1, "x", float("nan"), "fallback_newest") for q in "ab"], schema
    )
    strict = gates.GateSettings(
        max_fallback_share=0.9, max_item_share=0.9, max_change=0.9, max_staleness_days=9
    )
    for settings, outcome in ((gates.GateSettings(), "warned"), (strict, "refused")):
        checks = gates.check_lists(lists, settings, {"eligible_candidates": 100}, 1)
        checks.append(
            gates.check_change(
                lists, lists.withColumn("item_id", F.lit("y")), "query_id", settings, 2
            )
        )
        checks += gates.check_inputs(
            {"events": {"rows": 6, "latest": 0}}, {"events": {"rows": 10}}, 10 * 86_400, settings
        )
        limits = dict.fromkeys(gates.WARN_ABOVE, outcome)
        assert outcomes(checks) == {
            "empty": "passed",
            "finite": "refused",
            "max_shrink": "passed",
            **limits,
        }
    assert (
        gates.check_change(lists, lists, "query_id", gates.GateSettings(max_change=0), 2).outcome
        == "passed"
    )
    assert (
        outcomes(gates.check_lists(lists.limit(0), strict, {"eligible_candidates": 1}, 1))["empty"]
        == "refused"
    )
