"""Variants, distance, users' own rules and mail, through a run and each way out of it."""

import numpy as np
import pandas as pd
import reference
import sites
import yaml
from helpers import by_key, coldrec, ids, published

from coldrec_spark import Scorer

MOMENT = int(sites.END.timestamp()) + 86_399
NEAR = {"km": 120}
COMMON = {
    "output": "out",
    "as_of": sites.AS_OF,
    "k": 5,
    "catalog": {"path": "catalog.csv", "max_bad_share": 0.05},
    "variants": ["model", "shelf"],
}
CONTENT = {"events": "events.csv", "fields": sites.FIELDS, "hybrid": {"learn": False}}
PERSONAL = {
    **CONTENT,
    "job": "personal",
    "users": "users.csv",
    "new_within_days": 60,
    "control": 0.1,
    "audiences": {"k": 10, "min_lift": 1},
    "shelves": {"by": "shelf", "per_user": 2, "k": 3, "because": 1, "trending": True},
    "rules": {
        "near": NEAR,
        "group": ["shelf", "maker"],
        "pins": "pins.csv",
        "exclusions": "excluded.csv",
    },
}


class Site:
    """Each product has three variants, which lie at any of five places along a meridian."""

    def __init__(self, folder, config):
        self.folder, self.config, random = folder, folder / "job.yaml", np.random.default_rng(0)
        catalog, self.events = sites.site(users=60, items=90, likes=6)
        number, places = np.arange(90), [50, 51, 52, 53, 54, np.nan]
        self.catalog = catalog.assign(
            model=number % 30, maker=number % 5, lat=random.choice(places, 90), lon=8.5
        )
        self.users = pd.DataFrame({"user_id": [f"u{n}" for n in range(60)], "lon": 8.5})
        self.users["lat"] = [np.nan, *random.choice(places, 59)]
        had = self.catalog[self.catalog.item_id.isin(self.events.query("user_id == 'u0'").item_id)]
        free = self.catalog[~self.catalog.model.isin(had.model)].sort_values("published")
        self.pins = pd.DataFrame({"item_id": free.item_id[:1], "rank": 2, "user_id": "u0"})
        others = free[free.model != free.model.iloc[0]]
        self.excluded = pd.DataFrame({"user_id": "u0", "item_id": others.item_id[-6:]})
        self.write({**COMMON, **config})

    def write(self, config):
        nowhere = pd.DataFrame([{"item_id": "off-the-globe", "title": "t0w1", "lat": 91, "lon": 0}])
        tables = {name: getattr(self, name) for name in ("events", "users", "pins", "excluded")}
        tables["catalog"] = pd.concat([self.catalog, nowhere])
        for name, rows in tables.items():
            rows.to_csv(self.folder / f"{name}.csv", index=False)
        self.config.write_text(yaml.safe_dump(config))

    def shop(self, **rules):
        seconds = self.catalog.published.map(pd.Timestamp.timestamp)
        catalog = rows_of(self.catalog.assign(published=seconds))
        return reference.Shop(
            catalog, MOMENT, 5, **{"variants": COMMON["variants"], "near": NEAR} | rules
        )

    def promises(self, **rules):
        pins = rows_of(self.pins.rename(columns={"user_id": "key"}))
        shop = self.shop(pins=pins, exclusions=[*map(tuple, self.excluded.to_numpy())], **rules)
        events = rows_of(self.events[["user_id", "item_id"]])
        states = reference.fold(reference.as_products(shop, events), {})
        users = rows_of(self.users)
        return {
            row["user_id"]: reference.for_user(shop, row["user_id"], states, row) for row in users
        }

    def asked(self, user):
        history = rows_of(self.events[self.events.user_id == user])
        (fields,) = rows_of(self.users[self.users.user_id == user])
        return {"history": history, "fields": fields, "user_id": user, "as_of": sites.AS_OF}

    def exported(self, *flags):
        assert coldrec("export", self.config, self.folder / "e.csv", "--flat", *flags) == 0
        return pd.read_csv(self.folder / "e.csv")


def rows_of(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def broken(promises, lists, is_fresh=True):
    found = {
        key: reference.faults(own, lists.get(key, []), is_fresh) for key, own in promises.items()
    }
    return {key: faults for key, faults in found.items() if faults}


def test_a_run_its_scorer_its_exports_a_rollback_and_an_erasure_agree(spark, tmp_path, capsys):
    site, out = Site(tmp_path, PERSONAL), tmp_path / "out"
    assert coldrec("run", site.config) == 0
    (bad,) = published(out / "rejected_rows").problem
    assert bad == "column 'lat' is not between -90 and 90"
    rules = {"new_since": MOMENT + 1 - 61 * 86_400, "group": ["shelf", "maker"]}
    promises, lists = site.promises(**rules), by_key(published(out / "personal_recommendations"))
    assert broken(promises, lists) == {} and promises["u0"].pinned

    scorer, shelves = Scorer.load(out), published(out / "personal_shelves")
    assert {"trending", "shelf0"} < {*shelves.shelf} and shelves.shelf.str.startswith(
        "because"
    ).any()
    for user, promise in [*promises.items()][:25]:
        assert ids(scorer.for_user(**site.asked(user))) == lists.get(user, [])
        own = shelves[shelves.user_id == user].sort_values(["shelf_rank", "rank"])
        page = [(name, [*rows.item_id]) for name, rows in own.groupby("shelf", sort=False)]
        assert reference.page_faults(promise, [items for _, items in page]) == []
        assert [(s.name, ids(s.items)) for s in scorer.shelves(**site.asked(user))] == page
    every, any_age = [*site.catalog.item_id], site.promises()["u1"]
    ranked = scorer.rank(item_ids=every, **site.asked("u1"))
    assert any_age.allowed < {*every} and {row.origin for row in ranked} != {"unranked"}
    assert {*map(any_age.product, any_age.allowed)} <= {*map(any_age.product, ids(ranked))}

    audiences, mail = published(out / "item_audiences"), site.exported("--by-person")
    assert all(row.item_id in promises[row.user_id].allowed for row in audiences.itertuples())
    assert {*audiences.origin} == {"model"} and {*mail.user_id} == {*audiences.user_id}
    unbounded = {user: promise._replace(k=99) for user, promise in promises.items()}
    assert broken(unbounded, by_key(mail), is_fresh=False) == {} and mail.title.notna().all()
    assert by_key(site.exported()) == lists
    site.write({**COMMON, **PERSONAL})  # files that have been touched take the way through Spark
    pd.testing.assert_frame_equal(site.exported("--by-person"), mail)

    # Today the reach is shorter, more items are one product, and the pin has been withdrawn.
    first_run, site.pins = scorer.run_id, site.pins[:0]
    today = {"variants": "maker", "near": {"km": 10}}
    ruled = PERSONAL["rules"] | {"near": today["near"]}
    site.write({**COMMON, **PERSONAL, "variants": "maker", "rules": ruled})
    accept, promises = (
        ("--accept", "lost-lists", "--accept", "shrink"),
        site.promises(**rules, **today),
    )
    assert coldrec("rollback", site.config, first_run, *accept) == 0
    restored = by_key(published(out / "personal_recommendations"))
    assert restored and broken(promises, restored, is_fresh=False) == {} and scorer.refresh()
    answers = {user: ids(scorer.for_user(**site.asked(user))) for user in promises}
    assert any(answers.values()) and broken(promises, answers, is_fresh=False) == {}

    assert {*published(out / "personal_user_rules").user_id} == {"u0"}
    assert coldrec("erase", site.config, "u0") == 0
    for file in out.glob("*/*.parquet"):
        assert "u0" not in {*pd.read_parquet(file).get("user_id", ())}
    assert Scorer.load(out)._state.run.user_rules is None

    capsys.readouterr()
    assert coldrec("check", site.config) == 0
    said = " ".join("".join(capsys.readouterr()).split())
    assert f"{site.users.lat.isna().sum()} of the listed users have no place" in said
    assert f"{site.catalog.lat.isna().sum()} of the items have no place" in said


def test_no_page_lists_its_own_product_or_what_is_far(spark, tmp_path):
    config = {"job": "items", "scope": "all", "rules": {"near": NEAR}, "attributes": ["published"]}
    site = Site(tmp_path, CONTENT | config)
    assert coldrec("run", site.config) == 0
    shop, scorer = site.shop(), Scorer.load(tmp_path / "out")
    lists = by_key(published(tmp_path / "out/item_recommendations"))
    assert (
        broken({item: reference.for_item(shop, item) for item in site.catalog.item_id}, lists) == {}
    )
    for row in rows_of(site.catalog):
        assert ids(scorer.for_item(row, as_of=sites.AS_OF)) == lists[row["item_id"]]
    recent = scorer.for_item({"title": "t0w1"}, where={"published": {"min": "2025-06-01"}})
    assert recent and {*ids(recent)} <= {*site.catalog.query("published >= '2025-06-01'").item_id}

    site.write({**yaml.safe_load(site.config.read_text()), "variants": "shelf"})
    shop = site.shop(variants="shelf")
    promises = {item: reference.for_item(shop, item) for item in lists}
    exported = by_key(site.exported("--accept", "lost-lists"))
    assert exported and broken(promises, exported, is_fresh=False) == {}


def test_across_domains_a_variant_has_the_ratings_of_its_product(spark, tmp_path):
    domains = {"books": "books.csv", "films": "events.csv"}
    config = {"job": "cross_domain", "domains": domains, "target": "films", "users": "users.csv"}
    config |= {"predict": "pairs.csv", "lcca": {"components": 3}, "hybrid": {"svd_rank": 3}}
    site = Site(
        tmp_path,
        config | {"rules": {"near": NEAR, "pins": "pins.csv", "exclusions": "excluded.csv"}},
    )
    site.events["rating"] = 4 + site.events.index % 2
    site.write(yaml.safe_load(site.config.read_text()))
    sites.site(seed=1, users=60, items=30)[1].to_csv(tmp_path / "books.csv", index=False)
    variants = ["i1", "i31", "i61"]
    pd.DataFrame({"user_id": "u1", "item_id": variants}).to_csv(tmp_path / "pairs.csv", index=False)
    assert coldrec("run", site.config) == 0
    lists = by_key(published(tmp_path / "out/user_recommendations"))
    assert broken(site.promises(), lists) == {}
    predicted = published(tmp_path / "out/rating_predictions")
    assert [*predicted.item_id] == variants and predicted.prediction.nunique() == 1

    books, asked = pd.read_csv(tmp_path / "books.csv"), site.asked("u0")
    asked["history"] = {"films": asked["history"], "books": rows_of(books[books.user_id == "u0"])}
    assert ids(Scorer.load(tmp_path / "out").for_user(**asked)) == lists["u0"]
