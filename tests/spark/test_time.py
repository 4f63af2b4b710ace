"""An output as time passes, and as runs die."""

import nights
import pandas as pd
import pytest
from ageing import age
from deltalake import DeltaTable
from helpers import coldrec, published

from coldrec_spark import Scorer
from coldrec_spark.output import runs
from coldrec_spark.output.store import Store

LISTS = "item_recommendations"


@pytest.fixture
def eager_log_cleanup(spark):
    key = "spark.databricks.delta.properties.defaults.checkpointInterval"
    spark.conf.set(key, "2")
    yield
    spark.conf.unset(key)


def test_the_short_form_of_400_nights(spark, tmp_path, eager_log_cleanup):
    plan = [(0, "fit"), (1, "score"), (61, "score"), (66, "rollback"), (140, "score")]
    assert len(list(nights.simulate(spark, tmp_path, plan, retention_days=7))) == len(plan)
    output, config = tmp_path / "out", tmp_path / "job.yaml"
    assert not (output / LISTS / "_delta_log" / f"{0:020}.json").exists()
    kept = {
        run for file in (output / LISTS).glob("*.parquet") for run in pd.read_parquet(file).run_id
    }
    rows = sum(len(pd.read_parquet(file)) for file in (output / LISTS).glob("*.parquet"))
    assert (len(kept), rows) == (2, 20)  # the live lists, and those that they replaced

    # With a longer retention, the run that was replaced just now outlasts the old one.
    assert coldrec("clean", config, "--set=retention_days=60") == 0
    age(spark, output, 30)
    nights.write_catalog(tmp_path, 1)
    assert coldrec("rollback", config, "--set=retention_days=60") == 0
    assert "new1-0" in set(published(output / LISTS).item_id)


def test_dead_runs_and_delta_s_own_restore(spark, tmp_path, monkeypatch, capsys):
    list(nights.simulate(spark, tmp_path, [(0, "fit")]))
    output, config = tmp_path / "out", tmp_path / "job.yaml"
    (first,) = set(published(output / LISTS).run_id)

    def run(*settings):
        return coldrec("run", config, "--as-of=2025-01-01", *(f"--set={s}" for s in settings))

    def dying(store, table, *rest, overwrite=Store.overwrite):
        if table == LISTS:
            raise SystemExit(1)  # nothing is put back, as after a kill
        return overwrite(store, table, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(runs, "end", lambda *_: None)
        with monkeypatch.context() as before_the_lists:
            before_the_lists.setattr(Store, "overwrite", dying)
            assert run("text.buckets=2048") == 1
        age(spark, output, 90)
        assert run("mode=score") == 0  # and it dies before its last `runs` row
    assert set(published(output / "item_model").run_id) == {first}
    assert Scorer.load(output).for_item({"title": "word1"})[0].item_id == "new0-1"
    assert run("catalog.where=item_id like '%1'") == 3
    assert "has 2 rows, and had 10" in capsys.readouterr().err

    version = DeltaTable(output / LISTS).version()
    assert run("text.buckets=2048", "k=1") == 0
    spark.sql(f"RESTORE TABLE delta.`{output / LISTS}` TO VERSION AS OF {version}")
    assert run("mode=score") == 0
    rows = published(output / "runs").sort_values("started")
    assert rows.status.tolist() == [
        *("published", "unfinished", "unfinished", "refused", "published", "published")
    ]
    assert rows.model_run_id.iloc[-1] == first
