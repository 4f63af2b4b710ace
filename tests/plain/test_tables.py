"""Tables read without Spark, and rules judged on them."""

import time
from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from spellings import RULED, RULES

from coldrec_spark import ConfigError, InputError
from coldrec_spark.scorer.tables import read_tables
from coldrec_spark.settings.personal import PersonalSettings

EVENTS = {"user_id": ["u", "v"], "item_id": ["a", "b"]}


def read(tables, **settings):
    settings = PersonalSettings(**{"scope": "all", "as_of": "2025-06-30", **settings})
    return read_tables(settings, {name: pd.DataFrame(rows) for name, rows in tables.items()})


@pytest.mark.parametrize(("rule", "allowed"), RULES.items())
def test_a_rule_sees_typed_values(rule, allowed):
    found = read({"catalog": RULED}, rules={"eligible": rule}, timezone="America/New_York")
    rows = found.tables["catalog"]
    assert "".join(rows.filter(rows["_allowed"])["item_id"].to_pylist()) == allowed


@pytest.mark.parametrize(
    ("tables", "settings", "message"),
    [
        ({"events": {"user": ["u"], "item_id": ["a"]}}, {}, "events .* no column 'user_id'"),
        ({"events": {**EVENTS, "item_id": ["a", None]}}, {}, "1 of 2 rows.*'item_id' is empty"),
        ({"events": {**EVENTS, "time": ["2025-01-01", "64"]}}, {}, "'time' is not a date"),
        ({"events": {**EVENTS, "time": "01/02/2025"}}, {}, "events .*'time' can be read in two"),
        ({"events": {**EVENTS, "time": 45657.5}}, {}, "spreadsheet's day numbers"),
        ({"events": {**EVENTS, "time": "2026-01-01"}}, {}, "is empty for this run"),
        ({"events": {**EVENTS, "weight": [1, -1]}}, {}, "'weight' is negative"),
        ({"events": {**EVENTS, "rating": [1, np.inf]}}, {}, "'rating' is not finite"),
        ({"events": {**EVENTS, "quantity": [1, "some"]}}, {}, "'quantity' is not a number"),
        (
            {"events": {**EVENTS, "type": "x"}},
            {"event_types": {"y": 1}},
            "'x', which `event_types`",
        ),
        ({"events": {**EVENTS, "item_id": [["a"], ["b"]]}}, {}, "'item_id' holds lists"),
        ({"rules.pins": {"item_id": ["a"], "rank": 1, "end": ""}}, {}, "not read: end"),
        ({"rules.blocked": EVENTS}, {}, "rules.blocked .*not read: user_id"),
        (
            {"catalog": {"item_id": ["a", "b"], "x": ["9", "many"], "y": ["10", "few"]}},
            {"rules": {"eligible": "x > y"}},
            "needs a number in column 'x'",
        ),
        (
            {"catalog": {"item_id": ["a", "b"], "launch": ["31.12.2024", "soon"]}},
            {"rules": {"eligible": "launch > '2025-01-01'"}},
            "needs a date in column 'launch'",
        ),
        (
            {"catalog": RULED},
            {"rules": {"boosts": [{"where": "note > 1", "factor": 2}]}},
            r"(?s)catalog .*rules.boosts.0 needs a number in column 'note'.*'ask'",
        ),
        (
            {"catalog": {"item_id": [1, 2, 3], "v": [[1, 2], [1, 2], [1]]}},
            {"fields": {"v": {"kind": "vector"}}},
            "'v' has 1 numbers, not 2",
        ),
    ],
)
def test_faults_are_named(tables, settings, message):
    with pytest.raises(InputError, match=message):
        read(tables, **settings)


def test_a_rule_on_a_missing_column_is_the_config_s_fault():
    with pytest.raises(ConfigError, match=r"rules.eligible: .*'stok'. Did you mean 'stock'"):
        read({"catalog": RULED}, rules={"eligible": "stok > 1"})


def test_an_ignored_row_needs_nothing_and_flags_are_types():
    events = {
        "user_id": ["u", None, "u"],
        "item_id": [1, None, 2],
        "type": [True, "visit", "FALSE"],
        "time": ["2025-01-01", "never", "2025-01-02"],
    }
    found = read({"events": events}, event_types={"true": 1, "false": "dislike", "visit": "ignore"})
    rows = found.log("events").select(["item_id", "type"])
    assert rows.to_pydict() == {"item_id": ["1", "2"], "type": ["true", "false"]}
    assert found.types["events"]["time"].kind == "date"


def test_an_undated_event_is_left_out_only_where_the_log_goes_on():
    events = {"user_id": "u", "item_id": list("abc"), "time": ["2025-06-01", None, "2025-07-01"]}
    for as_of, items in (("2025-06-30", ["a"]), ("2025-07-01", ["a", "b", "c"])):
        assert read({"events": events}, as_of=as_of).log("events")["item_id"].to_pylist() == items


def test_a_pin_lasts_through_a_date_and_ends_at_a_midnight():
    for until, end in ((date(2025, 7, 1), 86_399), (datetime(2025, 7, 1), 0)):
        pins = {"item_id": ["a"], "rank": 1, "until": until}
        found = read({"rules.pins": pins}, timezone="Asia/Tokyo").pins.rows["until"][0].as_py()
        assert found == pd.Timestamp("2025-07-01", tz="Asia/Tokyo").timestamp() + end


def test_a_large_log_is_read_by_columns():
    random, size = np.random.default_rng(0), 400_000
    times = np.datetime64("2025-01-01T00:00:00") + random.integers(10**7, size=size)
    events = pa.table(
        {
            "user_id": random.integers(50_000, size=size),
            "item_id": random.integers(5000, size=size).astype(str),
            "time": times.astype(str),
            "rating": random.integers(1, 6, size=size).astype(str),
        }
    )
    settings, start = PersonalSettings(scope="all", timezone="Europe/Berlin"), time.process_time()
    assert read_tables(settings, {"events": events}).log("events").num_rows == size
    assert time.process_time() - start < 2  # row by row it would take ten times as long
