"""`hybrid` through `Scorer.fit`: its equation, what it learns, and what its lists look like."""

import functools
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import ids
from sites import AS_OF, END, fitted, lists_of, overlap, site

from coldrec_spark import InputError, Scorer
from coldrec_spark.kernels import switch
from coldrec_spark.model.hybrid.signals import ITEM_SIGNALS


@functools.cache
def shop():
    return site()


@functools.cache
def hits():
    """A site on which the best sellers win."""
    return site(users=700, items=400, likes=6, loyalty=0.55, life=200, skew=1.8)


def taste(item):
    return int(item[1:]) % 6


def on_taste(lists, rows=5):
    return np.mean(
        [taste(r.item_id) == taste(user) for user, own in lists.items() for r in own[:rows]]
    )


def test_a_score_is_the_manual_s_equation():
    catalog, events = shop()
    scorer = fitted(catalog, events)
    model, (block,) = scorer._state.model, scorer._state.blocks
    known, traits, weights = model.known, block.traits, model.ranker.weights
    liked = events.item_id.value_counts().index[:3].tolist()
    places = known.index.find(pa.array(liked))
    content = known.sources(places)
    for row in scorer.for_user(liked, as_of=AS_OF)[:5]:
        (at,) = block.index.find(pa.array([row.item_id]))
        own = traits.take(np.array([at]))
        channels = {
            name: own.values[np.isin(own.linked, places), link].sum() / 3
            for link, name in enumerate(("shared", "inherited", "near"))
        }
        products = content.onto(own.content.keys).multiply(own.content.sparse).sum(axis=0).A1 / 3
        channels["words"], channels["field shelf"] = np.bincount(own.content.keys >> 32, products)
        channels["taste"] = max(content.dense.mean(axis=0) @ own.content.dense[0], 0) ** 2
        score = sum(
            weights[name][0] * value
            for name, value in zip(ITEM_SIGNALS, own.signals[0], strict=True)
        )
        for name, (cold, warm, strong) in ((n, w) for n, w in weights.items() if ": " in n):
            view, channel = name.split(": ")
            if view not in ("disliked", "user fields", "own words"):
                size, warmth = channels[channel] / model.norms.sizes[name], own.warmth[0]
                score += (cold * (1 - warmth) + warm * warmth) * math.log1p(size)
                score += strong * math.log1p(size / 16)
        assert row.score == pytest.approx(math.exp(score - model.norms.level), rel=1e-4)


def test_shared_users_are_the_manual_s_count():
    catalog, events = shop()
    known = fitted(catalog, events, hybrid={"learn": False})._state.model.known
    users = events.groupby("user_id").item_id.agg(set)
    a, b = events[events.item_id.map(taste) == 0].item_id.value_counts().index[:2]
    both = sum((len(own) + 2) ** -0.5 for own in users if {a, b} <= own)
    each = [sum(item in own and len(own) > 1 for own in users) + 3 for item in (a, b)]
    assert both > 0
    assert known.shared[tuple(known.index.find(pa.array([a, b])))] == pytest.approx(
        both / math.sqrt(math.prod(each)), rel=1e-5
    )


def test_the_weights_come_from_the_log():
    loyal, fickle = fitted(*shop()), fitted(*site(loyalty=1 / 6))
    assert loyal.summary["learned_from"] == fickle.summary["learned_from"] == ["a replay"]

    def of_pairs(scorer):
        item_groups = ("how many use the item", "the item's age", "how many use its lookalikes")
        return math.prod(
            n for name, n in scorer.summary["worth"].items() if name not in item_groups
        )

    assert of_pairs(loyal) > 1.2 > 1.05 > of_pairs(fickle)
    assert on_taste(lists_of(loyal, shop()[1])) > 0.85


@pytest.mark.parametrize("says_taste", [False, True])
def test_a_number_decides_lookalikes_only_if_it_goes_with_what_is_used_together(says_taste):
    catalog, events = shop()
    noise = np.random.default_rng(99).random(len(catalog))
    price = noise + catalog.item_id.map(taste) * 10 if says_taste else noise
    fields = {"title": {"kind": "text"}, "price": {"kind": "number"}}
    model = fitted(catalog.assign(price=price), events, fields=fields)._state.model
    known = model.known
    alike = known.lookalikes(known.content, np.arange(len(known)), 10).tocoo()
    tastes = np.array([taste(item) for item in known.index.ids.to_pylist()])
    assert np.mean(tastes[alike.row] == tastes[alike.col]) > 0.95
    assert (model.content.weights["price"] > 0.3) == says_taste


def test_the_clock_follows_how_fast_items_fade():
    brief, lasting = (fitted(*site(life=life))._state.model.clock for life in (2, 40))
    assert brief.horizon < lasting.horizon and brief.window <= lasting.window


def test_tiny_logs_give_sound_lists_from_the_built_in_weights():
    """By chance a sixth of the rows would be on taste, and of the users' own likes 0.8 are."""
    catalog, events = shop()
    logs = [events[events.user_id.str[1:].astype(int) // 12 == group] for group in range(6)]
    shares = [on_taste(lists_of(fitted(catalog, log), log)) for log in logs]
    assert min(shares) > 0.6 and np.mean(shares) > 0.65


@pytest.mark.parametrize("log", ["undated", "of one day"])
def test_a_log_that_teaches_little_still_gives_sound_lists(log):
    catalog, events = shop()
    events = events.drop(columns="time") if log == "undated" else events.assign(time=END)
    scorer = fitted(catalog, events)
    assert "a replay" not in scorer.summary["learned_from"]
    assert on_taste(lists_of(scorer, events)) > 0.7


def test_what_a_visitor_just_did_counts_more():
    scorer = fitted(*shop(), hybrid={"learn": False})

    def tastes(latest, earlier):
        history = [{"item_id": latest, "time": END}, {"item_id": earlier, "time": "2020-01-01"}]
        return [taste(item) for item in ids(scorer.for_user(history, as_of=AS_OF, k=4))]

    assert tastes("i0", "i1").count(0) >= 3 and tastes("i1", "i0").count(1) >= 3


def test_a_dislike_lowers_what_resembles_it():
    scorer = fitted(
        shop()[0], shop()[1].assign(type="buy"), event_types={"buy": 1, "no": "dislike"}
    )
    liked = [{"item_id": item, "type": "buy"} for item in ("i0", "i1")]
    for history in (liked, []):
        lists = [
            [taste(item) for item in ids(scorer.for_user([*history, *more], as_of=AS_OF, k=20))]
            for more in ([], [{"item_id": "i7", "type": "no"}])
        ]
        assert lists[1].count(1) < lists[0].count(1)


def test_a_number_in_a_title_is_a_term():
    titles = {
        "old": "Almanac 1987",
        "same": "Yearbook 1987",
        "other": "Yearbook 2003",
        "more": "Atlas",
    }
    catalog = pd.DataFrame({"item_id": list(titles), "title": list(titles.values())})
    events = pd.DataFrame({"user_id": ["u"], "item_id": ["old"]})
    first = Scorer.fit(events=events, catalog=catalog, fields={"title": {"kind": "text"}}).for_user(
        ["old"]
    )[0]
    assert first.item_id == "same" and "resembles old (Almanac 1987)" in first.reasons


def test_a_launch_inherits_the_pace_of_its_lookalikes():
    catalog, events = shop()
    rare = events.item_id.map(taste).isin([1, 2, 3]) & (np.arange(len(events)) % 8 > 0)
    scorer = fitted(catalog, events[~rare], hybrid={"learn": False})
    scorer.add_items(
        [{"item_id": f"new{n}", "title": f"t{n}w1 t{n}w2", "shelf": f"shelf{n}"} for n in (0, 1)]
    )
    own = scorer._state.blocks[-1].traits.standing[:, 0]
    assert own[0] > own[1]


@pytest.mark.parametrize("clicks", [0, 40])
def test_a_user_s_own_words_meet_the_items_before_anybody_has_clicked(clicks):
    titles = ["Warehouse packer", "Receptionist", "Line cook", "Cashier"] * 5 + [
        "Registered nurse"
    ] * 2
    catalog = pd.DataFrame(
        {"item_id": [f"j{n}" for n in range(22)], "title": titles, "published": END}
    )
    catalog["trade"] = np.where(catalog.title == "Line cook", "Kitchen", "Other")
    events = pd.DataFrame(
        {
            "user_id": [f"u{n % 10}" for n in range(clicks)],
            "item_id": [f"j{n % 4}" for n in range(clicks)],
        },
        dtype=str,
    )
    users = pd.DataFrame(
        {"user_id": [f"u{n}" for n in range(10)], "cv": "cashier", "interest": "other"}
    )
    scorer = Scorer.fit(
        events=events,
        catalog=catalog,
        users=users,
        fields={"title": {"kind": "text"}, "trade": {"kind": "category"}},
        user_fields={"cv": {"kind": "text"}, "interest": {"kind": "category"}},
        as_of=AS_OF,
    )
    found = scorer.for_user([], {"cv": "I am a registered nurse"}, as_of=AS_OF)
    assert ids(found[:2]) == ["j20", "j21"] and found[0].origin == "model"
    assert found[0].reasons == ["matches the user's own: nurse, registered"] or found[
        0
    ].reasons == ["matches the user's own: registered, nurse"]
    assert ids(scorer.for_user([], {"interest": "kitchen"}, as_of=AS_OF))[0] in {
        *catalog.item_id[2::4]
    }
    said = {
        reason
        for row in scorer.for_user([], {"cv": "cashier"}, as_of=AS_OF)
        for reason in row.reasons
    }
    assert not any("interest" in reason for reason in said)
    assert ("popular with users of similar cv" in said) == bool(clicks)


@pytest.mark.parametrize("title", ["Zookeeper", "C++"])
def test_own_words_meet_an_added_item_whose_words_the_run_never_saw(title):
    catalog, events = shop()
    users = pd.DataFrame({"user_id": events.user_id.unique(), "cv": "clerk"})
    scorer = fitted(catalog, events, users=users, user_fields={"cv": {"kind": "text"}})
    scorer.add_items(pd.DataFrame([{"item_id": "z", "title": title, "published": END}]))
    first = scorer.for_user([], {"cv": f"{title.lower()}, mostly"}, as_of=AS_OF)[0]
    assert (first.item_id, first.origin) == ("z", "model")


def test_a_fit_warns_of_a_misnamed_column_and_of_having_no_candidate(caplog):
    catalog, events = shop()
    plain = {"hybrid": {"learn": False}}
    misnamed = catalog.rename(columns={"published": "publised"})
    fitted(misnamed, events.rename(columns={"time": "timestamp"}), **plain)
    assert "If publised is that column, rename it" in caplog.text
    assert "If timestamp is that column, rename it" in caplog.text
    fitted(catalog, events, as_of=None, **plain)
    assert "No item is a candidate" in caplog.text


def test_half_a_place_is_refused():
    catalog, events = shop()
    users = pd.DataFrame({"user_id": events.user_id.unique(), "lat": 0.0, "lon": 0.0})
    rules = {"near": {"columns": ["lat", "lon"], "km": 40}}
    scorer = fitted(catalog.assign(lat=0.0, lon=0.0), events, users=users, rules=rules)
    with pytest.raises(InputError, match="'lon' is missing"):
        scorer.for_user(["i1"], {"lat": 53.8, "lng": -1.5})


@pytest.mark.parametrize("job", ["personal", "items"])
def test_buyers_with_no_other_event_never_take_an_item_out_of_the_lists(job):
    catalog, events = shop()
    launch = pd.DataFrame(
        [{"item_id": "new", "published": END, "title": "t0w1 t0w2", "shelf": "shelf0"}]
    )
    catalog, shown = pd.concat([catalog, launch]), []
    for buyers in (0, 2, 3, 8):
        once = pd.DataFrame(
            {"user_id": [f"once{n}" for n in range(buyers)], "item_id": "new", "time": END}
        )
        scorer = fitted(
            catalog, pd.concat([events, once]) if buyers else events, job, hybrid={"learn": False}
        )
        if job == "items":
            lists = [scorer.for_item(row, as_of=AS_OF) for row in catalog[:60].to_dict("records")]
        else:
            lists = lists_of(scorer, events).values()
        shown.append(sum("new" in ids(own) for own in lists))
    assert min(shown[1:]) >= shown[0] > 0


def test_an_item_with_one_buyer_who_has_a_history_gives_nothing_of_it_away():
    catalog, events = shop()
    secret = events.item_id.value_counts().index[30:33].tolist()
    rows = [("alice", item) for item in (*secret, "rare")] + [("bob", "rare"), ("carol", "rare")]
    events = pd.concat(
        [events, pd.DataFrame(rows, columns=["user_id", "item_id"]).assign(time=END)]
    )
    found = fitted(catalog, events, scope="all").for_user(["rare"], as_of=AS_OF)
    assert {row.origin for row in found} == {"fallback_popular"}


def test_every_reason_is_true_of_its_row():
    catalog, events = shop()
    scorer, titles = fitted(catalog, events), catalog.set_index("item_id")
    users = events.groupby("item_id").user_id.agg(set)
    for user, own in lists_of(scorer, events).items():
        had = {*events.item_id[events.user_id == user]}
        said = [(row, reason) for row in own for reason in row.reasons]
        for row, reason in said:
            opening, _, cited = reason.partition(" (")[0].rpartition(" ")
            if opening in ("resembles", "goes with", "items like it go with"):
                assert cited in had
            if opening == "resembles":
                assert titles.shelf[cited] == titles.shelf[row.item_id]
            if opening == "goes with":
                assert users[cited] & users[row.item_id]
            if "popular" in reason:
                assert len(users[row.item_id]) > 1
            if reason == "a new item":
                assert titles.published[row.item_id] >= END - pd.Timedelta(days=30)


def test_popularity_moves_the_lists_evenly():
    catalog, events = hits()
    found = [
        overlap(
            lists_of(fitted(catalog, events, popularity=value, new_within_days=90), events).values()
        )
        for value in (0, 0.25, 0.5, 0.75, 1)
    ]
    steps = np.diff(found) / (found[-1] - found[0])
    assert found[0] < 0.2 and found[-1] > 0.8 and steps.min() > 0.1 and steps.max() < 0.4


def test_where_best_sellers_win_the_tail_of_a_list_follows_the_user_s_taste():
    assert fitted(*shop()).summary["discount"] == 0
    assert (
        fitted(*site(users=700, likes=6, loyalty=0.3, life=200, skew=2.2)).summary["discount"] > 0
    )


@pytest.mark.parametrize("inherit", [True, False])
def test_a_page_inherits_an_audience_unless_that_is_switched_off(inherit):
    catalog, events = shop()
    scorer = fitted(catalog, events, "items", hybrid={"learn": False, "inherit": inherit})
    rows = [
        row
        for item in catalog[:20].to_dict("records")
        for row in scorer.for_item(item, as_of=AS_OF)
    ]
    assert any("inherits" in reason for row in rows for reason in row.reasons) == inherit


def test_no_item_is_on_over_a_quarter_of_the_pages():
    catalog, events = hits()
    scorer = fitted(catalog, events, "items", new_within_days=55)
    old = catalog[catalog.published < END - pd.Timedelta(days=56)].to_dict("records")
    pages = {row["item_id"]: scorer.for_item(row, as_of=AS_OF) for row in old}
    shown = pd.Series([row.item_id for own in pages.values() for row in own]).value_counts()
    assert shown.max() <= len(pages) / 4 and on_taste(pages) > 0.7


@pytest.mark.parametrize("job", ["personal", "items"])
def test_a_short_list_starts_a_long_one_and_the_plain_kernels_agree(job):
    catalog, events = hits()
    scorer, row = fitted(catalog, events, job, scope="all"), catalog.iloc[7].to_dict()

    def answer(k):
        if job == "items":
            return scorer.for_item(row, k, as_of=AS_OF)
        return scorer.for_user(["i1", "i2"], k=k, as_of=AS_OF)

    long = answer(250)
    assert len(long) == 250 and all(answer(k) == long[:k] for k in (3, 7, 100, 101))
    assert (np.diff([own.score for own in long]) <= 0).all()
    switch.use("scipy")
    assert [(r.item_id, r.reasons) for r in answer(30)] == [
        (r.item_id, r.reasons) for r in long[:30]
    ]
