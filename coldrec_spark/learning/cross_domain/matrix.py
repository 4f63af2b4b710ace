"""All domains as one users x items matrix, in row blocks. Nothing here needs Spark."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from coldrec_spark.kernels.arrays import Array, lookup
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.kernels.users import Layout, Users
from coldrec_spark.model.cross_domain.items import ItemColumns
from coldrec_spark.model.cross_domain.model import rated
from coldrec_spark.model.events.histories import MAX_COUNTED, Histories
from coldrec_spark.settings.cross_domain import CrossDomainSettings

BYTES_PER_ITEM = 200
# The solver's peak, in float64 matrices of items x components: three parts with two products
# each, their successors, and the results of a pass.
DRIVER_MATRICES = 22
MODEL_COPIES = 3


@dataclass(frozen=True, eq=False)
class Matrix:
    """Its columns, and what one pass counts. An item that too few people have is in no column."""

    items: ItemColumns
    layout: Layout
    may_lend: Array
    """Whether enough people like each item."""
    usual: float
    likes: Array
    """The sum of each column's likes."""
    users: Array
    """For each domain, its users."""
    overlaps: Array
    """For each source, those of its users who are in the target too."""
    all_users: int
    shared_users: int

    def likes_in(self, histories: Passes) -> Passes:
        return histories.map(_likes, self.items, self.may_lend, self.usual)

    def ratings_in(self, histories: Passes) -> Passes:
        return histories.map(_ratings, self.items, self.layout)


def counted(
    block: Histories, items: ItemColumns, layout: Layout, may_lend: Array, usual: float
) -> tuple[Array, Array, Array, int, int]:
    """The last five fields of a Matrix."""
    likes = _likes(block, items, may_lend, usual).matrix
    unrated = replace(layout, is_rated=layout.is_rated & False)
    is_in = layout.per_domain(_ratings(block, items, unrated).matrix) > 0
    overlap = is_in[:, :-1] & is_in[:, -1:]
    sums = np.bincount(likes.indices, likes.data, likes.shape[1])
    return (
        sums,
        is_in.sum(axis=0),
        overlap.sum(axis=0),
        int(is_in.any(axis=1).sum()),
        int(overlap.any(axis=1).sum()),
    )


def _likes(block: Histories, items: ItemColumns, may_lend: Array, usual: float) -> Users:
    columns = lookup(block.items, items.index.ids)
    columns = np.where(may_lend[columns], columns, -1)
    return Users(
        block.draw,
        block.matrix(
            np.minimum(block.strength, MAX_COUNTED * usual),
            block.strength > 0,
            columns,
            len(may_lend),
        ),
    )


def _ratings(block: Histories, items: ItemColumns, layout: Layout) -> Users:
    has_say = (block.strength != 0) | ~np.isnan(block.rating)
    return Users(
        block.draw,
        rated(
            block.matrix(
                block.rating, has_say, lookup(block.items, items.index.ids), len(items.index)
            ),
            layout,
        ),
    )


def driver_bytes(items: int, settings: CrossDomainSettings) -> int:
    components = settings.lcca.components
    width, columns = components + max(4, components // 8), components
    if settings.method == "hybrid":
        width = max(width, settings.hybrid.svd_rank)
        columns += settings.hybrid.svd_rank + 2 * settings.hybrid.cooccurring
    solving = min(items, settings.lcca.solved_items) * width * 8 * DRIVER_MATRICES
    return max(solving, items * columns * 4 * MODEL_COPIES) + items * BYTES_PER_ITEM
