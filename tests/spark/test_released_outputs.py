"""What a release stored, as scripts/release_fixtures.py kept it, opens in today's code."""

import itertools
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from ageing import age
from deltalake import DeltaTable
from helpers import by_key, coldrec, pandas, published
from old_outputs import RELEASES, answers, assert_alike, on_taste

from coldrec_spark import CrossDomainRecommender, ItemRecommender, Scorer
from coldrec_spark.columns import LISTS

OUTPUTS = [(1, "items"), (1, "cross_domain"), *itertools.product((2, 3), LISTS)]
KEPT_BY_SCORING = {
    "items": ["coview_neighbors"],
    "personal": [],
    "cross_domain": ["rating_predictions", "canonical_correlations"],
}
DAY = "--as-of=2025-06-30"


def copied(release, folder):
    return Path(shutil.copytree(RELEASES / f"format-{release}", folder, copy_function=shutil.copy))


def assert_same(now, then):
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=1e-4)


def without_what_users_have_had(lists, job, folder):
    if job == "items":
        return lists
    had = pd.read_csv(folder / ("events.csv" if job == "personal" else "films.csv"))
    is_had = lists.set_index(["user_id", "item_id"]).index.isin(
        [*zip(had.user_id, had.item_id, strict=True)]
    )
    left = lists[~is_had].reset_index(drop=True)
    return left.assign(rank=(left.groupby("user_id").cumcount() + 1).astype("int32"))


@pytest.mark.parametrize(("release", "job"), OUTPUTS)
def test_an_old_output_reads_rolls_back_exports_and_scores(spark, tmp_path, release, job, capsys):
    folder = copied(release, tmp_path / "copy")
    config, output, table = folder / f"{job}.yaml", folder / job, folder / job / LISTS[job]
    last, first = published(table), published(table, version=0)
    beside = {
        name: published(output / name).drop(columns="run_id") for name in KEPT_BY_SCORING[job]
    }
    columns = {path.name: DeltaTable(path).schema().fields for path in output.iterdir()}

    assert coldrec("explain", config, last.iloc[0, 0]) == coldrec("runs", config) == 0
    assert f"1. {last.item_id[0]}" in capsys.readouterr().out
    assert coldrec("rollback", config, DAY) == 0
    restored = published(table)
    assert_same(restored, without_what_users_have_had(first, job, folder))
    assert len(restored) > 0.9 * len(first)
    assert set(published(output / f"{job.removesuffix('s')}_model").run_id) == set(first.run_id)
    if release > 1:
        assert Scorer.load(output).run_id == first.run_id[0]
        assert_alike(answers(folder, job, first, "2025-06-29"), first, release, job)
    assert coldrec("export", config, folder / "lists.jsonl") == 0
    exported = [json.loads(line) for line in (folder / "lists.jsonl").read_text().splitlines()]
    assert sum(len(line["items"]) for line in exported) == len(restored)
    for name, fields in columns.items():
        today = {field.name: field.type for field in DeltaTable(output / name).schema().fields}
        assert all(today[field.name] == field.type for field in fields)

    # Untouched for 90 days, and then scored with the fields' keys in another order.
    shutil.rmtree(output)
    shutil.copytree(RELEASES / f"format-{release}" / job, output, copy_function=shutil.copy)
    if (release, job) in ((1, "items"), (2, "personal")):  # the cleaning that follows is slow
        age(spark, output, 90)
    kinds = "{shelf: {kind: category}, look: {kind: vector}, title: {kind: text}}"
    reordered = [f"--set=fields={kinds}"] if job == "items" else []
    assert coldrec("run", config, DAY, "--set=mode=score", *reordered) == 0
    scored = published(table)
    assert len(scored) == len(last) and by_key(answers(folder, job, scored)) == by_key(scored)
    assert_alike(scored, last, release, job)
    for name, rows in beside.items():
        assert_same(published(output / name), rows)
    if job != "cross_domain":
        # A user's first row may now follow their latest like, which here can be of another taste.
        assert on_taste(scored) >= (0.9 if job == "personal" else 0.95) * on_taste(last)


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
