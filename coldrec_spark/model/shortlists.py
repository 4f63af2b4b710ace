"""Put a shortlist into its final order, once a method has scored it again.

A shortlist is taken in layers, each of which is ordered on its own. So a list of 3 is the start of
a list of 300, and the next page of a list never repeats the one before.

    the join's order   | 1 ................ 100 | 101 ...... 200 |
    the final order    | head | tail .......... | tail ......... |
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from coldrec_spark.kernels.arrays import Array, fixed, offsets_of
from coldrec_spark.kernels.switch import compiled_if_used

HEAD_ROWS = 5


class Shortlist(NamedTuple):
    depth: int
    """How many rows the join finds for each query."""
    layer: int
    pool: int
    """The head is chosen among this many rows: the first layer's best by their tail scores."""


class Rescored(NamedTuple):
    head: Array
    """The scores that choose a list's first HEAD_ROWS."""
    tail: Array
    """Those that order the rest."""


def in_order(query: Array, scores: Rescored, shortlist: Shortlist, k: int) -> tuple[Array, Array]:
    """The places of each query's first k rows, in their final order, and their scores.

    The rows come by query, in the join's order, which decides ties. Where a later part of a list
    would start above the end of the part before it, its scores are scaled down to that.
    """
    offsets = offsets_of(query, int(query[-1]) + 1 if len(query) else 0)
    room = min(len(query), k * len(offsets))
    places, final = np.empty(room, np.int64), np.empty(room)
    head, tail = (fixed(own, np.float64) for own in scores)
    head_rows = HEAD_ROWS if (head != tail).any() else 0
    limits = (shortlist.layer, shortlist.pool, head_rows, k)
    count = _order(offsets, head, tail, tuple(map(int, limits)), places, final)
    return places[:count], final[:count]


@compiled_if_used
def _order(
    offsets: Array, head: Array, tail: Array, limits: tuple, places: Array, final: Array
) -> int:
    """Each part keeps its best rows by insertion. The first two parts are the pool and the head."""
    (layer, pool, head_rows, k), count = limits, 0
    best, merits = np.empty(layer + 2, np.int64), np.empty(layer + 2)
    is_open = np.empty(layer, np.bool_)
    merits[0] = np.nan  # so that no slot needs a test for the start
    for query in range(len(offsets) - 1):
        first, last, room, lowest = offsets[query], offsets[query + 1], k, np.inf
        is_open[:] = True
        for part in range(-2 if pool < layer else -1, -((first - last) // layer)):
            start, size = first + max(part, 0) * layer, 0
            scores = head if part == -1 else tail
            wanted = pool if part == -2 else min(head_rows if part == -1 else layer, room)
            for row in range(start, min(start + layer, last) if wanted else start):
                score, slot = scores[row], size
                if score >= 0 and is_open[row - start]:
                    while merits[slot] < score:
                        best[slot + 1], merits[slot + 1] = best[slot], merits[slot]
                        slot -= 1
                    best[slot + 1], merits[slot + 1] = row, score
                    size = min(size + 1, wanted)
            is_open[:] = part != -2
            for slot in range(1, size + 1 if part < 0 else 0):
                is_open[best[slot] - first] = part == -2
            if part > -2 and size:
                factor = lowest / max(merits[1], 1e-300) if merits[1] > lowest else 1.0
                for slot in range(1, size + 1):
                    places[count], final[count] = best[slot], min(merits[slot] * factor, lowest)
                    count += 1
                room, lowest = room - size, final[count - 1]
    return count
