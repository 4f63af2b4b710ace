"""What may go out of earlier lists, and which pins can hold, against plain loops."""

import time
from collections import Counter
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldrec_spark import InputError, columns
from coldrec_spark.model.rules.outgoing import RulesInForce, may_go_out
from coldrec_spark.model.rules.pins import MAX_PINS, Pins
from coldrec_spark.settings.rules import RuleSettings

TEXT, WHOLE, FLAG = pa.string(), pa.int64(), pa.bool_()
PINS = pa.schema(
    {"item_id": TEXT, "rank": pa.float64(), "key": TEXT, "from": WHOLE, "until": WHOLE}
)
ROWS = pa.schema(
    dict.fromkeys(("user_id", "item_id", "origin", "match", "group", "wanted"), TEXT)
    | dict.fromkeys(("rank", "shelf_rank", "published", "expires"), WHOLE)
    | dict.fromkeys(("allowed", "barred", "is_struck"), FLAG)
)
NOW = 5
TABLES = (columns.PERSONAL_RECOMMENDATIONS, columns.PERSONAL_SHELVES, columns.ITEM_AUDIENCES)


def pins_of(rows):
    named = [dict(zip(PINS.names, row, strict=True)) for row in rows]
    return Pins(pa.Table.from_pylist(named, PINS))


def drawn_lists(random, table):
    def pick(*values):
        return values[random.integers(len(values))]

    facts = {
        f"i{n}": {
            "published": pick(None, 1, 1, NOW, NOW + 1),
            "expires": pick(None, None, NOW + 1, NOW + 1, NOW),
            "allowed": pick(True, True, True, True, True, False, None),
            "barred": random.random() < 0.1,
            "match": pick(None, "x", "x", "y"),
            "group": pick(None, "a", "a", "b"),
        }
        for n in range(8)
    }
    rows = []
    for number, user in enumerate(("u0", "u1", "u2")):
        wanted = pick(None, None, "x")
        for place, item in enumerate(map(str, random.permutation(list(facts)))):
            shelf, rank = divmod(place, 3) if table == columns.PERSONAL_SHELVES else (0, place)
            is_pinned = table == columns.PERSONAL_RECOMMENDATIONS and random.random() < 0.4
            rows.append(
                facts[item]
                | {"user_id": user, "item_id": item, "shelf_rank": shelf + 1, "wanted": wanted}
                | {"rank": 1 + (number if table == columns.ITEM_AUDIENCES else rank)}
                | {"origin": "pinned" if is_pinned else "model", "is_struck": random.random() < 0.1}
            )
    pins = [
        (
            pick(*facts),
            1,
            pick(None, "u0", "u1"),
            pick(None, NOW, NOW + 1),
            pick(None, NOW, NOW - 1),
        )
        for _ in range(16)
    ]
    return [rows[at] for at in random.permutation(len(rows))], pins


def is_allowed(row, pins):
    has_pin = any(
        item == row["item_id"]
        and key in (None, row["user_id"])
        and (start or 0) <= NOW <= (end or 9)
        for item, _, key, start, end in pins
    )
    return (
        row["allowed"]
        and not (row["barred"] or row["is_struck"])
        and (row["published"] or 0) <= NOW < (row["expires"] or 9)
        and row["wanted"] in (None, row["match"])
        and (has_pin or row["origin"] != "pinned")
    )


@given(st.integers(0, 10**6), st.sampled_from(TABLES), st.integers(0, 2), st.booleans())
def test_what_goes_out_is_what_plain_loops_allow(seed, table, cap, has_pins):
    rows, pins = drawn_lists(np.random.default_rng(seed), table)
    pins, key = pins if has_pins else [], columns.LIST_KEYS[table]
    in_group, lists = Counter(), {}
    for row in sorted(rows, key=lambda row: (row["origin"] != "pinned", row["rank"])):
        if is_allowed(row, pins):
            in_group[cell := (row[key], row["shelf_rank"], row["group"])] += 1
            if key == "item_id" or not (cap and row["group"]) or in_group[cell] <= cap:
                lists.setdefault(row[key], {}).setdefault(row["shelf_rank"], []).append(row)
    expected = [
        (row["user_id"], row["item_id"], shelf_rank, rank)
        for _, shelves in sorted(lists.items())
        for shelf_rank, shelf in enumerate(sorted(shelves), 1)
        for rank, row in enumerate(sorted(shelves[shelf], key=lambda row: row["rank"]), 1)
    ]
    rules = RuleSettings(group="brand", max_per_group=cap) if cap else RuleSettings()
    in_force = RulesInForce(rules, pins_of(pins) if pins else None)
    found = may_go_out(pa.Table.from_pylist(rows, ROWS), table, in_force, NOW)
    shown = found.select(["user_id", "item_id", "shelf_rank", "rank"]).to_pylist()
    assert [tuple(row.values()) for row in shown] == expected
    assert may_go_out(found, table, in_force, NOW).equals(found)


SPAN = st.tuples(st.integers(0, 12), st.integers(0, 4), st.integers(0, 9)).map(
    lambda drawn: (drawn[0] if drawn[2] else None, drawn[0] + drawn[1] if drawn[2] != 1 else None)
)
PIN = st.tuples(st.sampled_from("abc"), st.integers(1, 3), st.sampled_from([None, *"uvwx"]), SPAN)


@given(st.lists(PIN, min_size=1, max_size=7))
def test_pins_are_refused_exactly_if_two_of_them_clash(drawn):
    def clash(first, second):
        starts = [pin[3][0] or 0 for pin in (first, second)]
        ends = [99 if pin[3][1] is None else pin[3][1] for pin in (first, second)]
        share_a_list = None in (first[2], second[2]) or first[2] == second[2]
        contradict = (first[0] == second[0]) != (first[1] == second[1])
        return share_a_list and contradict and max(starts) <= min(ends)

    pins = pins_of([(*pin[:3], *pin[3]) for pin in drawn])
    if any(clash(*pair) for pair in combinations(drawn, 2)):
        with pytest.raises(InputError, match="in the same list at the same time"):
            pins.check(3, "pins")
    else:
        pins.check(3, "pins")


def test_a_clash_among_the_most_pins_is_found_soon_and_names_its_rows():
    hourly = [(f"i{n}", 1, None, 3600 * n, 3600 * n + 3599) for n in range(MAX_PINS - 1)]
    pins = pins_of([*hourly, ("late", 1, "ann", *hourly[-1][3:])])
    started = time.process_time()
    with pytest.raises(InputError) as refusal:
        pins.check(3, "pins")
    assert time.process_time() - started < 10
    first_line, *rows = str(refusal.value).splitlines()
    assert "ann" not in first_line
    assert rows == [
        f"  The row: {pin}, from 1992-10-25T06:00 UTC, until 1992-10-25T06:59:59 UTC."
        for pin in ("'late' at rank 1 in the list of 'ann'", "'i199998' at rank 1 in every list")
    ]
