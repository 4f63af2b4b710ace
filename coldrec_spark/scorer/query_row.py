"""One user's events as the row that a model makes their query from."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import lists
from coldrec_spark.model.events.fold import Meaning, histories
from coldrec_spark.model.events.histories import APART, domain_mark

_TEXTS = ("user_id", "item_id", "type")
_SIMPLE = frozenset(("item_id", "time", "rating", "domain"))

Rows = list[dict[str, Any]]


def query_row(
    rows: Rows, user: str, meaning: Meaning, now: float, recovery: float
) -> dict[str, pa.Array]:
    """QUERY_ROWS. The first row is the user's LISTED one."""
    found = without_folding(rows, user, meaning)
    return found or folded(rows, user, meaning, now, recovery)


def folded(
    rows: Rows, user: str, meaning: Meaning, now: float, recovery: float
) -> dict[str, pa.Array]:
    log = {
        name: pa.array(
            [row.get(name) for row in rows], pa.string() if name in _TEXTS else pa.float64()
        )
        for name in {name for row in rows for name in row}
    }
    return histories(log | {"user_id": pa.repeat(user, len(rows))}, meaning).query_rows(
        now, recovery
    )


def without_folding(rows: Rows, user: str, meaning: Meaning) -> dict[str, pa.Array] | None:
    """Most histories hold plain likes, of which an item's latest stands, or one rating an item.

    That saves a quarter of an answer's time. Any other history gives None.
    """
    listed, *events = rows
    if meaning.start is not None or not all(map(_SIMPLE.issuperset, events)):
        return None
    latest = {
        domain_mark(event.get("domain", 0)) + event["item_id"]: event
        for event in sorted(events, key=lambda event: event.get("time", -np.inf))
    }
    if len(latest) < len(events) and any("rating" in event for event in events):
        return None
    ids, events = list(latest), list(latest.values())
    ones, times = np.ones(len(ids), "f4"), np.array([e.get("time", np.nan) for e in events], float)
    strengths, ratings = ones.copy(), np.full(len(ids), np.nan, "f4")
    for number, scale in meaning.scales.items():
        given = (
            e.get("rating", np.nan) if e.get("domain", 0) == number else np.nan for e in events
        )
        cleaned = scale.cleaned(np.fromiter(given, float))
        is_rated = ~np.isnan(cleaned)
        ratings[is_rated], grades = cleaned[is_rated], scale.strengths(cleaned[is_rated])
        strengths[is_rated] = np.where(grades == 0, 1, grades)
    times[strengths < 0] = np.nan
    offsets, match = np.array([0, len(ids)]), listed["item_id"]
    items = lists(offsets, pa.array(ids, pa.string()))
    values = {"strengths": strengths, "ratings": ratings, "times": times}
    return {
        "id": pa.array([user], pa.string()),
        "match": pa.array([None if match == APART else match], pa.string()),
        "items": items,
        **{name: lists(offsets, own) for name, own in values.items()},
        "exclude": items,
        "losses": lists(offsets, ones),
    }
