"""Solve on the most-used items alone, and fold the others in.

A solver keeps about 20 matrices of items x components on the driver. So it is given a bounded
number of items. Their vectors make the users' vectors, and from those the executors give every
other item the vector that the solver's own equation asks of it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from coldrec_spark.kernels.arrays import Array

ITEMS_AT_A_TIME = 200_000


def most_used(uses: Sequence[Array], most: int) -> list[Array]:
    """Each side's chosen items, ascending. A side leaves its spare places to the others."""
    sizes, counts = [np.count_nonzero(side) for side in uses], [0] * len(uses)
    for done, side in enumerate(np.argsort(sizes)):
        counts[side] = min(sizes[side], (most - sum(counts)) // (len(uses) - done))
    return [np.sort(np.argsort(-u, kind="stable")[:n]) for u, n in zip(uses, counts, strict=True)]


def others(uses: Array, chosen: Array) -> Iterator[Array]:
    """The items to fold in, in as many parts as keep a pass's result bounded."""
    rest = np.setdiff1d(np.flatnonzero(uses), chosen, assume_unique=True)
    return (rest[at : at + ITEMS_AT_A_TIME] for at in range(0, len(rest), ITEMS_AT_A_TIME))


def spread(rows: Array, chosen: Array, items: int) -> Array:
    """The chosen items' rows, among zeros for the others."""
    whole = np.zeros((items, rows.shape[1]), np.float32)
    whole[chosen] = rows
    return whole
