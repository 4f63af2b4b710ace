"""What the rows of a log mean."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from coldrec_spark import InputError
from coldrec_spark.model.events.fold import Meaning, histories
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.settings.events import RatingSettings
from coldrec_spark.settings.personal import PersonalSettings

TYPES = {
    "view": {"hides": False},
    "buy": 5,
    "no": "dislike",
    "back": "undo",
    "seen": "shown",
    "ping": "ignore",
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
        *[("thrice", "seen", 100)] * 3,
        ("then", "seen", 90),
        ("then", "view", 91),
    ]
    now, later = (read(rows, "type", "time", now=now)[1] for now in (100, 140))
    assert now == pytest.approx({"once": 1 / 3, "thrice": 3 / 5}) and later["thrice"] < 0.1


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
        ({-2: 50, -1: 50, 0: 50, 1: 50, 2: 50}, RatingScale(-2, 2, 0, [])),
    ],
)
def test_neither_a_stray_nor_a_code_moves_the_scale(counts, expected):
    assert RatingScale.of(*np.array([*counts.items()], float).T, RatingSettings()) == expected
