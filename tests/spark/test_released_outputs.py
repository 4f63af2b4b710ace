"""What a release stored, as scripts/release_fixtures.py kept it, opens in today's code."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from ageing import age
from deltalake import DeltaTable
from helpers import coldrec, ids, pandas, published

from coldrec_spark import CrossDomainRecommender, ItemRecommender, Scorer
from coldrec_spark.columns import LISTS

RELEASES = Path(__file__).parents[1] / "releases"
DAY = "--as-of=2025-06-30"


def copied(release, folder):
    return Path(shutil.copytree(RELEASES / f"format-{release}", folder, copy_function=shutil.copy))


def assert_same(now, then):
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=1e-4)


def on_taste(lists):
    """In the fixtures, a number's remainder by four is its taste."""
    keys, items = (column.str[1:].astype(int) % 4 for column in (lists.iloc[:, 0], lists.item_id))
    return (keys == items)[lists["rank"] == 1].mean()


def answer(folder, job):
    scorer = Scorer.load(folder / job)
    if job == "items":
        return ids(scorer.for_item(pd.read_csv(folder / "catalog.csv").iloc[0].to_dict()))
    rows = pd.read_csv(folder / ("events.csv" if job == "personal" else "books.csv"))
    history = rows.query("user_id == 'u0'").to_dict("records")
    if job == "personal":
        return ids(scorer.for_user(history, {"town": "town0"}))
    return ids(scorer.for_user({"books": history}))


@pytest.mark.parametrize(
    ("release", "job"), [(1, "items"), (1, "cross_domain"), *((2, job) for job in LISTS)]
)
def test_an_old_output_reads_rolls_back_exports_and_scores(spark, tmp_path, release, job, capsys):
    folder = copied(release, tmp_path / "copy")
    config, output, table = folder / f"{job}.yaml", folder / job, folder / job / LISTS[job]
    last, first = published(table), published(table, version=0)
    columns = {path.name: DeltaTable(path).schema().fields for path in output.iterdir()}

    def check_the_scorer(lists):
        if release > 1:
            found, own = answer(folder, job), lists.item_id[:4].tolist()
            assert found == own if job == "cross_domain" else len({*found} & {*own}) >= 2

    check_the_scorer(last)
    assert coldrec("explain", config, last.iloc[0, 0]) == coldrec("runs", config) == 0
    assert f"1. {last.item_id[0]}" in capsys.readouterr().out
    assert coldrec("rollback", config, DAY) == 0
    restored = published(table)  # without what a user has had since
    assert len(restored.merge(first, on=[first.columns[0], "item_id", "score"])) == len(restored)
    assert len(restored) > 0.9 * len(first) and {*restored.run_id} == {*first.run_id}
    assert set(published(output / f"{job.removesuffix('s')}_model").run_id) == set(first.run_id)
    check_the_scorer(restored)
    assert coldrec("export", config, folder / "lists.jsonl") == 0
    exported = [json.loads(line) for line in (folder / "lists.jsonl").read_text().splitlines()]
    assert sum(len(line["items"]) for line in exported) == len(restored)
    for name, fields in columns.items():
        today = {field.name: field.type for field in DeltaTable(output / name).schema().fields}
        assert all(today[field.name] == field.type for field in fields)

    # Untouched for 90 days, and then scored. `hybrid` has other weights in two of the jobs.
    shutil.rmtree(output)
    shutil.copytree(RELEASES / f"format-{release}" / job, output, copy_function=shutil.copy)
    if (release, job) in ((1, "items"), (2, "personal")):  # the cleaning that follows is slow
        age(spark, output, 90)
    predictions = job == "cross_domain" and published(output / "rating_predictions")
    assert coldrec("run", config, DAY, "--set=mode=score") == 0
    scored = published(table)
    assert len(scored) == len(last) and answer(folder, job) == scored.item_id[:4].tolist()
    if job == "cross_domain":
        assert len(scored.merge(last, on=["user_id", "item_id"])) > 0.8 * len(last)
        assert_same(published(output / "rating_predictions"), predictions.drop(columns="run_id"))
    else:
        assert on_taste(scored) >= 0.95 * on_taste(last)


def test_an_old_model_gives_no_one_s_purchases_away():
    scorer = Scorer.load(RELEASES / "format-2" / "personal")
    found = scorer.for_user([], {"email": "u0@example.com"})
    assert {one.origin for one in found} == {"fallback_popular"}


def test_old_models_load_with_rules_and_an_old_export_is_replaced(spark, tmp_path):
    folder = copied(1, tmp_path / "copy")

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

    (folder / "blocked.csv").write_text("item_id\ni36\n")
    assert ':""i36""' in (folder / "export.csv").read_text()
    blocked = "--set=rules.blocked=blocked.csv"
    assert coldrec("export", folder / "items.yaml", folder / "export.csv", blocked) == 0
    assert ':""i36""' not in (folder / "export.csv").read_text()
