"""Put a shortlist into its final order, once a method has scored it again.

A shortlist is taken in layers, each of which is ordered on its own. So a list of 3 is the start of
a list of 300, and the next page of a list never repeats the one before.

    the join's order   | 1 ................ 100 | 101 ...... 200 |
    the final order    | head | tail .......... | tail ......... |
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from coldrec_spark.kernels.vectors import Array, offsets_of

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
    if not len(query):
        return np.zeros(0, int), np.zeros(0)
    offsets = offsets_of(query, int(query[-1]) + 1)
    width = int(np.diff(offsets).max())
    places = offsets[:-1, None] + np.arange(width)
    is_row = places < offsets[1:, None]
    places = np.where(is_row, places, 0)
    head, tail = (np.where(is_row, own[places], -1) for own in scores)

    parts, lists, layer = [], np.arange(len(places))[:, None], shortlist.layer
    if not np.array_equal(head, tail):
        if shortlist.pool < layer:
            head[
                lists, np.argsort(-tail[:, :layer], axis=1, kind="stable")[:, shortlist.pool :]
            ] = -1
        first = np.argsort(-head[:, :layer], axis=1, kind="stable")[:, :HEAD_ROWS]
        parts.append((first, head[lists, first]))
        tail[lists, first] = -1
    for start in range(0, width, layer):
        later = start + np.argsort(-tail[:, start : start + layer], axis=1, kind="stable")
        later = later[:, : max(k - start, 0)]
        parts.append((later, tail[lists, later]))

    lowest = np.full(len(places), np.inf)
    for _, own in parts:
        if own.shape[1]:
            is_above = own[:, 0] > lowest
            own[is_above] *= np.where(
                own[is_above] > 0, (lowest / own[:, 0].clip(1e-300))[is_above, None], 1
            )
            np.minimum(own, lowest[:, None], out=own)
            lowest = np.minimum(lowest, np.where(own >= 0, own, np.inf).min(axis=1))
    order, found = (np.hstack(column) for column in zip(*parts, strict=True))
    is_kept = (found >= 0) & (np.cumsum(found >= 0, axis=1) <= k)
    return places[lists, order][is_kept], found[is_kept]
