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
from coldrec_spark.kernels.vectors import (
    Array,
    Vectors,
    entry_rows,
    places,
    spans,
)
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.lists import Model, Request
from coldrec_spark.settings.personal import ShelfSettings

SHELVES = (
    "user_id string, shelf_rank int, shelf string, rank int, item_id string, score double, "
    "origin string, reasons array<string>"
)
LEADING = 3


def shelves_of(
    model: Model,
    rows: pa.Table,
    vectors: Vectors,
    block: CandidateBlock,
    settings: ShelfSettings,
    request: Request,
) -> pa.Table:
    """SHELVES"""
    values, size = block.values(model.settings, settings.by), rows.num_rows
    vectors = vectors.in_columns(block.vectors.keys)
    vectors = vectors.scaled(~model.in_control(rows)) if model.settings.control else vectors
    asked, scale = block.queries(rows, vectors), block.available(model.settings, request.moment)[1]
    chosen, parts = _best_shelves(asked, block, values.holders, scale, settings.per_user), []
    excluded, filled = asked.excluded, np.zeros(size, np.int32)
    for shelf_of in chosen.T:
        found = []
        for shelf in np.unique(shelf_of[shelf_of >= 0]):
            users = np.flatnonzero(shelf_of == shelf)
            items = values.holders.indices[slice(*values.holders.indptr[shelf : shelf + 2])]
            own = replace(
                asked,
                vectors=vectors.take(users),
                excluded=excluded[users][:, items],
                match=asked.match[users] if len(asked.match) else asked.match,
            )
            hits = top_k(
                own,
                block.part(shelf, items),
                settings.k,
                model.settings.rules.cap,
                None if scale is None else scale[items],
            )
            found.append(
                (
                    users[hits.query],
                    hits.rank,
                    items[hits.candidate],
                    hits.score,
                    np.full(len(hits.rank), shelf),
                )
            )
        if found:
            query, rank, item, score, shelf = map(np.concatenate, zip(*found, strict=True))
            filled[query[rank == 1]] += 1
            excluded = excluded + sp.csr_matrix(
                (np.ones(len(item), "f4"), (query, item)), excluded.shape
            )
            parts.append((query, rank, item, score, shelf, filled[query]))
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)] or [
        np.zeros(0, int)
    ] * 6
    query, rank, item, score, shelf, shelf_rank = (
        one[np.argsort(columns[0], kind="stable")] for one in columns
    )
    top = model.described(
        rows, vectors, block, Hits(query, rank, item, score), np.zeros(len(query), int), scale
    )
    lists = model.finish(rows, [top], Request(settings.k, request.moment)).rename_columns(
        {"id": "user_id"}
    )
    return lists.append_column("shelf_rank", pa.array(shelf_rank)).append_column(
        "shelf", pa.array(values.names, pa.string()).take(shelf)
    )


def _best_shelves(
    asked: Queries, block: CandidateBlock, holders: sp.csr_matrix, scale: Array | None, count: int
) -> Array:
    """Users x `count`, the best first, and -1 where there are no more."""
    shelves = holders.T.tocsr()
    sums = np.append(
        np.uint64(0), np.cumsum(scrambled(shelves.indices.astype(np.uint64) + np.uint64(1)))
    )
    group = np.unique(np.diff(sums[shelves.indptr]), return_inverse=True)[1].astype(np.int32)
    on_a_shelf = (np.diff(shelves.indptr) > 0) * (np.float32(1) if scale is None else scale)
    hits = top_k(
        asked, block.candidates.changed(group=group), 3 * LEADING * count, LEADING, on_a_shelf
    )
    entries, offsets = spans(shelves.indptr, hits.candidate)
    hit = entry_rows(offsets)
    cell = hits.query[hit].astype(np.int64) * holders.shape[0] + shelves.indices[entries]
    order = np.argsort(cell, kind="stable")
    order = order[places(cell[order]) < LEADING]
    cells, own = np.unique(cell[order], return_inverse=True)
    merit = np.bincount(own, (hits.score + 1e-12 / hits.rank)[hit[order]])
    user, shelf = np.divmod(
        cells[np.lexsort((-merit, cells // holders.shape[0]))], max(holders.shape[0], 1)
    )
    chosen, place = np.full((len(asked.vectors), count), -1), places(user)
    chosen[user[place < count], place[place < count]] = shelf[place < count]
    return chosen
