"""Event types, pins, boosts, shelves, filters and results, on the demo's viewers."""

import json
from pathlib import Path

import demo_data
import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import coldrec, ids, published

from coldrec_spark import InputError, Scorer

DEMO = Path(__file__).parents[2] / "conf" / "demo_personal.yaml"
PINS = """item_id,rank,user_id,until
talk-001,2,,2025-07-05
talk-002,1,viewer-005,
talk-003,3,,2025-06-01
talk-004,4,,
talk-O05,5,,
"""


@pytest.fixture(scope="module")
def folder(spark, tmp_path_factory):
    demo_data.write_all(folder := tmp_path_factory.mktemp("pages"))
    talks = pd.read_csv(folder / "talks.csv")
    talks.assign(minutes=talks.index % 50).to_csv(folder / "talks.csv", index=False)
    (folder / "pins.csv").write_text(PINS)
    (folder / "blocked.csv").write_text("item_id\ntalk-004\n")
    boosts = [
        {"where": "minutes = 7", "factor": 20},
        {"where": "minutes = 8", "factor": 20, "until": "2025-06-01"},
    ]
    written = yaml.safe_load(DEMO.read_text().replace("../out/demo/data/", "")) | {
        "output": "out",
        "audiences": None,
        "exploration": None,
        "control": 0.3,
        "attributes": ["subject", "minutes"],
        "text": {"buckets": 4096},
        "rules": {"pins": "pins.csv", "blocked": "blocked.csv", "boosts": boosts},
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(written))
    assert coldrec("run", folder / "job.yaml", "--summary", folder / "summary.json") == 0
    return folder


def lists_of(folder, name="personal_recommendations"):
    return published(folder / "out" / name).merge(pd.read_csv(folder / "talks.csv"))


def test_pins_and_boosts_hold_within_their_dates_and_under_the_rules(folder):
    lists = lists_of(folder)
    pinned = lists[lists.origin == "pinned"]
    assert {*zip(pinned.item_id, pinned["rank"], strict=True)} == {("talk-001", 2), ("talk-002", 1)}
    assert pinned.user_id[pinned["rank"] == 1].tolist() == ["viewer-005"] and len(pinned) > 300
    had = pd.read_csv(folder / "activity.csv").query("type != 'impression'")
    assert lists.merge(had).empty and all("pinned" in why for why in pinned.reasons)
    own = lists[lists.origin == "model"]
    assert own.reasons.map(lambda why: "boosted" in why).equals(own.minutes == 7)
    assert (own.minutes == 7).sum() > 3 * (own.minutes == 8).sum()


def test_a_lost_pin_is_reported_and_an_ended_one_is_not_exported(folder, tmp_path):
    summary, lists = json.loads((folder / "summary.json").read_text()), lists_of(folder)
    assert any("1 of the 5 items in rules.pins" in check["message"] for check in summary["checks"])
    assert summary["counts"]["control_lists"] == lists.user_id[lists.origin == "control"].nunique()
    assert (
        coldrec("export", folder / "job.yaml", tmp_path / "l.csv", "--flat", "--as-of=2025-07-06")
        == 0
    )
    assert {*pd.read_csv(tmp_path / "l.csv").query("origin == 'pinned'").item_id} == {"talk-002"}


def test_shelves_hold_their_value_and_lead_with_the_user_s_taste(folder, tmp_path):
    shelves = lists_of(folder, "personal_shelves")
    assert (shelves.shelf == shelves.subject).all() and not shelves.duplicated(
        ["user_id", "item_id"]
    ).any()
    assert {*shelves.groupby("user_id").shelf.nunique()} == {2} and shelves["rank"].max() == 3
    views = pd.read_csv(folder / "views.csv").merge(pd.read_csv(folder / "talks.csv"))
    favourites = views.groupby("user_id").subject.agg(lambda own: own.mode()[0])
    firsts = (
        shelves.query("shelf_rank == 1 and rank == 1 and origin == 'model'")
        .set_index("user_id")
        .shelf
    )
    assert (firsts == favourites.reindex(firsts.index))[
        firsts.index.isin(favourites.index)
    ].mean() > 0.8
    assert coldrec("export", folder / "job.yaml", tmp_path / "s.csv", "--shelves", "--flat") == 0
    assert len(pd.read_csv(tmp_path / "s.csv")) == len(shelves)


def test_the_scorer_has_types_and_filters_before_the_cut(folder):
    scorer, talks = (
        Scorer.load(folder / "out"),
        pd.read_csv(folder / "talks.csv").set_index("item_id"),
    )
    liked, other = talks.index[talks.subject == "music"][:2]

    def scores(*more, **how):
        found = scorer.for_user([liked, *more], k=100, **how)
        return pd.Series({row.item_id: row.score for row in found if row.origin != "pinned"})

    plain = scores()
    best, music = plain.index[0], plain.index[talks.subject[plain.index] == "music"]
    assert scores({"item_id": best, "type": "impression"}, only=[best])[best] < 0.8 * plain[best]
    assert scores({"item_id": other, "type": "thumbs_down"})[music].sum() < 0.8 * plain[music].sum()
    averse = scorer.for_user([{"item_id": other, "type": "thumbs_down"}])
    assert "boosted" in averse[0].reasons and "music" not in {*talks.subject[ids(averse)[2:]]}
    wanted = talks.query("subject in ['baking', 'oceans'] and minutes <= 40").index
    where = {"subject": ["Baking", "oceans"], "minutes": {"max": 40}}
    assert ids(scorer.for_user([liked], k=3, where=where)) == ids(
        scorer.for_user([liked], k=3, only=wanted)
    )
    filtered = scores(where=where)
    assert filtered.equals(scores(only=wanted)) and {*filtered.index} == {*plain.index} & {*wanted}
    for item, score in filtered[:4].items():  # a list's later rows also lean to the user's taste
        assert score == scores(only=[item])[item]
    with pytest.raises(InputError, match="Did you mean 'subject'"):
        scores(where={"subjct": "baking"})


def test_an_unknown_type_names_its_row_and_the_lists_stay(folder, tmp_path, capsys):
    (tmp_path / "a.csv").write_text(
        (folder / "activity.csv").read_text() + "viewer-001,talk-001,2025-06-30,paly\n"
    )
    assert coldrec("run", folder / "job.yaml", f"--set=events={tmp_path}/a.csv") == 2
    assert "holds 'paly', which `event_types` does not list" in (told := capsys.readouterr().err)
    assert "viewer-001,talk-001" in told


@pytest.mark.parametrize(
    ("chance", "verdict"), [(0.6, "the lists do better"), (0.2, "No clear lift")]
)
def test_a_planted_lift_is_found_and_none_is_made_up(folder, tmp_path, capsys, chance, verdict):
    lists = published(folder / "out/personal_recommendations")
    is_control = lists.user_id.isin(lists.user_id[lists.origin == "control"])
    taken = lists[np.random.default_rng(0).random(len(lists)) < np.where(is_control, 0.2, chance)]
    later = taken[["user_id", "item_id"]].assign(time="2025-07-01", type="play")
    pd.concat([pd.read_csv(folder / "activity.csv"), later]).to_csv(tmp_path / "a.csv", index=False)
    flags = [f"--set=events={tmp_path}/a.csv", "--as-of=2025-07-02", f"--report={tmp_path}/r.html"]
    assert coldrec("results", folder / "job.yaml", *flags) == 0
    printed, page = capsys.readouterr().out, (tmp_path / "r.html").read_text()
    assert printed.count(verdict) == page.count(verdict) == 2 and "image/svg+xml" in page
    row = next(line.split() for line in printed.splitlines() if line.startswith("control"))
    assert int(row[2]) == (taken.origin == "control").sum()
