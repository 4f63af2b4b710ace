"""What a release stored, as scripts/release_fixtures.py kept it, opens in today's code."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from ageing import age
from deltalake import DeltaTable
from helpers import coldrec, pandas, published

from coldrec_spark import CrossDomainRecommender, ItemRecommender

RELEASE = Path(__file__).parents[1] / "releases" / "format-1"
TABLES = {
    "items": ("item_recommendations", "coview_neighbors"),
    "cross_domain": ("user_recommendations", "rating_predictions", "canonical_correlations"),
}


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(RELEASE, tmp_path / "copy", copy_function=shutil.copy))


def assert_same(now, then):
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=1e-5)


@pytest.mark.parametrize("job", TABLES)
def test_an_old_output_scores_rolls_back_exports_and_explains(spark, folder, job, capsys):
    config, output, lists = folder / f"{job}.yaml", folder / job, TABLES[job][0]
    last = {name: published(output / name) for name in TABLES[job]}
    first = published(output / lists, version=0)
    columns = {name.name: DeltaTable(name).schema().fields for name in output.iterdir()}
    assert coldrec("explain", config, first.iloc[0, 0]) == 0
    assert f"1. {last[lists].item_id[0]}" in capsys.readouterr().out

    assert coldrec("rollback", config) == 0
    assert_same(published(output / lists), first)
    assert set(published(output / f"{job.removesuffix('s')}_model").run_id) == set(first.run_id)
    assert coldrec("export", config, folder / "lists.jsonl") == 0
    exported = [json.loads(line) for line in (folder / "lists.jsonl").read_text().splitlines()]
    assert sum(len(line["items"]) for line in exported) == len(first)
    for name, fields in columns.items():
        today = {field.name: field.type for field in DeltaTable(output / name).schema().fields}
        assert all(today[field.name] == field.type for field in fields)

    # Untouched for 90 days, and then scored with the fields' keys in another order.
    shutil.rmtree(output)
    shutil.copytree(RELEASE / job, output, copy_function=shutil.copy)
    age(spark, output, 90)
    kinds = "{shelf: {kind: category}, look: {kind: vector}, title: {kind: text}}"
    reordered = ["--set", f"fields={kinds}"] if job == "items" else []
    assert coldrec("run", config, "--as-of=2025-06-30", "--set=mode=score", *reordered) == 0
    for name, rows in last.items():
        assert_same(published(output / name), rows.drop(columns="run_id"))


def test_an_old_export_is_replaced(spark, folder):
    (folder / "blocked.csv").write_text("item_id\ni36\n")
    assert ':""i36""' in (folder / "export.csv").read_text()
    blocked = "--set=rules.blocked=blocked.csv"
    assert coldrec("export", folder / "items.yaml", folder / "export.csv", blocked) == 0
    assert ':""i36""' not in (folder / "export.csv").read_text()


def test_old_models_load_with_rules(spark, folder):
    def read(name):
        return spark.read.csv(str(folder / f"{name}.csv"), header=True)

    items = ItemRecommender.load(spark, folder / "items", rules={"group": "shelf"}, k=9)
    lists = pandas(items.recommend(read("catalog"), as_of="2025-06-30"))
    assert set(lists.groupby("query_id").size()) == {6}

    only = {"eligible": "item_id like 'f1%'"}
    films = CrossDomainRecommender.load(spark, folder / "cross_domain", rules=only)
    domains = {"books": read("books").where("user_id = 'u0'")}
    lists = pandas(films.recommend(domains, catalog=read("films").select("item_id").distinct()))
    assert len(lists) == 4 and lists.item_id.str.startswith("f1").all()
    assert set(lists.origin) == {"model"}
