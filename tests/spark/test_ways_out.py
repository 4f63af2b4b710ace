"""One small shop's lists on every way out, when its rules, pins and log have changed."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import coldrec, ids, published

from coldrec_spark import Scorer

CONFIG = """job: personal
output: out
k: 4
events: events.csv
event_types: {purchase: 5, view: {weight: 1, hides: false}, impression: shown}
catalog: catalog.csv
fields: {title: {kind: text}}
users: users.csv
text: {buckets: 4096}
control: 0.5
rules: {same: region, pins: pins.csv, blocked: blocked.csv}
"""
LISTS, USERS = "out/personal_recommendations", [f"u{n}" for n in range(200)]
CATALOG = pd.DataFrame(
    {
        "item_id": [f"p{n}" for n in range(20)],
        "title": [f"kind{n % 2} own{n}" for n in range(20)],
        "published": ["2025-01-01"] * 8 + ["2025-06-10"] * 11 + ["2025-07-05"],
        "region": "EU",
        "brand": [f"b{n // 4}" for n in range(20)],
        "stock": 1,
    }
)
EVENTS = pd.DataFrame(
    [
        (user, f"p{(n + step) % 8}", "2025-06-20", kind)
        for n, user in enumerate(USERS)
        for step, kind in enumerate(("purchase", "view", "view", "impression"))
    ],
    columns=["user_id", "item_id", "time", "type"],
)
PINS = "item_id,rank,user_id,until\np8,1,,2025-06-30T12:00:00\np9,2,u1,\n"
MORNING = "--as-of=2025-06-30T03:00"


@pytest.fixture(scope="module")
def first_run(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ways")
    users = pd.DataFrame({"user_id": USERS, "region": "EU"})
    for name, rows in {"catalog": CATALOG, "events": EVENTS, "users": users}.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    for name, text in {
        "pins.csv": PINS,
        "blocked.csv": "item_id\np18\n",
        "job.yaml": CONFIG,
    }.items():
        (folder / name).write_text(text)
    assert coldrec("run", folder / "job.yaml", MORNING) == 0
    return folder


@pytest.fixture
def folder(first_run, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(first_run, tmp_path / "copy"))
    return Path.cwd()


def test_an_export_drops_a_pin_in_the_second_after_its_end(first_run, tmp_path, capsys):
    def pinned(moment):
        words = ("export", first_run / "job.yaml", tmp_path / "l.csv", "--flat")
        assert coldrec(*words, f"--as-of=2025-06-30T{moment}") == 0
        rows = pd.read_csv(tmp_path / "l.csv").query("origin == 'pinned'")
        return rows.item_id.value_counts().to_dict(), "Spark writes" in capsys.readouterr().err

    assert pinned("12:00:00") == ({"p8": 200, "p9": 1}, False)
    assert pinned("12:00:01") == ({"p9": 1}, True)


def test_a_rollback_gives_the_table_and_the_scorer_today_s_rules(folder):
    first = published(LISTS)
    moved = first.query("origin != 'pinned'").item_id.mode()[0]
    CATALOG.assign(region=CATALOG.region.mask(CATALOG.item_id == moved, "US")).to_csv(
        "catalog.csv", index=False
    )
    Path("pins.csv").write_text("item_id,rank,user_id\np16,2,\np9,1,u1\n")
    rules = (
        "--set=rules.group=brand",
        "--set=rules.eligible=stock > 0",
        "--set=rules.boosts=[{where: item_id = 'p13', factor: 1000}]",
    )
    assert coldrec("rollback", "job.yaml", first.run_id[0], MORNING, *rules) == 0
    restored = published(LISTS).merge(CATALOG)
    assert len(restored) > 200 and not {"p8", moved} & {*restored.item_id}
    assert not restored.duplicated(["user_id", "brand"]).any()
    assert restored.query("origin == 'pinned'")[["user_id", "item_id"]].values.tolist() == [
        ["u1", "p9"]
    ]

    scorer = Scorer.load("out")
    served = scorer.for_user(["p1"], {"region": "EU"}, k=9, as_of="2025-06-30T03:00")
    assert ids(served)[:2] == ["p13", "p16"] and "boosted" in served[0].reasons
    assert [entry.item_id for entry in served if entry.origin == "pinned"] == ["p16"]
    assert sorted(CATALOG.set_index("item_id").brand[ids(served)]) == ["b2", "b3", "b4"]
    assert ids(scorer.for_user(["p1"], {"region": "US"})) == [moved]
    new = {"title": "kind1", "region": "EU"}
    scorer.add_items([{**new, "item_id": f"n{n}", "stock": n, "brand": n} for n in (0, 1)])
    assert ids(scorer.for_user(["p1"], only=["n0", "n1"])) == ["n1"]


def test_an_export_and_a_rollback_pass_a_run_s_gates_on_the_rules(folder, capsys):
    Path("blocked.csv").write_text("item_id\nP10\n")
    assert coldrec("export", "job.yaml", "lists.csv", MORNING) == 3
    assert "--accept misspelt-ids" in capsys.readouterr().err and not Path("lists.csv").exists()
    Path("pins.csv").write_text(PINS.replace("u1", "U1"))
    Path("blocked.csv").write_text("item_id\n")
    assert coldrec("rollback", "job.yaml", published(LISTS).run_id[0], MORNING) == 3
    told = capsys.readouterr().err
    assert "values of user_id in rules.pins" in told and "rules.blocked has 0 rows" in told


def test_a_log_without_its_purchases_is_refused(folder, capsys):
    EVENTS.query("type != 'purchase'").to_csv("events.csv", index=False)
    assert coldrec("run", "job.yaml", MORNING, "--set=mode=score") == 3
    told = capsys.readouterr().err
    assert (
        "There are 0 rows of the type 'purchase' in events, and the published run had 200" in told
    )


def test_results_compare_the_groups_within_each_run(folder, capsys):
    """Everybody likes one item in the first week, and three in the second."""
    first = published(LISTS)
    later = ("--as-of=2025-07-07", "--set=mode=score", "--set=control=0.1")
    assert coldrec("run", "job.yaml", *later) == 0
    days = {"p8": "2025-07-01", "p10": "2025-07-08", "p11": "2025-07-08", "p12": "2025-07-09"}
    likes = [(user, item, day, "purchase") for user in USERS for item, day in days.items()]
    likes.append(("u0", "p19", "2025-06-01", "purchase"))
    pd.concat([EVENTS, pd.DataFrame(likes, columns=EVENTS.columns)]).to_csv(
        "events.csv", index=False
    )
    capsys.readouterr()
    assert coldrec("results", "job.yaml", "--as-of=2025-07-14") == 0
    printed = " ".join(capsys.readouterr().out.split())
    of_any_item = printed.partition("Likes of any item")[2].partition("Listed items")[0]
    assert "of the 400 lists. No clear lift: +0.0%" in of_any_item.replace("-0.0%", "+0.0%")
    lists = pd.concat([first, published(LISTS)])
    control = lists.query("origin == 'control'")[["user_id", "run_id"]].drop_duplicates()
    theirs = len(lists.merge(control).query("origin == 'pinned'"))
    assert f"pinned_in_control {theirs} " in printed and theirs > 80
    assert "before its launch 1 an hour 0" in printed and "intended sizes" not in printed
