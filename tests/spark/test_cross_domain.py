import numpy as np
import pandas as pd
import pytest
from helpers import by_key, frame, pandas, planted_ratings

from coldrec_spark import ConfigError, CrossDomainRecommender, InputError


def frames(spark, domains):
    return {name: frame(spark, table) for name, table in domains.items()}


@pytest.fixture(scope="module")
def two_tastes(spark):
    """Implicit feedback from two sources. Everyone has the hit, and users below 20 no film."""
    random, domains = np.random.default_rng(1), {}
    for name in ("books", "games", "films"):
        rows = [
            (f"u{user}", item)
            for user in range(20 * (name == "films"), 320)
            for item in [
                "hit",
                *(str(2 * n + user % 2) for n in random.choice(20, 5, replace=False)),
            ]
        ]
        domains[name] = pd.DataFrame(rows, columns=["user_id", "item_id"])
    settings = {"k": 6, "lcca": {"components": 4}, "hybrid": {"svd_rank": 4, "svd_passes": 4}}
    rules = {"same": "region", "group": "series", "max_per_group": 2}
    return domains, CrossDomainRecommender(spark, target="films", rules=rules, **settings).fit(
        frames(spark, domains)
    )


def test_hybrid_lists_reasons_rules_and_fallbacks(spark, two_tastes):
    domains, fitted = two_tastes
    assert fitted.summary["learned"]
    stranger = pd.DataFrame({"user_id": ["stranger"], "item_id": ["unheard of"]})
    today = frames(spark, {**domains, "books": pd.concat([domains["books"], stranger])})
    users = pd.DataFrame(
        {"user_id": ["u0", "u1", "u21", "stranger", "absent"], "region": [*["eu"] * 4, "us"]}
    )
    catalog = pd.DataFrame(
        {"item_id": ["hit", *map(str, range(2, 40)), "fresh"], "region": [*["eu"] * 39, "us"]}
    )
    catalog["series"] = np.arange(len(catalog)) // 8
    dismissed = pd.DataFrame({"user_id": ["u0"], "item_id": ["hit"]})
    lists = pandas(
        fitted.recommend(
            today,
            users=frame(spark, users),
            catalog=frame(spark, catalog),
            exclusions=frame(spark, dismissed),
        )
    )

    found = by_key(lists)
    for user, parity in (("u0", 0), ("u1", 1), ("u21", 1)):
        assert len(found[user]) == 6 and all(
            int(item) % 2 == parity for item in found[user] if item != "hit"
        )
    assert "hit" not in found["u0"] and lists.merge(domains["films"]).empty
    assert not {"0", "1"} & {*lists.item_id}
    assert lists.merge(catalog).groupby(["user_id", "series"]).size().max() == 2
    assert (found["stranger"][0], found["absent"]) == ("hit", ["fresh"])
    assert set(lists[lists.user_id.isin(["stranger", "absent"])].origin) == {"fallback_popular"}
    for reason in lists[lists.user_id == "u0"].reasons.explode():
        if reason == "mainly because it is popular":
            continue
        domain, items = reason.removeprefix("liked in ").split(": ")
        assert {*items.split(", ")} <= {*domains[domain].query("user_id == 'u0'").item_id}


def test_tiny_domains_with_equal_ratings_give_short_finite_lists(spark):
    rows = {"a": [("u", "x"), ("v", "x"), ("w", "x")], "b": [("u", "x"), ("v", "y")]}
    given = frames(
        spark,
        {
            n: pd.DataFrame(r, columns=["user_id", "item_id"]).assign(rating=4)
            for n, r in rows.items()
        },
    )
    with pytest.raises(InputError, match=r"no item of it has 3 users \(`min_users`\)"):
        CrossDomainRecommender(spark, target="b").fit(given)
    fitted = CrossDomainRecommender(spark, target="b", min_users=1).fit(given)
    lists = pandas(fitted.recommend(given))
    assert by_key(lists) == {"u": ["y"], "v": ["x"], "w": ["x", "y"]}
    assert np.isfinite(lists.score).all() and not fitted.summary["learned"]
    assert set(pandas(fitted.predict(given, given["a"])).prediction) == {4}


def test_ids_that_differ_in_case_are_not_shared(spark):
    given = {
        n: spark.createDataFrame([(u, "x")], "user_id string, item_id string")
        for n, u in (("a", "U1"), ("b", "u1"))
    }
    with pytest.raises(InputError, match=r"(?s)no shared user.* is 0\. 1 would match.*'U1'.*'u1'"):
        CrossDomainRecommender(spark, target="b", min_users=1).fit(given)
    with pytest.raises(ConfigError, match=r"2 items with 64 components.*engine\.driver_mb"):
        CrossDomainRecommender(spark, target="b", min_users=1, engine={"driver_mb": 0.001}).fit(
            dict.fromkeys("ab", given["a"])
        )


def test_items_beyond_the_bounds_are_folded_in_or_left_out_and_saved(spark, tmp_path):
    ratings = planted_ratings(3, users=300)
    domains = frames(spark, ratings)
    catalog = frame(spark, ratings["films"][["item_id"]].drop_duplicates())
    bounded = {"lcca": {"components": 4, "solved_items": 80}, "max_items": 140}
    bounded["engine"] = {"partitions": 2}  # the solver then runs on the driver, over row blocks
    settings = {"target": "films", "method": "lcca", "k": 80, **bounded}
    fitted = CrossDomainRecommender(spark, **settings).fit(domains)
    lists = pandas(fitted.recommend(domains, catalog=catalog))
    assert lists.merge(ratings["films"]).empty and len(lists) + len(ratings["films"]) == 300 * 80
    assert lists.item_id[lists.origin == "model"].nunique() == 70

    fitted.save(tmp_path)
    loaded = CrossDomainRecommender.load(spark, tmp_path)
    pd.testing.assert_frame_equal(pandas(loaded.recommend(domains, catalog=catalog)), lists)
    pairs = {"user_id": ["u1", "nobody", "u0", "u0"], "item_id": ["1", "1", "nothing", "nothing"]}
    predicted = pandas(loaded.predict(domains, frame(spark, pd.DataFrame(pairs))))
    assert len(predicted) == 3 and predicted.prediction.between(1, 5).all()
