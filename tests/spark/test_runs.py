"""Whole runs through the command line. Tables are read back with delta-rs."""

import csv
import json
import os

import pytest
import yaml
from deltalake import DeltaTable
from helpers import coldrec
from pyspark.sql import functions as F

from coldrec_spark import ColdrecError, ConfigError
from coldrec_spark.commands.context import Context
from coldrec_spark.engine import checkpoints
from coldrec_spark.engine.frames import keep
from coldrec_spark.output import publishing
from coldrec_spark.output.store import Store
from coldrec_spark.settings.loading import load
from coldrec_spark.settings.output import Output
from coldrec_spark.stored.plain_tables import PlainTables
from coldrec_spark.stored.stamps import Stamp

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
        first["versions"] == {"item_model": 0, "item_snapshot": 0, LISTS: 0}
        and first["inputs"]["catalog"]["rows"] == 5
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
            "--accept backfill",
            "has 2 rows, and had 5",
            "${SECRET_NAME}.csv) has no column 'title'",
        )
    )
    assert "hunter2" not in printed.err + printed.out and "\x1b" not in printed.err
    assert DeltaTable(tmp_path / "out" / LISTS).version() == 0

    # A day without candidates, scored with the saved model.
    late = ("--as-of=2024-06-01", "--set=mode=score")
    assert coldrec("run", config, *late, "--tag=night") == coldrec("outcome", config, "night") == 3
    assert coldrec("run", config, *late, "--accept=lost-lists", "--tag=night") == 0
    assert (coldrec("outcome", config, "night"), coldrec("outcome", config, "other")) == (0, 1)
    assert listed(tmp_path) == [] and "No item is a candidate" in capsys.readouterr().err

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
    blocked.write_text("item_id\nn0\n")
    for name in ("parts", "parts", "lists.parquet", "lists.parquet"):
        assert coldrec("export", config, tmp_path / name) == 0
    (tmp_path / "mine.parquet").mkdir()
    for name in ("mine.parquet/part-0.parquet", "mine.csv"):
        (tmp_path / name).write_text("query_id\nmine\n")
        assert coldrec("export", config, tmp_path / name.partition("/")[0]) == 2
        assert (tmp_path / name).read_text() == "query_id\nmine\n"

    assert (
        coldrec("explain", config, "=q") == coldrec("runs", config) == coldrec("check", config) == 0
    )
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("shares: red", "published (live)", "Scores to compute"))
    runs = table(tmp_path, "runs").sort_values("started")
    assert runs.status.tolist() == [
        "published",
        "refused",
        "refused",
        "failed",
        "refused",
        "published",
        "rolled_back",
    ]
    assert runs.model_run_id.iloc[5] == first["run_id"] and "hunter2" not in runs.to_csv()


def publish(store, run_id, spoil=False):
    rows = store.spark.range(4, numPartitions=2)
    dying = F.when(F.col("id") == 3, F.raise_error("killed")) if spoil else F.lit("")
    neighbors = rows.withColumns({"neighbor_id": F.lit(""), "hops": F.lit(1)})
    lists = rows.withColumns({"query_id": F.lit(""), "origin": dying.cast("string")})
    stamp = Stamp(run_id, "2024-01-01", model_run_id=run_id)
    tables = {"coview_neighbors": neighbors, LISTS: lists}
    return publishing.publish(store, "items", tables, stamp, False)


def owners(folder):
    return [table(folder, name).run_id.tolist() for name in ("coview_neighbors", LISTS)]


def test_faults_and_rivals_leave_whole_tables(spark, tmp_path, monkeypatch):
    store = Store(spark, Output(path=str(tmp_path / "out")))
    (tmp_path / "out" / LISTS / "_delta_log").mkdir(parents=True)  # killed in its first commit
    publish(store, "a")

    # One task of the second table dies, after the first table's commit.
    with pytest.raises(Exception, match="killed"):
        publish(store, "b", spoil=True)
    assert owners(tmp_path) == [["a"] * 4] * 2

    # The retry is overtaken between its commits by a later run, and must not write over it.
    overwrite = Store.overwrite

    def overtaken(self, name, rows, stamp):
        if (name, stamp.run_id) == (LISTS, "c"):
            publish(store, "d")
        return overwrite(self, name, rows, stamp)

    monkeypatch.setattr(Store, "overwrite", overtaken)
    with pytest.raises(ColdrecError, match="A later run"):
        publish(store, "c")
    assert owners(tmp_path) == [["d"] * 4] * 2


def test_a_stranger_s_table_or_folder_is_left_alone(spark, tmp_path):
    store = Store(spark, Output(path=str(tmp_path / "out")))
    spark.range(3).write.format("delta").save(store.where("coview_neighbors"))
    (tmp_path / "out" / "runs").mkdir()
    (tmp_path / "out" / "runs" / "marathon.gpx").write_text("mine")
    for write in (lambda: publish(store, "a"), lambda: store.append("runs", spark.range(1))):
        with pytest.raises(ConfigError, match="did not write"):
            write()
    assert len(table(tmp_path, "coview_neighbors")) == 3
    assert os.listdir(tmp_path / "out" / "runs") == ["marathon.gpx"]


def test_erasing_a_user_reaches_the_history_and_old_files_are_cleaned(spark, tmp_path, capsys):
    config = write_config(
        tmp_path,
        job="cross_domain",
        domains={"a": "a", "b": "b"},
        target="b",
        checkpoint_dir="checkpoints",
    )
    store, name = Store(spark, Output(path=str(tmp_path / "out"))), "user_recommendations"
    for ticket, run_id in enumerate(("a", "b"), 1):
        rows = [(user, "model", run_id) for user in ("forget-me", "keep-me")]
        rows = spark.createDataFrame(rows, "user_id string, origin string, run_id string")
        store.overwrite(name, rows.coalesce(1), Stamp(run_id, "2024-01-01", ticket, "run", run_id))
        if run_id == "a":
            store.sql(name, "ALTER TABLE", "SET TBLPROPERTIES (delta.randomizeFilePrefixes = true)")
    assert list((tmp_path / "out" / name).glob("??/*.parquet"))
    live = DeltaTable(tmp_path / "out" / name).version()
    assert store.find(name, live) and PlainTables(str(tmp_path / "out")).find(name, live)
    bad = [("domains.a", '"forget-me",x'), ("domains.a", "forget-me-not,x"), ("catalog", "1,x")]
    bad = spark.createDataFrame(bad, "input string, row string")
    store.append("rejected_rows", bad.withColumns({"run_id": F.lit("a"), "problem": F.lit("")}))
    told = [("domains.a", "keep-me,1", "keep-me"), ("domains.a", "x,y", "forget-me")]
    told = spark.createDataFrame(told, "input string, row string, user_id string")
    store.append("rejected_rows", told.withColumns({"run_id": F.lit("b"), "problem": F.lit("")}))
    (cut := tmp_path / "out" / name / "part-killed.parquet").write_bytes(b"PAR1 forget-me")
    stale = tmp_path / "checkpoints" / "coldrec-20200101T000000-abcdef"
    for folder in (stale, stale.with_name("coldrec-20200101T000000-notes")):
        folder.mkdir(parents=True)

    assert coldrec("erase", config, "forget-me", "1") == 0
    assert sorted(table(tmp_path, "rejected_rows").row) == ["1,x", "forget-me-not,x", "keep-me,1"]
    assert not cut.exists()
    assert os.listdir(stale.parent) == ["coldrec-20200101T000000-notes"]
    assert table(tmp_path, name).values.tolist() == [["keep-me", "model", "b"]]
    files = [file for file in (tmp_path / "out" / name).rglob("*") if file.is_file()]
    assert not any(b"forget" in file.read_bytes() for file in files)
    assert table(tmp_path, "archived_rows")[["user_id", "run_id"]].values.tolist() == [
        ["keep-me", "a"]
    ]

    (live_file,) = DeltaTable(tmp_path / "out" / name).file_uris()
    os.truncate(live_file.removeprefix("file://"), 40)
    assert coldrec("erase", config, "keep-me") == 2
    assert "is cut short, and the live table needs it" in capsys.readouterr().err


def test_checkpoints_leave_the_session_s_own_folder_empty(spark, tmp_path):
    config = write_config(tmp_path, job="personal", events="events.csv", scope="all")
    with checkpoints.in_folder(spark, str(tmp_path / "theirs")):
        with Context.of(load(config).config).working():
            keep(spark.range(3))
            assert list(tmp_path.glob("theirs/*/coldrec-*/**/part-*"))
        assert not list(tmp_path.glob("theirs/**/part-*"))
