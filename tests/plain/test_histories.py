"""What the rows of a log mean."""

import drawn
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st

from coldrec_spark import ConfigError, InputError
from coldrec_spark.model.events.fold import Meaning, histories
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.settings.base import validated
from coldrec_spark.settings.events import RatingSettings
from coldrec_spark.settings.personal import PersonalSettings

TYPES = {
    "view": {"hides": False},
    "buy": 5,
    "no": "dislike",
    "back": "undo",
    "seen": "shown",
    "ping": "ignore",
    "cart": 3,
    "uncart": {"undo": ["cart"]},
    "sorry": {"undo": ["no"]},
}
SETTINGS = PersonalSettings(scope="all", event_types=TYPES)
STARS = RatingScale(1, 10, 5.5, [-1])


def read(rows, *names, now=100, start=None):
    """One user's strengths and losses, by item."""
    log = pa.Table.from_pandas(pd.DataFrame(rows, columns=["item_id", *names]).assign(user_id="u"))
    found = histories(log, Meaning(SETTINGS, {0: STARS} if "rating" in names else {}, start))
    (row,) = pa.table(found.query_rows(now, 10)).to_pylist()
    pairs = (("items", "strengths"), ("exclude", "losses"))
    return [dict(zip(row[ids], row[values], strict=True)) for ids, values in pairs]


def test_each_type_does_what_it_says():
    rows = [("a", "view", 1), ("b", "view", 1), ("b", "buy", 2), ("c", "buy", 1), ("c", "no", 2)]
    rows += [("d", "buy", 1), ("d", "back", 2), ("e", "back", 1), ("e", "buy", 2), ("f", "ping", 1)]
    strengths, losses = read(rows, "type", "time")
    assert strengths == {"a": 1, "b": 5, "c": -1, "e": 5} and losses == dict.fromkeys("bcde", 1)
    with pytest.raises(InputError, match=r"'veiw'. Did you mean 'view'"):
        read([("a", "veiw")], "type")


def test_what_was_shown_and_ignored_sinks_and_recovers():
    rows = [
        ("once", "seen", 100),
        *[("thrice", "seen", 100 + second) for second in range(3)],
        *[("copied", "seen", 100)] * 3,
        ("then", "seen", 90),
        ("then", "view", 91),
    ]
    now, later = (read(rows, "type", "time", now=now)[1] for now in (100, 140))
    assert now == pytest.approx({"once": 1 / 3, "copied": 1 / 3, "thrice": 3 / 5})
    assert later["thrice"] < 0.1


def test_ratings_weights_and_blanks_combine():
    rows = [
        ("ten", 10, 1),
        ("six", 6, 1),
        ("heavy", 6, 3),
        ("two", 2, 1),
        ("blank", None, 1),
        ("code", -1, 1),
    ]
    found, losses = read(rows, "rating", "weight")
    assert found["ten"] > found["blank"] == found["code"] == 1 > found["six"] > 0 > found["two"]
    assert found["heavy"] == pytest.approx(2 * found["six"]) and len(losses) == 6


def test_the_latest_rating_counts():
    assert read([("a", 10, 1), ("a", 1, 2)], "rating", "time")[0] == {"a": -1}


def test_a_return_cancels_its_purchase_once_nothing_is_left():
    rows = [("all", 2, 1), ("all", -2, 2), ("part", 2, 1), ("part", -1, 2), ("earlier", -1, 1)]
    strengths, losses = read(rows, "quantity", "time")
    assert strengths == {"part": 1} and {*losses} == {"all", "part", "earlier"}


def test_what_lies_before_the_look_back_only_hides():
    assert read([("old", 1), ("new", 60)], "time", start=50) == [{"new": 1}, {"old": 1, "new": 1}]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({1: 30, 2: 30, 3: 90, 4: 200, 5: 300, 10: 1}, RatingScale(1, 5, 3, [])),
        ({-1: 160, 1: 9, 3: 20, 8: 300, 10: 200}, RatingScale(1, 10, 5.5, [-1])),
        ({0: 140, 3: 60, 4: 60, 5: 60}, RatingScale(3, 5, 3, [0])),
        ({0: 700, 1: 2, 2: 3, 4: 9, 6: 40, 8: 100, 10: 80}, RatingScale(1, 10, 5.5, [0])),
        ({0: 120, 1: 40, 2: 30, 4: 30, 6: 50, 8: 300, 10: 400}, RatingScale(0, 10, 5, [])),
        ({0: 500, 1: 500}, RatingScale(0, 1, 0.5, [])),
        ({-2: 50, -1: 50, 0: 50, 1: 50, 2: 50}, RatingScale(-2, 2, 0, [])),
    ],
)
def test_neither_a_stray_nor_a_code_moves_the_scale(counts, expected):
    assert RatingScale.of(*np.array([*counts.items()], float).T, RatingSettings()) == expected


@pytest.mark.parametrize("given", [{"zero_is_unrated": False}, {"unrated": []}])
def test_a_setting_makes_a_common_zero_a_rating(given):
    values, counts = np.array([0.0, 3, 4, 5]), np.array([140, 60, 60, 60])
    assert RatingScale.of(values, counts, RatingSettings(**given)).unrated == []


@pytest.mark.parametrize(
    ("timeline", "strength", "is_hidden"),
    [
        ("buy no", -1, True),
        ("no buy", 5, True),
        ("no view", -1, True),
        ("no buy back", -1, True),
        ("buy:r1 buy", 5, True),
        ("buy:r1 view", -1, True),
        ("buy:r1:q1 back:q1", -1, True),
        ("buy view:r1", -1, True),
        ("no view:r10", 1.5, True),
        ("view:r1 view:r10", 1.5, False),
        ("view cart uncart", 1, False),
        ("buy cart uncart", 5, True),
        ("cart:q2 uncart:q1", 3, True),
        ("view no sorry", 1, False),
        ("view buy back", 0, True),
        ("view buy:q1 buy:q-1", 1, True),
        ("buy:q1 buy:q-1 view", 1, True),
        ("view:q1 view:q1 buy:q1 back:q2", 1, True),
        ("cart:q1 buy:q1 back:q1", 3, True),
        ("buy:q3 back:q1", 5, True),
        ("buy:q3 back:q-1", 5, True),
        ("buy:q3 back:q1 back:q2", 0, True),
        ("back:q5 buy:q1", 5, True),
        ("buy:q0.1 buy:q0.2 back:q0.3", 0, True),
        ("buy:w0", 0, False),
        ("buy no:w0", -1, True),
        ("buy:r1:w0", -1, True),
        ("buy back:w0", 0, True),
        ("buy:q1 buy:q-1:w0", 0, True),
    ],
)
def test_a_timeline_adds_up_as_the_docs_say(timeline, strength, is_hidden):
    """After a type, r gives a rating, q a quantity and w a weight."""
    rows = []
    for time, event in enumerate(timeline.split()):
        kind, *cells = event.split(":")
        numbers = {cell[0]: float(cell[1:]) for cell in cells}
        rows.append(("a", kind, time, *(numbers.get(letter, np.nan) for letter in "rqw")))
    strengths, losses = read(rows, "type", "time", "rating", "quantity", "weight")
    assert (strengths.get("a", 0), "a" in losses) == (strength, is_hidden)


def test_purchases_that_may_be_offered_again_are_still_units():
    types = {"view": {"hides": False}, "buy": {"weight": 5, "hides": False}, "back": "undo"}
    events = [
        {"user_id": "u", "item_id": "milk", "type": kind, "time": time, "quantity": 1}
        for time, kind in enumerate(["view", "buy", "back"])
    ]
    assert states(drawn.Log(events, types))["u", "milk"].strength == 1


@pytest.mark.parametrize(("kept", "expected"), [(0, {}), (1, {"a": 1})])
def test_thousands_of_returns_of_one_item_add_up(kept, expected):
    quantities = [1] * kept + [2, -1, -1] * 10_000
    rows = [("a", quantity, time) for time, quantity in enumerate(quantities)]
    assert read(rows, "quantity", "time")[0] == expected


def test_a_huge_quantity_touches_no_other_user():
    events = [
        {"user_id": user, "item_id": "a", "time": time, "quantity": quantity}
        for user, quantities in {"till": [1e30, -1e30], "u": [1, 1, -1], "v": [1, 1, -2]}.items()
        for time, quantity in enumerate(quantities)
    ]
    found = states(drawn.Log(events, {}))
    assert [found[user, "a"].strength for user in ("till", "u", "v")] == [0, 1, 0]


@pytest.mark.parametrize(
    ("undo", "message"),
    [
        ({"undo": ["crat"]}, "'x' takes back 'crat', which is not among cart, seen"),
        ({"undo": ["seen"]}, "'seen', which is no like or dislike"),
        ({"undo": "cart"}, "'x' must list types"),
        ({"undo": []}, "'x' must list types"),
        ({"undo": ["cart"], "weight": 2}, "'x' must list types and no more"),
    ],
)
def test_an_undo_names_listed_likes_or_dislikes(undo, message):
    with pytest.raises(ConfigError, match=message):
        validated(PersonalSettings, {"event_types": {"cart": 3, "seen": "shown", "x": undo}})


def test_an_undo_survives_being_stored():
    assert PersonalSettings.model_validate_json(SETTINGS.model_dump_json()) == SETTINGS


def folded(log):
    scales = {0: RatingScale(*log.scale)} if log.scale else {}
    own = PersonalSettings(scope="all", event_types=log.event_types)
    return histories(log.table(), Meaning(own, scales, log.start))


def states(log):
    """The package's fold, in the reference's terms."""
    found = folded(log)
    shown_cell, shown_time, was_ignored = found.showings

    def number(value):
        return None if np.isnan(value) else round(float(value), 4)

    def showings(is_chosen):
        return sorted(map(number, shown_time[is_chosen]), key=reference.undated_first)

    every = {
        (found.ids[user].as_py(), found.items[item].as_py()): reference.State(
            strength=number(found.strength[cell]),
            rating=number(found.rating[cell]),
            first_like=number(found.time[cell]),
            last_like=number(found.last_time[cell]),
            has_had=bool(found.has_had[cell]),
            is_hidden=bool(found.hides[cell]),
            showings=showings(shown_cell == cell),
            ignored_showings=showings((shown_cell == cell) & was_ignored),
        )
        for cell, (user, item) in enumerate(zip(found.user, found.item, strict=True))
    }
    return {pair: state for pair, state in every.items() if state != reference.State()}


@settings(max_examples=400)
@given(drawn.logs())
def test_the_fold_agrees_with_the_reference(log):
    assert states(log) == reference.fold(log.events, log.event_types, log.scale, log.start)


@given(drawn.logs(), st.data())
def test_the_order_of_the_rows_changes_nothing(log, data):
    shuffled = log.having(data.draw(st.permutations(log.events)))
    assert states(shuffled) == states(log)


def test_the_order_of_the_rows_changes_no_basket():
    """A like without a basket is in none of the others, and only 20 likes of an item are kept."""
    baskets = [None, *(f"b{number}" for number in range(25))]
    log = pa.table({"user_id": ["u"] * 26, "item_id": ["a"] * 26, "basket": baskets})
    forth, back = (
        histories(log.take(order), Meaning(SETTINGS, {})).visits[1]
        for order in (np.arange(26), np.arange(26)[::-1].copy())
    )
    assert len({*forth}) == 20 and forth.tolist() == back.tolist()


@given(drawn.logs())
def test_other_ids_change_nothing(log):
    def renamed(name):
        return f"{999 - sum(map(ord, name))} {name}"

    events = [
        {**event, "user_id": renamed(event["user_id"]), "item_id": renamed(event["item_id"])}
        for event in log.events
    ]
    expected = {tuple(map(renamed, pair)): state for pair, state in states(log).items()}
    assert states(log.having(events)) == expected


@given(drawn.logs(typed=True), st.data())
def test_an_ignored_row_changes_nothing(log, data):
    blanks = data.draw(st.sets(st.sampled_from(["user_id", "item_id"])))
    row = {**data.draw(st.sampled_from(log.events)), "type": "ping", **dict.fromkeys(blanks)}
    more = log.having([row, *log.events])
    assert states(more) == states(log)
    assert folded(more).events.sum() == folded(log).events.sum()


@given(drawn.logs(typed=True), st.integers(1, 3), st.sampled_from(["named", "negative", "plain"]))
def test_a_like_with_its_undo_changes_nothing_but_what_is_hidden(log, units, how):
    """The like is the last and strongest event, so that every kind of return takes just it."""
    types = {**log.event_types, "gift": 9, "ungift": {"undo": ["gift"]}, "back": "undo"}
    dated = [event for event in log.events if event.get("time") is not None]
    pair = {name: log.events[0][name] for name in ("user_id", "item_id")}
    undo = {
        "named": {"type": "ungift"},
        "negative": {"type": "gift", "quantity": -units},
        "plain": {"type": "back", "quantity": units},
    }[how]
    added = [
        {**pair, "type": "gift", "time": drawn.MOMENT - 1, "quantity": units},
        {**pair, **undo, "time": drawn.MOMENT},
    ]
    expected = states(log._replace(events=dated, event_types=types))
    if how != "named":
        before = expected.get(key := tuple(pair.values()), reference.State())
        expected[key] = before._replace(has_had=True, is_hidden=True)
    assert states(log._replace(events=dated + added, event_types=types)) == expected
