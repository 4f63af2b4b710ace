import numpy as np
import pandas as pd
import pytest
from helpers import by_key, frame, pandas, planted_ratings

from coldrec_spark import ConfigError, CrossDomainRecommender, InputError


def frames(spark, domains):
    return {name: frame(spark, table) for name, table in domains.items()}


def rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def test_planted_tastes_carry_over_and_target_ratings_help(spark, tmp_path):
    domains = planted_ratings(0)
    films = domains["films"]
    is_new, order = films.user_id.str[1:].astype(int) < 120, films.groupby("user_id").cumcount()
    train, test = films[~is_new], films[is_new & (order >= 25)]
    given = frames(spark, {**domains, "films": train})
    fitted = CrossDomainRecommender(spark, target="films", method="lcca", k=10).fit(given)
    fitted.save(tmp_path)
    loaded = CrossDomainRecommender.load(spark, tmp_path)

    unknown = pd.DataFrame(
        {"user_id": ["nobody", "u0", "u0"], "item_id": ["1", "nothing", "nothing"]}
    )
    pairs, errors = frame(spark, pd.concat([test[["user_id", "item_id"]], unknown])), []
    for known in (0, 4, 25):
        today = {**given, "films": frame(spark, films[~is_new | (order < known)])}
        predicted = pandas(loaded.predict(today, pairs))
        assert len(predicted) == len(test) + 2 and predicted.prediction.between(1, 5).all()
        errors.append(rmse(test.merge(predicted).eval("prediction - rating")))
    cold, few, many = errors
    assert cold < 0.7 * rmse(test.item_id.map(train.groupby("item_id").rating.mean()) - test.rating)
    assert many < few < cold

    lists = pandas(fitted.recommend(given))
    pd.testing.assert_frame_equal(pandas(loaded.recommend(given)), lists)
    assert len(lists) == 700 * 10 and lists.merge(train).empty
    assert lists.merge(test).rating.mean() > test.rating.mean() + 0.4
    assert fitted.summary["converged"]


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


def test_lcca_follows_tastes_where_half_of_all_events_follow_popularity(spark):
    random, users = np.random.default_rng(0), np.repeat(np.arange(3000), 16)
    curve, domains = 1 / (np.arange(2000) + 15), {}
    for name, first in (("books", 0), ("films", 100)):
        popular = random.permutation(2000)[random.choice(2000, len(users), p=curve / curve.sum())]
        own = users % 20 * 100 + random.integers(100, size=len(users))
        items = np.where(random.random(len(users)) < 0.5, popular, own)
        domains[name] = pd.DataFrame({"user_id": users, "item_id": items})[users >= first]
    given, cold = frames(spark, domains), frame(spark, pd.DataFrame({"user_id": range(100)}))
    fitted = CrossDomainRecommender(
        spark, target="films", method="lcca", lcca={"components": 24, "tolerance": 0.02}
    )
    lists = pandas(fitted.fit(given).recommend(given, users=cold))
    assert (lists.user_id.astype(int) % 20 == lists.item_id.astype(int) // 100).mean() > 0.55


def test_items_beyond_the_bounds_are_folded_in_or_left_out(spark):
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
