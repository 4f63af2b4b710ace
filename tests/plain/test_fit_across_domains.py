"""What the cross-domain job learns, on data with a planted answer."""

import numpy as np
import pandas as pd
from helpers import histories_of, lists_from, planted_ratings
from shops import crawled_shop

from coldrec_spark import Scorer


def rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def test_planted_tastes_carry_over_and_target_ratings_help():
    domains = planted_ratings(0)
    films, books = domains["films"], histories_of(domains["books"])
    is_new, order = films.user_id.str[1:].astype(int) < 120, films.groupby("user_id").cumcount()
    train, test = films[~is_new], films[is_new & (order >= 25)]
    given = {**domains, "films": train}
    scorer = Scorer.fit("cross_domain", domains=given, target="films", method="lcca", k=10)
    assert scorer.summary["converged"]

    errors = []
    for known in (0, 4, 25):
        rated, predicted = histories_of(films[is_new & (order < known)]), []
        for user, own in test.groupby("user_id", sort=False):
            history = {"books": books[user], "films": rated[user]}
            predicted += scorer.predict(history, own.item_id.tolist()).values()
        assert 1 <= min(predicted) <= max(predicted) <= 5
        errors.append(rmse(predicted - test.rating))
    cold, few, many = errors
    assert cold < 0.7 * rmse(test.item_id.map(train.groupby("item_id").rating.mean()) - test.rating)
    assert many < few < cold

    rated = histories_of(train)
    lists = lists_from(
        {
            user: scorer.for_user({"books": books[user], "films": rated[user]})
            for user in [f"u{number}" for number in range(160)]
        }
    )
    assert len(lists) == 160 * 10 and lists.merge(train).empty
    assert lists.merge(test).rating.mean() > test.rating.mean() + 0.4


def test_lcca_follows_tastes_where_half_of_all_events_follow_popularity():
    random, users = np.random.default_rng(0), np.repeat(np.arange(3000), 16)
    curve, domains = 1 / (np.arange(2000) + 15), {}
    for name, first in (("books", 0), ("films", 100)):
        popular = random.permutation(2000)[random.choice(2000, len(users), p=curve / curve.sum())]
        own = users % 20 * 100 + random.integers(100, size=len(users))
        items = np.where(random.random(len(users)) < 0.5, popular, own)
        domains[name] = pd.DataFrame({"user_id": users, "item_id": items})[users >= first]
    lcca = {"components": 24, "tolerance": 0.02}
    scorer = Scorer.fit("cross_domain", domains=domains, target="films", method="lcca", lcca=lcca)
    books = histories_of(domains["books"].query("user_id < 100"))
    lists = lists_from({user: scorer.for_user({"books": own}) for user, own in books.items()})
    assert (lists.user_id % 20 == lists.item_id.astype(int) // 100).mean() > 0.55


def test_a_book_that_one_person_has_does_not_return_her_films():
    events = crawled_shop()["events"].query("user_id != 'crawler'")[["user_id", "item_id"]]
    scorer = Scorer.fit(
        "cross_domain",
        domains={"books": events, "films": events},
        target="films",
        lcca={"components": 3},
        hybrid={"svd_rank": 3},
    )
    assert {row.origin for row in scorer.for_user({"books": ["RARE"]})} == {"fallback_popular"}
