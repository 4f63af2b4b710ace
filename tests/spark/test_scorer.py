"""The Scorer against the lists that runs published."""

import csv
import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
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


def assert_same_lists(table, answer):
    lists = published(table)
    assert len(lists) > 500
    for key, own in lists.groupby(lists.columns[0]):
        found = answer(key)
        assert ids(found) == own.item_id.tolist(), key
        assert [one.score for one in found] == pytest.approx(own.score.tolist(), rel=1e-4), key
        assert [one.origin for one in found] == own.origin.tolist(), key
        assert [tuple(one.reasons) for one in found] == own.reasons.tolist(), key
        assert found.run_id == own.run_id.iloc[0]


@pytest.mark.parametrize("method", ["cosine", "paper", "hybrid"])
def test_an_item_gets_the_run_s_list(ran, method):
    scorer = Scorer.load((folder := ran(method)) / "out")
    talks = {row["item_id"]: row for row in rows(folder, "talks")}
    assert_same_lists(folder / "out/item_recommendations", lambda key: scorer.for_item(talks[key]))


def test_a_viewer_gets_the_run_s_list(ran):
    scorer = Scorer.load((folder := ran("personal")) / "out")
    viewers, views = {r["user_id"]: r for r in rows(folder, "viewers")}, histories(folder, "views")
    assert_same_lists(
        folder / "out/personal_recommendations",
        lambda key: scorer.for_user(views[key], viewers[key]),
    )


@pytest.mark.parametrize("method", ["lcca", "films"])
def test_a_reader_gets_the_run_s_list_and_ratings(ran, method):
    scorer = Scorer.load((folder := ran(method)) / "out")
    domains = {name: histories(folder, name) for name in ("books", "films")}

    def history(user):
        return {name: by_user[user] for name, by_user in domains.items()}

    assert_same_lists(
        folder / "out/user_recommendations", lambda key: scorer.for_user(history(key))
    )
    for row in published(folder / "out/rating_predictions").itertuples():
        found = scorer.predict(history(row.user_id), [row.item_id])
        assert found == {row.item_id: pytest.approx(row.prediction, rel=1e-4)}
    assert {one.origin for one in scorer.for_user({})} == {"fallback_popular"}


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
    assert {one.origin for one in scorer.for_user([])} == {"fallback_popular"}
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


def test_a_format_1_output_asks_for_a_fit():
    with pytest.raises(InputError, match=r"no snapshot.*mode: fit"):
        Scorer.load(Path(__file__).parent.parent / "releases/format-1/items")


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
    assert all(one == (first if one.run_id == first.run_id else second) for one in answers)

    (folder / "blocked.csv").write_text(f"item_id\n{first[1].item_id}\nx\n")
    assert coldrec("rollback", config) == 0 and scorer.refresh()
    assert scorer.run_id == first.run_id
    assert ids(scorer.for_item(talk))[:2] == [first[0].item_id, first[2].item_id]

    # A scoring run into another output carries the model that it used.
    apart = ["--set=mode=score", "--set=model=out", "--set=output=other"]
    assert coldrec("run", config, *apart) == 0
    shutil.rmtree(folder / "out")
    assert Scorer.load(folder / "other").for_item(talk)[0] == first[0]
