"""Shelves: each user's best few rows of items that share a value, such as a genre.

A shelf counts by its three best items. Each is then filled from its own candidates, without the
items of the shelves above it, so a page repeats nothing and all sweeps cost about one join.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.kernels.operands import Hits, Queries
from coldrec_spark.kernels.text import scrambled
from coldrec_spark.kernels.topk import top_k
from coldrec_spark.kernels.vectors import Array, entry_rows, places, spans
from coldrec_spark.model.lists import as_lists
from coldrec_spark.model.request import MODEL
from coldrec_spark.model.search import Found, Search
from coldrec_spark.settings.personal import ShelfSettings

SHELVES = (
    "user_id string, shelf_rank int, shelf string, rank int, item_id string, score double, "
    "origin string, reasons array<string>"
)
LEADING = 3
DEPTH = 3
"""A ranker orders this many times the rows of a shelf."""


def shelves_of(search: Search, settings: ShelfSettings) -> pa.Table:
    """SHELVES, by user and then in the order of the page."""
    values = search.block.values(search.model.settings, settings.by)
    asked, filled = search.asked, np.zeros(search.rows.num_rows, np.int32)
    parts, shelves, shelf_ranks = [], [], []
    for shelf_of in _best_shelves(search, values.holders, settings.per_user).T:
        found = _filled(search, asked, values.holders, shelf_of, settings.k)
        query, rank, item, _ = found.hits
        filled[query[rank == 1]] += 1
        taken = sp.csr_matrix((np.ones(len(item), "f4"), (query, item)), asked.excluded.shape)
        asked = replace(asked, excluded=asked.excluded + taken)
        parts.append(found)
        shelves.append(shelf_of[query])
        shelf_ranks.append(filled[query])
    every = Found.joined(parts)
    order = np.argsort(every.hits.query, kind="stable")
    lists = as_lists(search, every.take(order)).rename_columns({"id": "user_id"})
    names = pa.array(values.names, pa.string()).take(np.concatenate(shelves)[order])
    return lists.append_column("shelf_rank", [np.concatenate(shelf_ranks)[order]]).append_column(
        "shelf", names
    )


def _filled(
    search: Search, asked: Queries, holders: sp.csr_matrix, shelf_of: Array, k: int
) -> Found:
    """Each user's first k rows on the shelf given for them, which may be -1 for none."""
    scale, cap = search.available[1], search.model.settings.rules.cap
    depth = DEPTH * k if search.model.shortlist(k) else k
    parts = [Hits(*(np.zeros(0, kind) for kind in (int, np.int32, int, float)))]
    for shelf in np.unique(shelf_of[shelf_of >= 0]):
        users = np.flatnonzero(shelf_of == shelf)
        items = holders.indices[holders.indptr[shelf] : holders.indptr[shelf + 1]]
        match = asked.match[users] if len(asked.match) else asked.match
        own = Queries(asked.vectors.take(users), asked.excluded[users][:, items], match)
        hits = top_k(
            own,
            search.block.part(shelf, items),
            depth,
            cap,
            None if scale is None else scale[items],
        )
        parts.append(hits._replace(query=users[hits.query], candidate=items[hits.candidate]))
    every = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(every[0], kind="stable")
    return search.ordered(search.scored(Hits(*(column[order] for column in every)), MODEL), k)


def _best_shelves(search: Search, holders: sp.csr_matrix, count: int) -> Array:
    """Users x `count`, the best first, and -1 where there are no more."""
    shelves, scale, total = holders.T.tocsr(), search.available[1], max(holders.shape[0], 1)
    # Items on just the same shelves form a group, of which only the leading ones can matter.
    sums = np.cumsum(scrambled(shelves.indices.astype(np.uint64) + np.uint64(1)))
    same_shelves = np.diff(np.append(np.uint64(0), sums)[shelves.indptr])
    group = np.unique(same_shelves, return_inverse=True)[1].astype(np.int32)
    on_a_shelf = np.where(np.diff(shelves.indptr) > 0, 1 if scale is None else scale, 0).astype(
        "f4"
    )
    candidates = search.block.candidates.changed(group=group)
    hits = top_k(search.asked, candidates, 3 * LEADING * count, LEADING, on_a_shelf)
    scores = search.scored(hits, MODEL).scores.head + 1e-12 / hits.rank

    entries, offsets = spans(shelves.indptr, hits.candidate)
    hit = entry_rows(offsets)
    cell = hits.query[hit].astype(np.int64) * total + shelves.indices[entries]
    order = np.lexsort((-scores[hit], cell))
    order = order[places(cell[order]) < LEADING]
    cells, own = np.unique(cell[order], return_inverse=True)
    merit = np.bincount(own, scores[hit[order]])
    user, shelf = np.divmod(cells[np.lexsort((-merit, cells // total))], total)
    chosen, place = np.full((search.rows.num_rows, count), -1), places(user)
    chosen[user[place < count], place[place < count]] = shelf[place < count]
    return chosen
