"""What a Scorer's page is made of: variants, shelves, `rank`, filters, visitors, and mail."""

from collections import UserDict
from datetime import date
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
import sites
from hypothesis import given
from hypothesis import strategies as st

from coldrec_spark import InputError
from coldrec_spark.commands.init.guess import guess_config
from coldrec_spark.kernels import switch
from coldrec_spark.kernels.operands import Candidates, Queries
from coldrec_spark.kernels.topk import top_k
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.personal.audiences import matched, new_items
from coldrec_spark.scorer.batches import Visitor
from coldrec_spark.scorer.rows import InputLayout, events_of
from coldrec_spark.settings.personal import AudienceSettings

CATALOG, EVENTS = sites.site(users=200, items=180)
CATALOG["opens"] = [f"{day}/07/2025" for day in np.arange(180) % 28 + 1]
TASTE = dict(zip(CATALOG.item_id, CATALOG.shelf, strict=True))
PLAIN = {"hybrid": {"learn": False}, "new_within_days": 60}


@cache
def scorer_of(job="personal"):
    more = {
        "blocked": pd.DataFrame({"item_id": ["i7", "gone"]}),
        "attributes": ["shelf", "opens", "published"],
    }
    if job == "personal":
        more["shelves"] = {"by": "shelf", "per_user": 2, "k": 4, "because": 2, "trending": True}
    types = {"event_types": {"buy": 1, "mail": "shown"}}
    return sites.fitted(CATALOG, EVENTS.assign(type="buy"), job, **PLAIN, **more, **types)


def ids(found):
    return [row.item_id for row in found]


def test_variants_share_their_events():
    """Only the size S was ever bought, and only L is in stock."""
    sizes = [
        CATALOG.assign(item_id=CATALOG.item_id + size, model=CATALOG.item_id, size=size)
        for size in "SL"
    ]
    catalog, events = pd.concat(sizes), EVENTS.assign(item_id=EVENTS.item_id + "S")
    scorer = sites.fitted(
        catalog, events, variants="model", rules={"eligible": "size = 'L'"}, **PLAIN
    )
    plain = sites.fitted(CATALOG, EVENTS, **PLAIN)
    for history in ([], ["i3", "i9"]):
        found = scorer.for_user([f"{item}S" for item in history], k=5)
        assert not found.unknown_ids and found[0].origin == plain.for_user(history)[0].origin
        assert len({*ids(found)} & {f"{item}L" for item in ids(plain.for_user(history))}) == 5


def test_leaving_out_one_variant_brings_up_another():
    catalog = pd.concat([CATALOG, CATALOG.assign(item_id=CATALOG.item_id + "-reposted")])
    scorer = sites.fitted(catalog, EVENTS, variants=["title", "published"], **PLAIN)
    first, *rest = ids(scorer.for_user())
    assert ids(scorer.for_user(exclude=[first])) == [f"{first}-reposted", *rest]


@given(st.integers(0, 10**6), st.integers(0, 2), st.booleans(), st.sampled_from([2, 30]))
def test_both_kernels_choose_the_same_variants_within_reach(seed, cap, is_for_shortlists, k):
    random, size = np.random.default_rng(seed), 150 + seed % 2 * 900

    def side(rows):
        sparse = random.integers(1, 4, (rows, 6)) * (random.random((rows, 6)) < 0.3)
        vectors = Vectors(
            np.arange(6),
            sp.csr_matrix(sparse, dtype="f4"),
            random.integers(-1, 2, (rows, 2)).astype("f4"),
        )
        return vectors, random.random((rows, 4), "f4")

    (ours, our_spots), (theirs, their_spots) = side(8), side(size)
    group, product = (random.integers(-1, most, size, np.int32) for most in (5, 40))
    asked = Queries(ours, sp.csr_matrix((8, size), dtype="f4"), spots=our_spots)
    rules = {"group": group, "product": product, "spots": their_spots / np.float32(2)}
    offered = Candidates(
        theirs, random.integers(3, size=size) * 1.0, is_for_shortlists=is_for_shortlists, **rules
    )
    found = []
    for kernel in ("numba", "scipy"):
        switch.use(kernel)
        found.append([column.tolist() for column in top_k(asked, offered, k, cap)])
    assert found[0] == found[1]


def test_init_proposes_the_column_of_variants(tmp_path):
    def proposed(**columns):
        CATALOG.assign(**columns).to_csv(tmp_path / "catalog.csv", index=False)
        text = guess_config([tmp_path / "catalog.csv"], tmp_path, "utf-8", None).text
        return [line.split()[1] for line in text.splitlines() if line.startswith("variants")]

    assert proposed(item_group_id=np.arange(180) // 3) == ["item_group_id"]
    assert proposed(item_group_id=np.arange(180)) == proposed(group_id=np.arange(180) % 2) == []


def test_a_page_has_shelves_for_the_latest_likes_for_the_trend_and_by_value():
    history = [{"item_id": f"i{n}", "time": f"2025-06-{n + 10}"} for n in (0, 1, 2)]
    page, titles = scorer_of().shelves(history), CATALOG.title
    names = [f"because you liked {titles[2]}", f"because you liked {titles[1]}", "trending"]
    assert [shelf.name for shelf in page[:3]] == names and len(page) == 5
    for shelf, taste in zip(
        page, ("shelf2", "shelf1", None, page[3].name, page[4].name), strict=True
    ):
        assert len(shelf.items) == 4
        assert taste is None or {TASTE[item] for item in ids(shelf.items)} == {taste}
    assert scorer_of().shelves()[0].name == "trending"
    assert scorer_of().shelves(history, only=[]) == []


def test_rank_orders_old_items_too_and_keeps_the_unknown_at_the_end():
    old = [*CATALOG.sort_values("published").query("item_id != 'i7'").item_id[:60]]
    history = [item for item in CATALOG.query("shelf == 'shelf4'").item_id if item not in old][:5]
    found = scorer_of().rank(history, ["z", history[0], *old, "gone", "a", "i7", old[0]])
    assert ids(found)[-3:] == [history[0], "z", "a"] and sorted(ids(found)[:-3]) == sorted(old)
    assert {TASTE[item] for item in ids(found)[:4]} == {"shelf4"} and found[0].reasons
    assert found[-1].origin == "unranked" and scorer_of().rank(history, []) == []


def test_pages_of_a_list_follow_one_another():
    pages = [scorer_of().for_user(["i1"], k=7, offset=at) for at in range(0, 140, 7)]
    assert [row for page in pages for row in page] == scorer_of().for_user(["i1"], k=140)


def test_an_item_s_page_leans_to_its_visitor():
    row, history = {"title": "t0w1 t1w1 t0w2 t1w2"}, [f"i{n}" for n in range(1, 60, 6)]
    plain, own = (scorer_of("items").for_item(row, history=given) for given in (None, history))
    assert not {*ids(own)} & {*history} and scorer_of("items").for_item(row, history=[]) == plain
    shares = [[TASTE[item] for item in ids(found)].count("shelf1") for found in (plain, own)]
    assert shares[1] > shares[0]


def test_a_range_of_dates_includes_both_of_its_days():
    def found(**where):
        return CATALOG[CATALOG.item_id.isin(ids(scorer_of().for_user(k=200, where=where)))]

    every, days = found(), {"min": "2025-06-10", "max": date(2025, 6, 20)}
    is_inside = every.published.between("2025-06-10", "2025-06-20 23:59:59")
    assert found(published=days).equals(every[is_inside]) and is_inside.any()
    assert found(published={"not": days}).equals(every[~is_inside])
    assert {*found(opens={"max": "2025-07-02"}).opens} == {"1/07/2025", "2/07/2025"}
    assert scorer_of().for_user(where={"shelf": {"not": "x"}}).unknown_values == {"shelf": ["x"]}


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"offset": -1}, "offset must be a whole number"),
        ({"user_id": ""}, "user_id must have"),
        ({"where": {"shelf": {"nor": "x"}}}, "a value in `not`"),
        ({"where": {"shelf": {"min": "2025-01-01"}}}, "'shelf' holds no dates"),
        ({"where": {"published": {"min": "1/2/2025"}}}, "an ISO date in `min`"),
    ],
)
def test_a_bad_question_names_its_cause(asked, cause):
    with pytest.raises(InputError, match=cause):
        scorer_of().for_user(**asked)


def test_bad_coordinates_are_refused():
    placed = {"users": pd.DataFrame({"user_id": ["u1"], "lat": [1], "lon": [2]}), **PLAIN}
    placed["rules"] = {"near": {"km": 5}}
    with pytest.raises(InputError, match="column 'lon' is not between -180 and 180"):
        sites.fitted(CATALOG.assign(lat=0, lon=181), EVENTS, **placed)
    scorer = sites.fitted(CATALOG.assign(lat=0, lon=0), EVENTS, **placed)
    for latitude, cause in ((95, "not between -90 and 90"), ("north", "not a finite number")):
        with pytest.raises(InputError, match=cause):
            scorer.for_user([], {"lat": latitude, "lon": 0})
    assert scorer.for_user([], {"lat": 0.0449, "lon": 0})  # 4,993 m
    assert not scorer.for_user([], {"lat": 0.0450, "lon": 0})


def mailed(sent=(), **settings):
    """The pairs of a user and an item in the audiences, after the mail that was `sent`."""
    state, rows = scorer_of()._state, []
    for user, own in [*EVENTS.groupby("user_id")][:90]:
        history = [*own.item_id]
        history += [{"item_id": item, "type": "mail"} for whose, item in sent if whose == user]
        rows.append(
            state.batches.user(state.model, state.products, history, Visitor(user_id=user), None)[0]
        )
    users, items = pa.concat_tables(rows).combine_chunks(), new_items(state.blocks[0])
    found = matched(state.model, users, items, AudienceSettings(k=30, **settings))
    return {*zip(found["user_id"].to_pylist(), found["item_id"].to_pylist(), strict=True)}


def test_mail_leaves_out_weak_matches_and_what_was_sent():
    def share_of_their_taste(pairs):
        return np.mean([TASTE[item] == f"shelf{int(user[1:]) % 6}" for user, item in pairs])

    every, strong = mailed(), mailed(min_lift=2)
    assert len(every) / 5 < len(strong) < len(every)
    assert share_of_their_taste(every) < 0.6 and share_of_their_taste(strong) > 0.9
    assert not mailed(every, skip_shown=True) & every


CELLS = {
    "item_id": ["i1", " i1", 7],
    "type": ["buy", "ping", None],
    "rating": [3, 2.5, "4", -1, float("nan"), True],
    "time": [
        *(1_750_000_000, 1_750_000_000.7, 1_750_000_000_000, 20250601, None, pd.NaT),
        *(
            "2025-03-30T02:30:00",
            "2025-06-01 10:00:00.9+02:00",
            "1969-12-31T23:59:59",
            "2025-06-01",
        ),
        *(pd.Timestamp("2025-06-01T10:00:00.9"), pd.Timestamp("2025-06-01", tz="Asia/Tokyo")),
    ],
}


@given(
    st.lists(st.fixed_dictionaries({name: st.sampled_from(own) for name, own in CELLS.items()})),
    st.sampled_from(["UTC", "Europe/Berlin"]),
    st.sampled_from([{}, {"buy": 1, "ping": "ignore"}]),
)
def test_the_quick_way_reads_a_history_as_the_grammar_does(rows, zone, types):
    """Only a plain dict takes the quick way."""
    quick, slow = (
        events_of(own, InputLayout(zone=zone), types, np.inf) for own in (rows, map(UserDict, rows))
    )
    assert quick == slow
