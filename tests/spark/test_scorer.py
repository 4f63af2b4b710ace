"""The Scorer, loaded or fitted without Spark, against the lists that runs published."""

import csv
import itertools
import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import yaml
from helpers import coldrec, ids, published

from coldrec_spark import InputError, Scorer

TWIN = {"item_id": "twin", "published": "2025-06-30", "language": "en", "speaker": "new"}


def rows(folder, name):
    with (folder / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def histories(folder, name):
    found = defaultdict(list)
    for row in rows(folder, name):
        found[row["user_id"]].append(row)
    return found


def loaded(folder):
    scorer = Scorer.load(folder / "out")
    assert {scorer.run_id} == {*published(folder / "out/runs").run_id}
    return scorer


def fitted_without_spark(folder):
    """From the run's own config and files."""

    def read(name):
        return pd.read_csv(folder / name, dtype=str, keep_default_na=False)

    settings = yaml.safe_load((folder / "job.yaml").read_text())
    for key in ("output", "predict"):
        settings.pop(key, None)
    for key in settings.keys() & {"catalog", "events", "users", "coviews"}:
        settings[key] = read(settings[key])
    if "rules" in settings:
        settings["blocked"] = read(settings["rules"].pop("blocked"))
    for key in settings.keys() & {"domains", "source_catalogs"}:
        settings[key] = {name: read(file) for name, file in settings[key].items()}
    return Scorer.fit(**settings)


WAYS = (loaded, fitted_without_spark)


def assert_same_lists(table, answer):
    lists = published(table)
    assert len(lists) > 500
    for key, own in lists.groupby(lists.columns[0]):
        found = answer(key)
        assert ids(found) == own.item_id.tolist(), key
        assert [row.score for row in found] == pytest.approx(own.score.tolist(), rel=1e-4), key
        assert [row.origin for row in found] == own.origin.tolist(), key
        assert [tuple(row.reasons) for row in found] == own.reasons.tolist(), key


@pytest.mark.parametrize(
    ("method", "way"),
    [("cosine", loaded), ("paper", loaded), *itertools.product(("hybrid", "given"), WAYS)],
)
def test_an_item_gets_the_run_s_list(ran, method, way):
    scorer = way(folder := ran(method))
    talks = {row["item_id"]: row for row in rows(folder, "talks")}
    assert_same_lists(folder / "out/item_recommendations", lambda key: scorer.for_item(talks[key]))
    if method == "hybrid":
        reasons = published(folder / "out/item_recommendations").reasons.explode()
        assert reasons.str.startswith("summary lent by neighbour").any()


@pytest.mark.parametrize("way", WAYS)
def test_a_viewer_gets_the_run_s_list(ran, way):
    scorer = way(folder := ran("personal"))
    viewers, views = {r["user_id"]: r for r in rows(folder, "viewers")}, histories(folder, "views")
    assert_same_lists(
        folder / "out/personal_recommendations",
        lambda key: scorer.for_user(views[key], viewers[key]),
    )


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("method", ["lcca", "films"])
def test_a_reader_gets_the_run_s_list_and_ratings(ran, method, way):
    scorer = way(folder := ran(method))
    domains = {name: histories(folder, name) for name in ("books", "films")}

    def history(user):
        return {name: by_user[user] for name, by_user in domains.items()}

    assert_same_lists(
        folder / "out/user_recommendations", lambda key: scorer.for_user(history(key))
    )
    for row in published(folder / "out/rating_predictions").itertuples():
        found = scorer.predict(history(row.user_id), [row.item_id])
        assert found == {row.item_id: pytest.approx(row.prediction, rel=1e-4)}
    assert {row.origin for row in scorer.for_user({})} == {"fallback_popular"}


@pytest.mark.parametrize("name", ["cosine", "paper", "hybrid", "personal"])
def test_an_added_item_is_a_candidate_at_once(ran, name):
    scorer, talks = Scorer.load(ran(name) / "out"), rows(ran(name), "talks")
    old = next(row for row in talks[1:] if row["language"] == "en" and row["summary"])

    def listed(**more):
        if name == "personal":
            return ids(scorer.for_user([old["item_id"]], **more))
        return ids(scorer.for_item(old, **more))

    before = listed(k=100)
    scorer.add_items([{**old, **TWIN}, {**old, **TWIN, "item_id": "talk-200"}])
    assert "twin" in listed(k=12) and ("talk-200" in listed(k=100)) == (name == "paper")
    assert (
        listed(k=100, exclude=["twin", "talk-200"])[:5]
        == [i for i in before if i != "talk-200"][:5]
    )
    assert set(listed(only=["twin", before[3], "unknown"])) == {"twin", before[3]}
    assert listed(only=[]) == []


def test_unknown_ids_are_reported_and_bad_input_is_named(ran):
    scorer = Scorer.load(ran("personal") / "out")
    found = scorer.for_user(["talk-001", "nothing", 7])
    assert found == scorer.for_user(["talk-001"]) and found.unknown_ids == ["nothing", "7"]
    assert {row.origin for row in scorer.for_user([])} == {"fallback_popular"}
    items = Scorer.load(ran("cosine") / "out")
    for call, cause in [
        (lambda: scorer.for_user("talk-001"), "must be a list, not a str"),
        (lambda: scorer.for_user(pd.DataFrame({"item_id": ["talk-001"]})), "to_dict"),
        (lambda: scorer.for_user([1.5]), "not a float"),
        (lambda: scorer.for_user(range(10**9)), "over 100,000 entries"),
        (lambda: scorer.for_user([{"item_id": "a", "time": "soon"}]), "'time' is not a date"),
        (lambda: scorer.for_user([], k=0), "k must be"),
        (lambda: scorer.for_user([], fields=["club"]), "must be a mapping"),
        (lambda: scorer.for_user([{"item_id": "a", "ratign": 1}]), "no 'rating'. Did you mean"),
        (lambda: scorer.for_user(["\ud800"]), "not valid Unicode"),
        (lambda: scorer.for_item({}), "call for_user"),
        (lambda: scorer.predict({}, []), "predicts no ratings"),
        (lambda: scorer.add_items([{"title": "No id"}]), "item_id must be"),
        (lambda: items.for_item({"title": "x" * 2_000_000}), "'title' is over"),
        (lambda: scorer.add_items([{**TWIN, "shape": "[1, 2]"}]), "'shape' has 3 numbers"),
        (lambda: Scorer.load(ran("cosine")), "No run has published"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()


def test_runs_rollbacks_and_the_block_list_reach_busy_threads(ran, tmp_path):
    folder = Path(shutil.copytree(ran("cosine"), tmp_path / "copy"))
    scorer, config, talk = (
        Scorer.load(folder / "out"),
        folder / "job.yaml",
        rows(folder, "talks")[5],
    )
    first = scorer.for_item(talk)
    assert not scorer.refresh()
    (folder / "blocked.csv").write_text(f"item_id\n{first[0].item_id}\nx\n")
    assert coldrec("run", config, "--set=mode=score", "--set=k=3") == 0

    def ask(number):
        return scorer.refresh() if number == 20 else scorer.for_item(talk)

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(ask, range(200)))
    second = scorer.for_item(talk)
    assert answers.pop(20) is True and second.run_id == scorer.run_id != first.run_id
    assert len(second) == 3 and first[0].item_id not in ids(second)
    assert all(own == (first if own.run_id == first.run_id else second) for own in answers)

    (folder / "blocked.csv").write_text(f"item_id\n{first[1].item_id}\nx\n")
    assert coldrec("rollback", config) == 0 and scorer.refresh()
    assert scorer.run_id == first.run_id
    assert ids(scorer.for_item(talk))[:2] == [first[0].item_id, first[2].item_id]

    # A scoring run into another output carries the model that it used.
    apart = ["--set=mode=score", "--set=model=out", "--set=output=other"]
    assert coldrec("run", config, *apart) == 0
    shutil.rmtree(folder / "out")
    assert Scorer.load(folder / "other").for_item(talk)[0] == first[0]
