"""Rows of a log as what each user has had, likes, dislikes and was shown.

Runs and the Scorer both come here, so an event means the same to both. A row has `user_id` and
`item_id`, and any of `domain, type, weight, rating, quantity, time, basket` and `role`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.errors import InputError
from coldrec_spark.features.ratings import RatingScale
from coldrec_spark.features.settings import JobSettings, Like
from coldrec_spark.kernels.pairs import Visits
from coldrec_spark.kernels.text import unit_hashes
from coldrec_spark.kernels.vectors import (
    Array,
    csr,
    is_among_largest,
    lists,
    numbers,
    offsets_of,
    places,
    single,
    taken,
)
from coldrec_spark.settings import suggestion

# What a row is. The last three are no events: `role` marks them.
LIKE, DISLIKE, UNDO, SHOWN, IGNORED, EXCLUDED, TERM, LISTED = range(8)
_KINDS = {"dislike": DISLIKE, "undo": UNDO, "shown": SHOWN, "ignore": IGNORED}
APART = "\x1f"
"""It starts the id of what is no candidate: a term of a user's field, or an item of another
domain."""
MAX_SHOWINGS = 10
MAX_VISITS = 20
MAX_COUNTED = 3
"""However heavy a like is, it counts for at most this many usual ones."""
QUERY_ROWS = (
    "id string, match string, items array<string>, strengths array<float>, ratings array<float>, "
    "exclude array<string>, losses array<float>"
)


def qualified(domain: int, ids: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Domain 0 holds the candidates."""
    return single(
        pc.binary_join_element_wise(f"{APART}{domain}{APART}", ids, "") if domain else ids
    )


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


@dataclass(frozen=True)
class Histories:
    """Some users. A *cell* is a user and an item, and cells ascend by user."""

    ids: pa.Array
    draw: Array
    """A seeded hash of each id, in [0, 1): it decides every sample and hold-out."""
    events: Array
    """How many rows of the period each user has."""
    match: pa.Array
    is_listed: Array
    items: pa.Array
    user: Array
    item: Array
    strength: Array
    """Above 0 for a like, and below for a dislike."""
    rating: Array
    time: Array
    """Of the first like, or NaN."""
    has_had: Array
    hides: Array
    showings: tuple[Array, Array, Array]
    """The cell and the time of each, and whether it was ignored, since no like followed."""
    visits: tuple[Array, Array, Array] | None
    """The cell, key and time of each like, where baskets or a window keep them apart."""
    repeats: int

    @cached_property
    def is_term(self) -> Array:
        """For each cell."""
        return np.asarray(pc.starts_with(self.items, f"{APART}{APART}"))[self.item]

    @cached_property
    def is_like(self) -> Array:
        return np.asarray((self.strength > 0) & ~self.is_term)

    @cached_property
    def likes(self) -> Array:
        """For each user, their number."""
        return np.bincount(self.user[self.is_like], minlength=len(self.ids))

    def counted(self, usual: float) -> Array:
        """What each cell adds to a count, given the usual strength. Only a liker's terms do."""
        of_likes = np.clip(self.strength / usual, 0, MAX_COUNTED)
        of_terms = self.strength.clip(0, 1) * (self.likes[self.user] > 0)
        return np.where(self.is_term, of_terms, of_likes).astype(np.float32)

    def matrix(self, values: Array, is_kept: Array, columns: Array, width: int) -> sp.csr_matrix:
        """Users x `width`. `columns` holds each item's, or -1."""
        cells = np.flatnonzero(is_kept & (columns >= 0)[self.item])
        offsets = offsets_of(self.user[cells], len(self.ids))
        return csr(values[cells], columns[self.item[cells]], offsets, width).sorted_indices()

    def together(self, usual: float, most: int) -> Visits:
        """The likes to count pairs from: a user's or a basket's `most` latest, and the terms."""
        weight = self.counted(usual)
        cell, key, time = self.visits or (np.arange(len(weight)), np.zeros(len(weight)), self.time)
        order = np.flatnonzero(weight[cell] > 0)
        if self.visits:
            order = order[np.lexsort((key[order], self.user[cell[order]]))]
        cell, key, time, user = cell[order], key[order], time[order], self.user[cell[order]]
        baskets = np.flatnonzero(
            (np.diff(user, prepend=-1) > 0) | (np.diff(key // BASKET, prepend=-1) != 0)
        )
        is_kept, baskets = np.ones(len(cell), bool), np.append(baskets, len(cell))
        if np.diff(baskets).max(initial=0) > most:
            tie = (unit_hashes(self.items, 0)[self.item[cell]] + self.draw[user]) % 1
            is_kept = is_among_largest(
                baskets, np.nan_to_num(time) + tie + 1e11 * self.is_term[cell], most
            )
        return Visits(user, self.item[cell], weight[cell], key, time, self.draw[user]).take(is_kept)

    def query_rows(self, now: float, recovery: float) -> dict[str, pa.Array]:
        """QUERY_ROWS. An ignored showing costs an item a share of its score, which it recovers."""
        cell, time, was_ignored = self.showings
        faded = 0.5 ** np.nan_to_num(np.maximum(now - time, 0) / recovery) * was_ignored
        shown = np.bincount(cell, faded, len(self.user))
        losses = np.where(self.hides, 1, shown / (shown + 2))

        def by_user(is_kept: Array, **columns: Array | None) -> dict[str, pa.Array]:
            offsets = offsets_of(self.user[is_kept], len(self.ids))
            ids = self.items.take(self.item[is_kept])
            return {
                n: lists(offsets, ids if c is None else c[is_kept].astype("f4"))
                for n, c in columns.items()
            }

        says = (self.strength != 0) | ~np.isnan(self.rating)
        history = by_user(says, items=None, strengths=self.strength, ratings=self.rating)
        return {
            "id": self.ids,
            "match": self.match,
            **history,
            **by_user(losses > 1e-3, exclude=None, losses=losses),
        }


BASKET = 2.0**34
"""A visit's key is its basket's number times this, plus its time if there is a window."""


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
