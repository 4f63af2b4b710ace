"""The personal job through the real commands, on the demo's viewers and talks."""

import json

import demo_data
import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import by_key, coldrec, frame, pandas, published

from coldrec_spark import PersonalRecommender

K, CAP = 5, 3
CONFIG = {
    "job": "personal",
    "output": "out",
    "as_of": "2025-06-30",
    "k": K,
    "events": "views.csv",
    "catalog": "talks.csv",
    "text": {"buckets": 2**14},
    "fields": {"title": {"kind": "text", "embed": True}, "subject": {"kind": "category"}},
    "users": "viewers.csv",
    "user_fields": {"club": {"kind": "category"}},
    "audiences": {"k": 10, "max_per_user": CAP},
    "exploration": {"slots": 1},
    "rules": {
        "exclusions": "dismissed.csv",
        "blocked": "blocked.csv",
        "same": "language",
        "group": "speaker",
    },
}


@pytest.fixture
def shop(tmp_path):
    demo_data.write_all(tmp_path)
    talks, viewers = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("talks", "viewers"))
    talks["language"] = ["fr" if at % 4 == 0 else "en" for at in talks.index]
    talks["speaker"] = talks.index % 37
    viewers["language"] = [("en", "fr", "")[at % 3] for at in viewers.index]
    viewers.loc[len(viewers)] = ("nobody", "", "")
    new = talks.item_id[talks.published >= "2025-05-31"]
    dismissed = viewers[["user_id"]].iloc[::2].merge(new.iloc[:6], how="cross")
    tables = {"talks": talks, "viewers": viewers, "dismissed": dismissed, "blocked": new.iloc[6:8]}
    for name, table in tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(CONFIG))
    return tmp_path


def test_a_fit_a_day_of_scoring_and_what_follows(spark, shop):
    config, out = shop / "config.yaml", shop / "out"
    talks, viewers, views, dismissed, blocked = (
        pd.read_csv(shop / f"{name}.csv")
        for name in ("talks", "viewers", "views", "dismissed", "blocked")
    )

    def run(*words):
        assert coldrec("run", config, "--summary", shop / "summary.json", *words) == 0
        tables = (published(out / name) for name in ("personal_recommendations", "item_audiences"))
        return *tables, json.loads((shop / "summary.json").read_text())

    lists, audiences, summary = run()
    assert summary["model"]["learned_from"] == ["a replay"]
    assert summary["counts"]["title.texts_embedded"] == talks.title.nunique()
    assert set(lists.user_id[lists.origin.str.startswith("fallback")]) == {"nobody"}
    assert lists.groupby("user_id")["rank"].apply(list).tolist() == [[1, 2, 3, 4, 5]] * len(viewers)
    assert set(audiences.groupby("item_id").size()) == {10} and audiences.item_id.nunique() == 58
    assert audiences.groupby("user_id").size().max() == CAP
    for table in (lists, audiences):
        rows = table.merge(talks, on="item_id").merge(viewers, on="user_id")
        assert not rows.duplicated(["user_id", "item_id"]).any()
        assert (rows.published >= "2025-05-31").all()
        assert ((rows.language_x == rows.language_y) | rows.language_y.isna()).all()
        assert all(table.merge(banned).empty for banned in (views, dismissed, blocked))
    rows = lists.merge(talks, on="item_id").merge(viewers, on="user_id")
    assert not rows.duplicated(["user_id", "speaker"]).any()

    favourites = views.merge(talks).groupby("user_id").subject.agg(lambda own: own.mode()[0])
    first = rows[rows["rank"] == 1].set_index("user_id")
    warm = first.loc[favourites.index]
    cold = first.drop([*favourites.index, "nobody"])
    assert (warm.subject == favourites).mean() > 0.75
    assert (cold.subject + " club" == cold.club).mean() > 0.75
    assert all("popular with users of similar club" in why for why in cold.reasons)
    assert first.origin["nobody"] == "fallback_popular"
    seen = views.groupby("user_id").item_id.apply(set)
    for user, why in warm.reasons.items():
        assert {word.strip(",") for word in " ".join(why).split() if "talk-" in word} <= seen[user]
    explored, ordinary = (
        lists.query("origin == 'exploration'"),
        lists.query("origin != 'exploration'"),
    )
    assert set(explored["rank"]) == {K} and len(explored) > 0.95 * len(viewers)
    assert {*viewers.user_id[viewers.language != "fr"]} <= {*explored.user_id}
    shown = ordinary.item_id.value_counts()
    assert explored.item_id.map(shown).fillna(0).mean() < shown.mean()

    # The next day a talk whose title says nothing has its first viewers: twelve bakers.
    talks.loc[len(talks)] = ("talk-999", "Untitled", "", "", "2025-07-01", "en", 99)
    talks.to_csv(shop / "talks.csv", index=False)
    bakers = favourites.index[favourites == "baking"]
    early = pd.DataFrame({"user_id": bakers[:12], "item_id": "talk-999", "time": "2025-07-01"})
    pd.concat([views, early]).to_csv(shop / "views.csv", index=False)
    later, told, summary = run(
        "--as-of=2025-07-01", "--set=mode=score", "--set=audiences.max_per_user=null"
    )
    assert summary["counts"]["title.texts_embedded"] == 1
    told = told[told.item_id == "talk-999"]
    assert told.user_id.isin(bakers).mean() > 0.8
    assert not any("mainly because it is popular" in why for why in told.reasons)
    assert len(later[later.origin == "exploration"].merge(explored[["user_id", "item_id"]])) < 200


def test_ratings_alone_give_the_same_lists_however_they_are_split(spark, shop):
    views = pd.read_csv(shop / "views.csv").drop(columns="time")
    views["rating"] = [1.0 if at % 5 == 0 else 5.0 for at in views.index]
    views.loc[len(views)] = ("hater", "talk-001", 1.0)
    settings = {"scope": "all", "k": K, "text": {"buckets": 2**10}}
    fitted = PersonalRecommender(spark, **settings).fit(frame(spark, views))
    assert fitted.summary["learned_from"] == ["hidden events"]
    lists = pandas(fitted.recommend(frame(spark, views)))
    assert lists.merge(views).empty and set(lists.groupby("user_id").size()) == {K}
    assert set(lists.origin[lists.user_id == "hater"]) == {"fallback_popular"}
    subjects = pd.read_csv(shop / "talks.csv")[["item_id", "subject"]]
    assert subjects.subject[0] not in {*lists[lists.user_id == "hater"].merge(subjects).subject}
    favourites = views.merge(subjects).groupby("user_id").subject.agg(lambda own: own.mode()[0])
    rows = lists.merge(subjects)
    assert (rows.subject == rows.user_id.map(favourites)).mean() > 0.9

    fitted.save(shop / "model")
    engine = {"partitions": 3, "broadcast_mb": 0, "block_mb": 0.2}
    loaded = PersonalRecommender.load(spark, shop / "model", engine=engine)
    again = pandas(loaded.recommend(frame(spark, views.sample(frac=1, random_state=0))))
    assert by_key(again) == by_key(lists)
    assert again.reasons.map(tuple).equals(lists.reasons.map(tuple))


def test_shelves_keep_to_thousands_of_groups(spark):
    """A shelf has far fewer items than the catalog has groups."""
    random, numbers = np.random.default_rng(0), np.arange(3000)
    games = pd.DataFrame(
        {
            "item_id": numbers.astype(str),
            "genre": [f"g{n % 20}|g{n % 7}" for n in numbers],
            "studio": np.where(numbers % 3, numbers, numbers % 2).astype(str),
        }
    )
    likes = pd.DataFrame({"user_id": numbers % 100, "item_id": random.integers(600, size=3000)})
    recommender = PersonalRecommender(
        spark,
        scope="all",
        fields={"genre": {"kind": "category", "separator": "|"}},
        text={"buckets": 2**10},
        hybrid={"learn": False},
        shelves={"by": "genre", "per_user": 4, "k": 6},
        rules={"group": "studio"},
    )
    events, catalog = frame(spark, likes), frame(spark, games)
    shelves = pandas(recommender.fit(events, catalog=catalog).shelves(events, catalog=catalog))
    rows = shelves.merge(games)
    assert len(rows) == 100 * 4 * 6 and rows.merge(likes.astype(str)).empty
    assert all(row.shelf in row.genre.split("|") for row in rows.itertuples())
    assert not rows.duplicated(["user_id", "shelf", "studio"]).any()
    assert not rows.duplicated(["user_id", "item_id"]).any()
