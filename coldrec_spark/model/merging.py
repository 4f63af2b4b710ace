"""One list for each query, from the rows of several blocks, the pins and the offers to explore."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels import text
from coldrec_spark.kernels.arrays import Array, places, single
from coldrec_spark.kernels.operands import ANY
from coldrec_spark.model.method import Model
from coldrec_spark.model.request import EXPLORED, PINNED, Request, in_control
from coldrec_spark.model.shortlists import Rescored, in_order

NO_FIT = 1e-9
"""It is added to each score, so that a list which no item fits draws evenly."""


@dataclass(frozen=True, eq=False)
class Merging:
    model: Model
    ids: pa.ChunkedArray
    """Of the queries."""
    found: pa.Table
    """`query, rank, item_id, product, origin, order, prior, head, tail`, and with a cap `group`."""
    request: Request

    def chosen(self, is_of_several: bool) -> tuple[Array, Array]:
        """The rows of the lists, in order, and their scores. A short list closes up."""
        query, k = self._column("query"), self.request.k
        origin, rank, scores = (self._column(name).copy() for name in ("origin", "rank", "head"))
        order = self._in_the_join_s_order() if is_of_several else np.argsort(query, kind="stable")
        pinned, ordinary = order[origin[order] == PINNED], order[origin[order] < PINNED]
        if is_of_several:
            ordinary, final = self._best_of_all(ordinary)
            scores[ordinary] = final

        pinned = self._admitted(pinned[:0], pinned[np.lexsort((rank[pinned], query[pinned]))])
        is_free = np.ones((len(self.ids), k), bool)
        is_free[query[pinned], rank[pinned] - 1] = False
        room, slots = is_free.sum(axis=1), np.argsort(~is_free, axis=1, kind="stable") + 1
        ordinary = self._admitted(pinned, ordinary)
        ordinary = self._firsts(ordinary, room[query[ordinary]])
        rank[ordinary] = slots[query[ordinary], places(query[ordinary])]
        chosen = np.append(pinned, ordinary)

        if self.request.exposure:
            explored = self._drawn(chosen, order[origin[order] == EXPLORED])
            wanted = np.minimum(self.model.settings.explored.slots, room)
            explored = self._firsts(explored, wanted[query[explored]])
            from_the_end = room[query[explored]] - 1 - places(query[explored])
            rank[explored] = slots[query[explored], from_the_end]
            chosen = np.append(explored, chosen)  # each takes the place of an ordinary row
        cells = query[chosen].astype(np.int64) * (k + 1) + rank[chosen]
        chosen = chosen[np.unique(cells, return_index=True)[1]]
        return chosen, scores[chosen]

    def _in_the_join_s_order(self) -> Array:
        """In this order, the blocks' best rows give the best of their union."""
        is_fallback = self._column("order") <= 0
        keys = self.found.select(["query", "order", "item_id"])
        keys = keys.append_column("fallback", [np.where(is_fallback, self._column("prior"), 0)])
        down = [("order", "descending"), ("fallback", "descending")]
        order = pc.sort_indices(keys, [("query", "ascending"), *down, ("item_id", "ascending")])
        return np.asarray(order).astype(np.int64)

    def _best_of_all(self, rows: Array) -> tuple[Array, Array]:
        """The first k of the one shortlist that all blocks together would give, and their
        scores."""
        k, head = self.request.k, self._column("head")
        shortlist, rows = self.model.shortlist(k), self._admitted(rows[:0], rows)
        if shortlist is None:
            return (rows := self._firsts(rows, k)), head[rows]
        rows = self._firsts(rows, shortlist.depth)
        scores = Rescored(head[rows], self._column("tail")[rows])
        order, final = in_order(self._column("query")[rows], scores, shortlist, k)
        return rows[order], final

    def _drawn(self, chosen: Array, offers: Array) -> Array:
        """Offers in the order of a draw. A better fit and less exposure make one come sooner.

        The draw depends on the seed, the moment, the query and the item alone.
        """
        settings, query, exposure = (
            self.model.settings,
            self._column("query"),
            self.request.exposure,
        )
        assert exposure
        offers = self._admitted(chosen, offers[~in_control(self.ids, settings)[query[offers]]])
        offers = self._firsts(offers, settings.explored.slots * settings.explored.choices)
        seed, items = self.request.seed(settings), self.found["item_id"].take(offers)
        bits = text.hashes(self.ids, seed)[query[offers]] + text.hashes(items, seed + 1)
        wait = -np.log1p(-(text.scrambled(bits) / 2.0**64)) * np.sqrt(exposure.of(items) + 1)
        fit = self._column("head")[offers] + NO_FIT
        return np.asarray(offers[np.lexsort((wait / fit**2, query[offers]))])

    def _admitted(self, first: Array, then: Array) -> Array:
        """Those of `then` that neither repeat a product nor overfill a group, after `first`."""
        both = np.append(first, then)
        query, is_kept = self._column("query")[both].astype(np.int64), np.ones(len(both), bool)
        for codes, most in self._limits:
            cells = (query << 32) + np.where(is_kept, codes[both] + 1, 0)
            by_cell = np.argsort(cells, kind="stable")
            is_kept[by_cell] &= (places(cells[by_cell]) < most) | (codes[both[by_cell]] == ANY)
        return np.asarray(then[is_kept[len(first) :]])

    def _firsts(self, rows: Array, most: Array | int) -> Array:
        return np.asarray(rows[places(self._column("query")[rows]) < most])

    @cached_property
    def _limits(self) -> list[tuple[Array, int]]:
        """A code for each row, and how many rows with one code a list may hold."""
        limits = {"product": 1, "group": self.model.settings.rules.cap}
        return [
            (
                np.asarray(pc.dictionary_encode(single(self.found[name])).indices.fill_null(ANY)),
                most,
            )
            for name, most in limits.items()
            if most
        ]

    def _column(self, name: str) -> Array:
        return np.asarray(single(self.found[name]))
