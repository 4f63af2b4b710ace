"""Fold each user's events on an item into one state. Runs and the Scorer both come here.

A row has `user_id` and `item_id`, and any of `domain, type, weight, rating, quantity, time, basket`
and `role`. A LISTED row may have its user's PLACE.
docs/events.md gives the rules, and the order of the rows never matters.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.arrays import Array, numbers, places, single, taken
from coldrec_spark.kernels.text import unit_hashes
from coldrec_spark.model.events.histories import (
    APART,
    BASKET,
    DISLIKE,
    EXCLUDED,
    IGNORED,
    LIKE,
    LISTED,
    SHOWN,
    TERM,
    UNDO,
    Histories,
    qualified,
)
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.model.events.timelines import Timelines, differs_from_previous, taken_back
from coldrec_spark.model.events.types import TypeTable
from coldrec_spark.model.rules.distance import PLACE
from coldrec_spark.settings.jobs import JobSettings

# Of one user and item, only the latest showings and likes are kept, so that a bot costs little.
MAX_SHOWINGS = 10
MAX_VISITS = 20

Columns = Mapping[str, pa.Array]
_UNTYPED = TypeTable.of({})


@dataclass(frozen=True)
class Meaning:
    """How to read a log."""

    settings: JobSettings
    scales: Mapping[int, RatingScale]
    """Of each domain that has ratings."""
    start: int | None = None
    """Earlier events only say what a user has had."""
    window: float | None = None
    """Likes are together if they are in one basket, and within this many seconds."""


class States(NamedTuple):
    """What the timelines add up to. All but the last two have an entry for each cell."""

    strength: Array
    rating: Array
    has_had: Array
    hides: Array
    is_like: Array
    """For each row, whether it is a like that stands."""
    is_recent: Array
    """For each row, whether it is within the look-back."""


def fold(events: Timelines, types: TypeTable, meaning: Meaning, domain: Array) -> States:
    """The state of each user and item. `domain` is each cell's."""
    kind, cell = events.kind, events.cell
    stands = ~taken_back(events, types)
    is_recent = np.ones(len(cell), bool)
    if meaning.start is not None:
        is_recent = ~(events.time < meaning.start)
    counts = stands & is_recent

    # The strongest like counts, and the latest rating scales it.
    is_like = counts & (kind == LIKE) & ~events.is_low
    strength = events.per_cell(np.maximum, np.where(counts, events.strength, 0))
    rating, rated_at = _latest_rating(events, counts)
    grade = _grades(rating, domain, meaning.scales)
    strength = np.where(grade > 0, strength * grade, strength)

    # The later opinion wins. A like that neither hides nor rates its item is no opinion.
    hides = types.hides[events.type]
    is_dislike = counts & (kind == DISLIKE)
    if is_dislike.any() or (grade < 0).any():
        liked_at = np.maximum(
            events.latest(is_like & hides), np.where(grade > 0, rated_at, -np.inf)
        )
        low_at, disliked_at = np.where(grade < 0, rated_at, -np.inf), events.latest(is_dislike)
        is_disliked = np.maximum(low_at, disliked_at) >= np.maximum(liked_at, np.finfo(float).min)
        strength = np.where(is_disliked, np.where(low_at > disliked_at, grade, -1), strength)
        is_like &= ~is_disliked[cell]

    # What stands says what the user has had, however old it is.
    is_had = stands & (kind <= UNDO) & ~types.is_selective[events.type]
    is_hiding = (is_had & hides) | (kind == EXCLUDED)
    if events.is_low.any():
        is_hiding |= stands & events.is_low & ~(grade > 0)[cell]
    return States(
        strength.astype(np.float32),
        rating.astype(np.float32),
        events.per_cell(np.logical_or, is_had),
        events.per_cell(np.logical_or, is_hiding),
        is_like,
        is_recent,
    )


def histories(rows: pa.Table | Columns, meaning: Meaning) -> Histories:
    """The histories of the users in these rows, which must be all of their rows."""
    names = rows.column_names if isinstance(rows, pa.Table) else rows
    given = {name: single(rows[name]) for name in names}
    # An ignored row may lack its user or its item.
    users = pc.dictionary_encode(given["user_id"].cast(pa.string()).fill_null(APART))
    user, user_count = np.asarray(users.indices), len(users.dictionary)
    items, item, domain_of = _items(given)
    types = TypeTable.of(meaning.settings.event_types) if "type" in given else _UNTYPED
    events, source = _timelines(given, user.astype(np.int64) * len(items) + item, types, meaning)
    cell_user, cell_item = user[source[events.starts]], item[source[events.starts]]

    states = fold(events, types, meaning, domain_of[cell_item])

    listed = np.full(user_count, -1)
    if "role" in given:
        listings = np.flatnonzero(numbers(given["role"]) == LISTED)
        listed[user[listings]] = listings
    match = taken(given["item_id"], listed)
    like_times = np.where(states.is_like, events.time, np.nan)
    is_event, is_use = events.kind <= SHOWN, events.kind <= UNDO
    return Histories(
        ids=users.dictionary,
        draw=unit_hashes(users.dictionary, meaning.settings.seed),
        events=np.bincount(user[source[states.is_recent & is_event]], minlength=user_count),
        match=pc.if_else(pc.equal(match, APART), None, match),
        is_listed=listed >= 0,
        items=items,
        user=cell_user,
        item=cell_item,
        strength=states.strength,
        rating=states.rating,
        time=events.per_cell(np.fmin, like_times),
        last_time=events.per_cell(np.fmax, like_times),
        has_had=states.has_had,
        hides=states.hides,
        showings=_showings(events, states, given, source),
        visits=_visits(events, states, _baskets(given, source), meaning.window),
        repeats=int(is_use.sum() - events.per_cell(np.logical_or, is_use).sum()),
        place={name: taken(given[name], listed) for name in PLACE if name in given},
    )


def _timelines(
    given: Columns, key: Array, types: TypeTable, meaning: Meaning
) -> tuple[Timelines, Array]:
    """The rows that mean something, ascending by `key`, and the place of each in `given`."""
    size = len(key)
    code = types.codes(given.get("type"), size)
    kind, strength = types.kind[code], types.weight[code]
    rating, quantity, is_low = np.broadcast_to(np.nan, size), np.zeros(size), np.zeros(size, bool)
    if "quantity" in given:
        quantity = _column(given, "quantity", 0)
        kind[(kind == LIKE) & (quantity < 0)] = UNDO
        quantity = np.abs(quantity)
    if meaning.scales and "rating" in given:
        domain = _column(given, "domain", 0)
        rating, written = np.full(size, np.nan), numbers(given["rating"])
        for number, scale in meaning.scales.items():
            is_own = (domain == number) & (kind == LIKE)
            rating[is_own] = scale.cleaned(written[is_own])
        is_low = _grades(rating, domain, meaning.scales) < 0
    if "weight" in given:
        weight = _column(given, "weight", 1)
        strength *= np.log2(1 + weight)
        kind[(kind == LIKE) & (weight == 0) & ~is_low] = IGNORED
    strength[(kind != LIKE) | is_low] = 0
    if "role" in given:
        role = _column(given, "role", 0)
        kind = np.where(role > 0, role, kind).astype(np.int8)
        strength[role > 0] = 0
        strength[role == TERM] = _column(given, "weight", 1)[role == TERM]

    source = np.flatnonzero((kind != IGNORED) & (kind != LISTED))
    source = source[np.argsort(key[source])]
    starts_cell = differs_from_previous(key[source])

    def ordered(values: Array, is_given: bool) -> Array:
        """A column that the log lacks has one value, and needs no costly reordering."""
        return values[source] if is_given else values[: len(source)]

    events = Timelines(
        cell=np.cumsum(starts_cell) - 1,
        starts=np.flatnonzero(starts_cell),
        type=ordered(code, "type" in given),
        kind=kind[source],
        time=ordered(_column(given, "time", np.nan), "time" in given),
        strength=strength[source],
        rating=ordered(rating, "rating" in given),
        is_low=ordered(is_low, "rating" in given),
        quantity=ordered(quantity, "quantity" in given),
    )
    return events, source


def _column(given: Columns, name: str, blank: float) -> Array:
    if name not in given:
        return np.broadcast_to(float(blank), len(given["user_id"]))
    values = numbers(given[name])
    values[np.isnan(values)] = blank
    return values


def _items(given: Columns) -> tuple[pa.Array, Array, Array]:
    """The distinct qualified ids, each row's place among them, and the domain of each."""
    encoded = pc.dictionary_encode(given["item_id"].cast(pa.string()).fill_null(""))
    names, codes = encoded.dictionary, np.asarray(encoded.indices)
    if "domain" not in given or not (domain := _column(given, "domain", 0).astype(np.int64)).any():
        return names, codes, np.zeros(len(names), np.int8)
    cells = domain * len(names) + codes
    is_used = np.bincount(cells) > 0
    domains, own = np.divmod(np.flatnonzero(is_used), len(names))
    parts = [qualified(number, names.take(own[domains == number])) for number in np.unique(domains)]
    return pa.concat_arrays(parts), (np.cumsum(is_used, dtype=np.int32) - 1)[cells], domains


def _grades(ratings: Array, domain: Array, scales: Mapping[int, RatingScale]) -> Array:
    """Above 0 for a rating that is a like, below for a low one, and 0 for none."""
    grades = np.zeros(len(ratings))
    for number, scale in scales.items():
        is_own = (domain == number) & ~np.isnan(ratings)
        grades[is_own] = scale.strengths(ratings[is_own])
    return grades


def _latest_rating(events: Timelines, counts: Array) -> tuple[Array, Array]:
    """Each cell's latest rating, or the mean of those at one moment, and that moment."""
    is_rated, cells = counts & ~np.isnan(events.rating), len(events.starts)
    if not is_rated.any():
        return np.broadcast_to(np.nan, cells), np.broadcast_to(-np.inf, cells)
    rated_at = events.latest(is_rated)
    is_latest = is_rated & (events.moment == rated_at[events.cell])
    sums = events.per_cell(np.add, np.where(is_latest, events.rating, 0))
    with np.errstate(invalid="ignore"):
        return sums / events.per_cell(np.add, is_latest.astype(float)), rated_at


def _showings(
    events: Timelines, states: States, given: Columns, source: Array
) -> tuple[Array, Array, Array]:
    """The `showings` of Histories. Rows that are equal in every column are one showing."""
    rows = np.flatnonzero((events.kind == SHOWN) & states.is_recent)
    if not len(rows):
        return rows, np.zeros(0), np.zeros(0, bool)
    columns = [events.type[rows], -events.moment[rows], events.cell[rows]]
    for name in sorted(given.keys() & {"weight", "rating", "quantity", "basket"}):
        encoded = pc.dictionary_encode(given[name].take(source[rows]), null_encoding="encode")
        columns.insert(0, np.asarray(encoded.indices))
    order = np.lexsort(columns)
    rows = rows[order][differs_from_previous(*(column[order] for column in columns))]
    rows = rows[places(events.cell[rows]) < MAX_SHOWINGS]
    cell = events.cell[rows]
    return cell, events.time[rows], events.moment[rows] > events.latest(states.is_like)[cell]


def _baskets(given: Columns, source: Array) -> Array | None:
    """Each event's basket as a number that follows its name, or 0 for none."""
    if "basket" not in given:
        return None
    encoded = pc.dictionary_encode(given["basket"])
    ranks = np.append(np.asarray(pc.rank(encoded.dictionary), np.int64), 0)
    return ranks[np.asarray(encoded.indices.fill_null(-1))[source]]


def _visits(
    events: Timelines, states: States, baskets: Array | None, window: float | None
) -> tuple[Array, Array, Array] | None:
    """The `visits` of Histories."""
    if baskets is None and not window:
        return None
    rows = np.flatnonzero(states.is_like)
    basket = np.zeros(len(rows)) if baskets is None else baskets[rows]
    order = np.lexsort((basket, -events.moment[rows], events.cell[rows]))
    order = order[places(events.cell[rows]) < MAX_VISITS]
    time, key = events.time[rows[order]], basket[order] * BASKET + BASKET / 4
    if window:
        key += np.nan_to_num(time)
    return events.cell[rows[order]], key, time
