"""Add the frequent terms' products to a tile of scores, for many queries at once.

A query that mixes twenty texts has nearly every frequent term, so its postings would be most of
the candidates' entries. Here those entries are read once for 32 queries, each in a SIMD lane:

    for each candidate:   scores[candidate, 32 queries] = Σ value · weights[term, 32 queries]

A few queries are quicker by postings. Both ways add in the order of the keys, so in a cleared tile
they agree to the last bit.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.kernels.compiled import compiled
from coldrec_spark.kernels.intrinsics import (
    LANES,
    LINE,
    WIDE_LANES,
    add_wide_rows,
    prefetch,
    put_transposed,
)
from coldrec_spark.kernels.operands import Candidates

POSTINGS_PER_ENTRY = 3
"""An entry in all lanes costs about as much as so many postings."""
ENTRIES_AHEAD = 1024
"""The candidates' entries are asked for from memory so long before their use."""


def add_frequent(
    tile: Array, first: int, queries: Any, postings: Any, candidates: Candidates, clears: bool
) -> None:
    """The tile's rows are those of the queries from `first` on. With `clears` it starts from 0."""
    columns, slots = candidates.frequent
    for start in range(0, len(tile), WIDE_LANES):
        rows = tile[start : start + WIDE_LANES]
        has_few = len(rows) <= POSTINGS_PER_ENTRY
        weights = _aligned(len(columns), len(rows) if has_few else WIDE_LANES)
        asked = queries, first + start, len(rows)
        used, every = _spread(*asked, slots, columns, postings[0], weights)
        if not has_few and used > POSTINGS_PER_ENTRY * every:
            _by_candidate(rows, weights, candidates.frequent_rows, clears)
        else:
            _by_term(rows, weights, columns, postings, clears)


def _aligned(rows: int, width: int) -> Array:
    """Zeros that start on a cache line, so that no load straddles two."""
    room = np.zeros(rows * width + LINE, np.float32)
    start = -room.ctypes.data // 4 % LINE
    return room[start : start + rows * width].reshape(rows, width)


@compiled()
def _spread(
    queries: Any,
    first: int,
    count: int,
    slots: Array,
    columns: Array,
    starts: Array,
    weights: Array,
) -> tuple[int, int]:
    """Fill `weights`. Returns the postings of these queries' frequent terms, and those of all."""
    (offsets, terms, values), used, every = queries, 0, 0
    for lane in range(count):
        for at in range(offsets[first + lane], offsets[first + lane + 1]):
            if slots[terms[at]] >= 0:
                weights[slots[terms[at]], lane] = values[at]
                used += int(starts[terms[at] + 1] - starts[terms[at]])
    for term in columns:
        every += int(starts[term + 1] - starts[term])
    return used, every


@compiled()
def _by_candidate(tile: Array, weights: Array, rows: Any, clears: bool) -> None:
    (offsets, terms, values), sums = rows, np.empty((LINE, WIDE_LANES), np.float32)
    for first in range(0, tile.shape[1], LINE):
        count = min(LINE, tile.shape[1] - first)
        sums[:] = 0
        for at in range(count):
            for lane in (2 * at, 2 * at + 1):  # the processor follows fewer rows by itself
                prefetch(tile, lane * tile.shape[1] + first + 2 * LINE)
            span = offsets[first + at], offsets[first + at + 1]
            for step in range(4):
                prefetch(values, span[0] + ENTRIES_AHEAD + step * LINE)
                prefetch(terms, span[0] + ENTRIES_AHEAD + step * LINE)
            add_wide_rows(sums, at, weights, terms, values, span)
        in_squares = len(tile) // LANES * LANES if clears and count == LINE else 0
        for lane in range(0, in_squares, LANES):
            for at in range(0, LINE, LANES):
                put_transposed(tile, sums, at, lane, first)
        for lane in range(in_squares, len(tile)):
            for at in range(count):
                candidate = np.uint64(first + at)
                tile[lane, candidate] = sums[at, lane] + (
                    np.float32(0) if clears else tile[lane, candidate]
                )


@compiled()
def _by_term(tile: Array, weights: Array, columns: Array, postings: Any, clears: bool) -> None:
    starts, candidates, values = postings
    for lane in range(len(tile)):
        row = tile[lane]
        if clears:
            row[:] = 0
        for slot, term in enumerate(columns):
            weight = weights[slot, lane]
            for at in range(starts[term], starts[term + 1] if weight else starts[term]):
                row[candidates[at]] += weight * values[at]
