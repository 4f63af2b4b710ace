"""Shelves: a page of short lists for each user, on which no product is twice.

    because you liked X   what goes with one of the user's latest likes
    trending              the best simple rule
    by value              the user's best items that share a value, such as a genre

Each is filled in turn, without what the shelves above it hold. A shelf by value counts by its three
best items, and is filled from its own candidates, so all of them cost about one join.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.arrays import (
    Array,
    entry_rows,
    lookup,
    offsets_of,
    places,
    single,
    spans,
    taken,
)
from coldrec_spark.kernels.operands import Hits, Queries
from coldrec_spark.kernels.text import fold
from coldrec_spark.kernels.topk import top_k
from coldrec_spark.model.hybrid.tilting import affinities
from coldrec_spark.model.lists import lists_from
from coldrec_spark.model.personal.because import about_one_like, latest_likes, names_of
from coldrec_spark.model.personal.hybrid import UserRanker
from coldrec_spark.model.request import MODEL, POPULAR
from coldrec_spark.model.rules.filters import Values
from coldrec_spark.model.search import Found, Search, only
from coldrec_spark.model.shortlists import Rescored
from coldrec_spark.settings.personal import ShelfSettings

SHELVES = (
    "user_id string, shelf_rank int, shelf string, rank int, item_id string, score double, "
    "origin string, reasons array<string>"
)
TRENDING = "trending"
LEADING = 3
DEPTH = 3
"""A ranker orders this many times the rows of a shelf."""
USED_LATELY = 0.5
"""Only an item that was used within the clock's window has a prior above this."""


def shelves_of(searches: Sequence[Search], settings: ShelfSettings) -> pa.Table:
    """SHELVES, by user and then in the order of the page. There is a search for each block."""
    request = replace(searches[0].request, k=settings.k, pins=None, exposure=None)
    page = Page([replace(search, request=request) for search in searches])
    if isinstance(model := searches[0].model, UserRanker) and settings.because:
        for liked in latest_likes(model, searches[0].rows, settings.because):
            page.add_because(model, liked)
    if settings.trending:
        page.add_trending()
    if settings.by:
        page.add_by_value(settings.by, settings.per_user)
    return page.rows()


class Page:
    """The shelves of a batch of users, as they are being filled."""

    def __init__(self, searches: list[Search]) -> None:
        self._searches = searches
        self._asked = [search.asked for search in searches]
        self._users = single(searches[0].rows["id"])
        self._filled = np.zeros(len(self._users), np.int32)
        self._shelves: list[pa.Table] = []

    def add_because(self, model: UserRanker, liked: pa.Array) -> None:
        """`liked` holds an item for each user, or null."""
        parts = []
        for search, asked in zip(about_one_like(self._searches, liked), self._asked, strict=True):
            asked = replace(asked, vectors=affinities(search.asked.vectors))
            hits = top_k(asked, search.candidates, _depth(search), _cap(search), search.scale)
            parts.append((search, search.scored(hits.take(hits.score > 0), MODEL)))
        self._add(parts, names_of(model, liked, [search.block for search in self._searches]))

    def add_trending(self) -> None:
        parts = []
        for search, asked in zip(self._searches, self._asked, strict=True):
            candidates, nobody = search.simple_rule, replace(asked, vectors=asked.vectors.scaled(0))
            scale = only(candidates.prior > USED_LATELY, search.available[1])
            hits = top_k(nobody, candidates, search.request.k, _cap(search), scale)
            origin = np.full(len(hits.query), POPULAR)
            parts.append((search, Found(hits, Rescored(hits.score, hits.score), origin)))
        self._add(parts, pa.repeat(TRENDING, len(self._users)))

    def add_by_value(self, column: str, count: int) -> None:
        values = [
            search.block.values(search.model.settings, column, search.request.types)
            for search in self._searches
        ]
        spelled = {fold(name): name for own in reversed(values) for name in own.names}
        number = {folded: at for at, folded in enumerate(sorted(spelled))}
        names = pa.array([spelled[folded] for folded in number], pa.string())
        shelves = [np.array([number[fold(name)] for name in own.names], int) for own in values]
        leading = []
        for search, asked, own, shelf in zip(
            self._searches, self._asked, values, shelves, strict=True
        ):
            user, value, scores = _leading_items(search, asked, own, count)
            leading.append((user, shelf[value], scores))
        user, shelf, scores = map(np.concatenate, zip(*leading, strict=True))
        for shelf_of in _best_shelves(user, shelf, scores, len(self._users), count).T:
            parts = [
                (search, _on_shelf(search, asked, own, lookup(pa.array(shelf_of), pa.array(shelf))))
                for search, asked, own, shelf in zip(
                    self._searches, self._asked, values, shelves, strict=True
                )
            ]
            self._add(parts, taken(names, shelf_of))

    def rows(self) -> pa.Table:
        if not self._shelves:  # as an empty shelf gives the columns their types
            self.add_trending()
            self._shelves = [self._shelves[0].slice(0, 0)]
        every = pa.concat_tables(self._shelves)
        return every.take(np.argsort(lookup(every["user_id"], self._users), kind="stable"))

    def _add(self, parts: list[tuple[Search, Found]], names: pa.Array) -> None:
        """Add a shelf for each user who has any of these rows. `names` holds each user's."""
        if len(parts) == 1:
            ((search, found),) = parts
            parts = [(search, search.ordered(found, search.request.k))]
        lists = lists_from(parts, len(parts) > 1).rename_columns({"id": "user_id"})
        user = lookup(lists["user_id"], self._users)
        self._filled[np.unique(user)] += 1
        lists = lists.append_column("shelf_rank", [self._filled[user]])
        self._shelves.append(lists.append_column("shelf", names.take(user)))

        products = ids = single(lists["item_id"])
        for search in self._searches:
            firsts = taken(single(search.block.facts["variant_of"]), search.block.index.find(ids))
            products = pc.coalesce(firsts, products)
        offsets, whole = offsets_of(user, len(self._users)), np.ones(len(user), np.float32)
        self._asked = [
            replace(asked, excluded=asked.excluded + search.block.losses(offsets, products, whole))
            for search, asked in zip(self._searches, self._asked, strict=True)
        ]


def _on_shelf(search: Search, asked: Queries, values: Values, shelf_of: Array) -> Found:
    """Each user's shortlist on the shelf given for them, which may be -1 for none."""
    scale, depth, cap, holders = search.scale, _depth(search), _cap(search), values.holders
    parts = [Hits(*(np.zeros(0, kind) for kind in (int, np.int32, int, float)))]
    for shelf in np.unique(shelf_of[shelf_of >= 0]):
        items = holders.indices[holders.indptr[shelf] : holders.indptr[shelf + 1]]
        if len(shelf_of) == 1:  # one user does not repay an index of the shelf's own
            is_on_it = np.bincount(items, minlength=len(search.block)) > 0
            parts.append(top_k(asked, search.candidates, depth, cap, only(is_on_it, scale)))
            continue
        users = np.flatnonzero(shelf_of == shelf)
        own = asked.take(users)
        own = replace(own, excluded=own.excluded[:, items])
        part = search.block.part(search.model.settings, shelf, items)
        hits = top_k(own, part, depth, cap, None if scale is None else scale[items])
        parts.append(hits._replace(query=users[hits.query], candidate=items[hits.candidate]))
    every = Hits(*map(np.concatenate, zip(*parts, strict=True)))
    return search.scored(every.take(np.argsort(every.query, kind="stable")), MODEL)


def _leading_items(
    search: Search, asked: Queries, values: Values, count: int
) -> tuple[Array, Array, Array]:
    """The user, the value and the score of the users' best items, on each of their shelves."""
    # Items on just the same shelves form a group, of which only the leading ones can matter.
    held, group = values.shelves
    on_a_shelf = only(np.diff(held.indptr) > 0, search.scale)
    candidates = search.candidates.changed(group=group)
    hits = top_k(asked, candidates, 3 * LEADING * count, LEADING, on_a_shelf)
    scores = search.scored(hits, MODEL).scores.head + 1e-12 / hits.rank
    entries, offsets = spans(held.indptr, hits.candidate)
    hit = entry_rows(offsets)
    return hits.query[hit], held.indices[entries], scores[hit]


def _best_shelves(user: Array, shelf: Array, scores: Array, users: int, count: int) -> Array:
    """Users x `count`, the best first, and -1 where there are no more."""
    total = int(shelf.max(initial=0)) + 1
    cell = user.astype(np.int64) * total + shelf
    order = np.lexsort((-scores, cell))
    order = order[places(cell[order]) < LEADING]
    cells, own = np.unique(cell[order], return_inverse=True)
    merit = np.bincount(own, scores[order])
    user, shelf = np.divmod(cells[np.lexsort((-merit, cells // total))], total)
    chosen, place = np.full((users, count), -1), places(user)
    chosen[user[place < count], place[place < count]] = shelf[place < count]
    return chosen


def _depth(search: Search) -> int:
    k = search.request.k
    return DEPTH * k if search.model.shortlist(k) else k


def _cap(search: Search) -> int:
    return search.model.settings.rules.cap
