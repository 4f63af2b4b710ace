"""Fold each user's events on an item into one state. Runs and the Scorer both come here.

A row has `user_id` and `item_id`, and any of `domain, type, weight, rating, quantity, time, basket`
and `role`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.errors import InputError
from coldrec_spark.kernels.text import unit_hashes
from coldrec_spark.kernels.vectors import (
    Array,
    numbers,
    places,
    single,
    taken,
)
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
from coldrec_spark.settings.base import suggestion
from coldrec_spark.settings.events import Like
from coldrec_spark.settings.jobs import JobSettings

_KINDS = {"dislike": DISLIKE, "undo": UNDO, "shown": SHOWN, "ignore": IGNORED}

MAX_SHOWINGS = 10

MAX_VISITS = 20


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


def histories(rows: pa.Table | Mapping[str, pa.Array], meaning: Meaning) -> Histories:
    given = {
        name: single(rows[name])
        for name in (rows.column_names if isinstance(rows, pa.Table) else rows)
    }
    users, size = pc.dictionary_encode(given["user_id"]), len(given["user_id"])
    user = np.asarray(users.indices)

    def column(name: str, blank: float) -> Array:
        if name not in given:
            return np.full(size, blank)
        return np.where(np.isnan(values := numbers(given[name])), blank, values)

    kind, strength, hides = _kinds(given, meaning.settings, size)
    weight = column("weight", 1.0)
    time = column("time", np.nan)
    role = column("role", 0)
    domain = column("domain", 0)
    if "weight" in given:
        strength = strength * np.where(role == TERM, weight, np.log2(1 + weight))
        kind[weight == 0] = IGNORED
    kind = np.where(role > 0, role, kind).astype(np.int8)
    rating = column("rating", np.nan) if meaning.scales else np.full(size, np.nan)
    for number, scale in meaning.scales.items():
        rating[domain == number] = scale.cleaned(rating[domain == number])

    listed = np.full(len(users.dictionary), -1)
    listed[user[kind == LISTED]] = np.flatnonzero(kind == LISTED)
    items, item, domain_of = _items(given["item_id"], domain.astype(np.int64))
    order = np.flatnonzero((kind != IGNORED) & (kind != LISTED))
    key = user[order].astype(np.int64) * len(items) + item[order]
    by_cell = np.argsort(key)
    order, is_first = order[by_cell], np.diff(key[by_cell], prepend=-1) > 0
    cell, starts = np.cumsum(is_first) - 1, np.flatnonzero(is_first)
    kind, strength, hides, time, rating = (
        one[order] for one in (kind, strength, hides, time, rating)
    )

    def of_cells(how: np.ufunc, values: Array) -> Array:
        return values if len(starts) == len(values) else how.reduceat(values, starts)

    moment, is_event = np.nan_to_num(time, nan=-1e18), kind <= UNDO
    if "quantity" in given:  # a return undoes a purchase once nothing of it is left
        quantity = column("quantity", 1.0)[order] * (kind == LIKE)
        is_kept = of_cells(np.add, quantity) > 0
        kind = np.where(quantity < 0, np.where(is_kept[cell], EXCLUDED, UNDO), kind)
    counts = ~(time < meaning.start) if meaning.start else np.ones(len(kind), bool)
    is_like = (kind == LIKE) & counts
    if (kind == UNDO).any():
        undone = of_cells(
            np.maximum, np.where(kind == UNDO, np.nan_to_num(time, nan=np.inf), -np.inf)
        )
        is_like &= moment > undone[cell]
    liked = of_cells(np.maximum, strength * (is_like | (kind == TERM)))
    rated = _latest_mean(np.where(is_like, rating, np.nan), moment, cell, starts)
    cell_item = item[order[starts]]
    for number, scale in meaning.scales.items():
        own = domain_of[cell_item] == number
        graded = scale.strengths(rated[own])
        liked[own] = np.where(graded < 0, graded, liked[own] * graded)
    liked[cell[(kind == DISLIKE) & counts]] = -1

    shown = np.flatnonzero((kind == SHOWN) & counts)
    first_like = of_cells(np.fmin, np.where(is_like, time, np.nan))
    last_like = of_cells(np.maximum, np.where(is_like, moment, -np.inf)) if len(shown) else liked
    shown = _latest(shown, cell, moment, MAX_SHOWINGS)
    visits = None
    if "basket" in given or meaning.window:
        chosen = _latest(np.flatnonzero(is_like), cell, moment, MAX_VISITS)
        basket = (
            np.asarray(pc.dictionary_encode(given["basket"]).indices.fill_null(0))[order[chosen]]
            if "basket" in given
            else 0
        )
        keys = basket * BASKET + BASKET / 4 + np.nan_to_num(time[chosen]) * bool(meaning.window)
        visits = (cell[chosen], keys, time[chosen])
    has_had = of_cells(np.logical_or, is_event)
    return Histories(
        users.dictionary,
        unit_hashes(users.dictionary, meaning.settings.seed),
        np.bincount(user[order[counts & (role[order] == 0)]], minlength=len(listed)),
        pc.if_else(pc.equal(match := taken(given["item_id"], listed), APART), None, match),
        listed >= 0,
        items,
        user[order[starts]],
        cell_item,
        liked.astype(np.float32),
        rated.astype(np.float32),
        first_like,
        of_cells(np.fmax, np.where(is_like, time, np.nan)),
        has_had,
        of_cells(np.logical_or, hides & (kind != SHOWN) & (kind != TERM)) | (liked < 0),
        (cell[shown], time[shown], moment[shown] > last_like[cell[shown]]),
        visits,
        int(is_event.sum() - has_had.sum()),
    )


def _kinds(
    given: Mapping[str, pa.Array], settings: JobSettings, size: int
) -> tuple[Array, Array, Array]:
    """Each row's kind, its strength, and whether it hides its item.

    A row without a type is a like.
    """
    if "type" not in given:
        return np.zeros(size, np.int8), np.ones(size), np.ones(size, bool)
    types, meanings = pc.dictionary_encode(given["type"]), []
    for name in types.dictionary.to_pylist():
        if name not in settings.event_types:
            raise InputError(
                "`event_types` does not list the type "
                f"'{name}'.{suggestion(name, settings.event_types)}"
            )
        meanings.append(settings.event_types[name])
    rows = [
        (LIKE, one.weight, one.hides) if isinstance(one, Like) else (_KINDS[one], 1, True)
        for one in [*meanings, Like()]
    ]
    kind, strength, hides = np.array(rows, float)[np.asarray(types.indices.fill_null(-1))].T
    return kind.astype(np.int8), strength, hides > 0


def _items(ids: pa.Array, domain: Array) -> tuple[pa.Array, Array, Array]:
    """The distinct qualified ids, each row's place among them, and the domain of each."""
    encoded = pc.dictionary_encode(ids)
    names, codes = encoded.dictionary, np.asarray(encoded.indices)
    if not domain.any():
        return names, codes, np.zeros(len(names), int)
    cells = domain * len(names) + codes
    is_used = np.bincount(cells) > 0
    domains, own = np.divmod(np.flatnonzero(is_used), len(names))
    parts = [qualified(number, names.take(own[domains == number])) for number in np.unique(domains)]
    return pa.concat_arrays(parts), (np.cumsum(is_used, dtype=np.int32) - 1)[cells], domains


def _latest_mean(values: Array, moment: Array, cell: Array, starts: Array) -> Array:
    """Of a cell's values that are not NaN the latest, or the mean of the latest."""
    if len(starts) == len(values) or np.isnan(values).all():
        return np.asarray(values[starts])
    moment = np.where(np.isnan(values), -np.inf, moment)
    is_latest = (moment == np.maximum.reduceat(moment, starts)[cell]) & ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(
            np.add.reduceat(np.where(is_latest, values, 0), starts)
            / np.add.reduceat(is_latest * 1, starts)
        )


def _latest(rows: Array, cell: Array, moment: Array, most: int) -> Array:
    rows = rows[np.lexsort((-moment[rows], cell[rows]))]
    return np.asarray(rows[places(cell[rows]) < most])
