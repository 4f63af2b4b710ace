"""Across domains, no answer gives away a history that too few people stand behind."""

from collections import defaultdict

import numpy as np
import one_block
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coldrec_spark.kernels.operands import Hits
from coldrec_spark.learning.cross_domain import weights
from coldrec_spark.model.rules.availability import plain_facts

SMALL = {"lcca": {"components": 3, "tolerance": 0.2}}
BLEND = {"svd_rank": 3, "svd_passes": 2}


def logs(seed, users, is_rated=False):
    """Books and films with a long tail. The first users have no films, and the last no books."""
    random, found = np.random.default_rng(seed), []
    for prefix, people in (("b", range(users * 2 // 3)), ("f", range(users // 3, users))):
        chances = 1 / (np.arange(users // 2) + 2)
        rows = {
            (f"u{user}", f"{prefix}{item}")
            for user in people
            for item in random.choice(users // 2, random.integers(1, 6), p=chances / chances.sum())
        }
        log = pd.DataFrame(sorted(rows), columns=["user_id", "item_id"])
        found.append(log.assign(rating=random.integers(1, 6, len(log))) if is_rated else log)
    return found


def backers(books, films):
    """For each item, the people who have it and another film."""
    films_of, found = films.groupby("user_id").item_id.agg(set), defaultdict(set)
    for user, item in pd.concat([books, films])[["user_id", "item_id"]].values:
        found[item] |= {user} if films_of.get(user, set()) - {item} else set()
    return found


def asking(model, items):
    """A row for each item, as from someone who has only that."""
    asked = pd.DataFrame({"user_id": items, "item_id": items})
    is_book = asked.item_id.str.startswith("b")
    return one_block.rows_of(model, asked[is_book], asked[~is_book])


def lenders(model, items):
    rows = asking(model, items)
    return {*np.array(rows["id"])[np.abs(one_block.scores_of(model, rows)).sum(axis=1) > 0]}


@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from(["hybrid", "lcca"]), st.integers(2, 4))
def test_an_item_that_too_few_people_back_moves_no_score(seed, method, min_users):
    books, films = logs(seed, 90)
    model = one_block.fit(books, films, method=method, min_users=min_users, hybrid=BLEND, **SMALL)
    people = backers(books, films)
    found = lenders(model, sorted(people))
    assert {"b0", "f0"} <= found and all(len(people[item]) >= min_users for item in found)


def test_lcca_counts_only_the_shared_users_that_it_learns_from():
    books, films = logs(0, 90)
    model = one_block.fit(books, films, method="lcca", **SMALL)
    everyone, shared = backers(books, films), {*books.user_id}
    unshared = {
        item for item, people in everyone.items() if len(people & shared) < 3 <= len(people)
    }
    assert unshared and not lenders(model, sorted(unshared))


def test_users_who_are_held_out_for_good_back_nothing(monkeypatch):
    monkeypatch.setattr(weights, "MAX_HELD_OUT", 14)  # so few that there is no second fit
    books, films = logs(0, 900)
    block = one_block.block_of(books, films, one_block.CrossDomainSettings(target="films"))
    held_out = [
        user for user in np.array(block.ids)[block.draw < 0.04] if 300 <= int(user[1:]) < 600
    ]
    rare = pd.DataFrame({"user_id": [*held_out[:2], "u400"], "item_id": "b-rare"})
    books = pd.concat([books, rare])
    assert len(backers(books, films)["b-rare"]) == 3
    model = one_block.fit(books, films, hybrid=BLEND, **SMALL)
    assert lenders(model, ["b-rare", "b0"]) == {"b0"}


def test_co_occurrence_counts_only_its_sample():
    books, films = logs(0, 600)
    model = one_block.fit(books, films, hybrid={**BLEND, "max_users": 200}, **SMALL)
    block = one_block.block_of(books, films, model.settings)
    sample, people = {*np.array(block.ids)[block.draw >= 1 - 200 / 500]}, backers(books, films)
    ids = np.array(pa.concat_arrays(model.items.ids))
    found = ids[model.scores.cooccurrence.getnnz(axis=1) > 0]
    assert len(found) > 10 and all(len(people[item] & sample) >= 3 for item in found)


def test_a_reason_never_cites_an_item_that_may_not_lend():
    books, films = logs(0, 90)
    rare = pd.DataFrame({"user_id": ["u0", "u1", "u40"], "item_id": "b-rare"})
    model = one_block.fit(pd.concat([books, rare]), films, hybrid=BLEND, **SMALL)
    own = pd.DataFrame({"user_id": "me", "item_id": ["b-rare", "b3"]})
    rows, block = one_block.rows_of(model, own, films[:0]), model.items.ids[-1]
    size = len(block)
    hits = Hits(np.zeros(size, int), np.arange(size), np.arange(size), np.full(size, 1e9))
    _, phrases = model.reasons(
        rows, model.queries(rows), model.candidates(plain_facts(block)), hits
    )
    assert {*phrases[0].texts.take(phrases[0].said[phrases[0].holds]).to_pylist()} == {
        "liked in books: b3"
    }


@pytest.mark.parametrize("seed", [0, 1])
def test_the_rating_model_learns_no_taste_from_too_few_people(seed):
    books, films = logs(seed, 240, is_rated=True)
    films.loc[(films.item_id == "f9") & films.item_id.duplicated(), "rating"] = np.nan
    model, people = one_block.fit(books, films, method="lcca", **SMALL), backers(books, films)
    ids, shared = np.array(pa.concat_arrays(model.items.ids)), {*books.user_id}
    found = ids[np.vstack([model.ratings.projection, model.ratings.factors]).any(axis=1)]
    assert {"b0", "f0"} <= {*found} and all(len(people[item] & shared) >= 3 for item in found)
    assert model.ratings.biases.items[ids == "f9"] == 0  # only one person has rated it
