"""A model: one plain object that executors, the Scorer and `evaluate` all call.

    candidates(items)   a block of candidates' vectors
    queries(rows)       the queries' vectors
    search              each query's best rows in one block, with their reasons
    finish              the lists: the blocks' rows merged, with pins and exploration

A method is a subclass that makes the vectors. Every rule about lists is here, once.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark import columns
from coldrec_spark.kernels import text
from coldrec_spark.kernels.operands import ANY, Hits, Queries
from coldrec_spark.kernels.phrases import Phrase, said_if, worded
from coldrec_spark.kernels.topk import pair_scores, top_k
from coldrec_spark.kernels.vectors import Array, Index, Vectors, entry_rows, places, single
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.model.pace import Clock
from coldrec_spark.model.rules.availability import flags
from coldrec_spark.model.rules.pins import Pins
from coldrec_spark.settings.jobs import JobSettings

ORIGINS = (
    columns.FROM_MODEL,
    columns.POPULAR,
    columns.NEWEST,
    columns.CONTROL,
    columns.PINNED,
    columns.EXPLORATION,
)
MODEL, POPULAR, NEWEST, CONTROL, PINNED, EXPLORED = range(len(ORIGINS))
_ORIGIN_NAMES = pa.array(ORIGINS)
_ORIGIN_REASONS = {
    POPULAR: columns.FALLBACK_REASONS[columns.POPULAR],
    NEWEST: columns.FALLBACK_REASONS[columns.NEWEST],
    CONTROL: "the control group's simple rule",
    PINNED: "pinned",
    EXPLORED: "new, and shown little so far",
}
NO_FIT = 1e-9  # so that a list which no item fits draws evenly
LISTS = "id string, rank int, item_id string, score double, origin string, reasons array<string>"


class Exposure(NamedTuple):
    """In how many lists each item would be without exploration."""

    items: Index
    lists: Array
    usual: float


@dataclass(frozen=True)
class Request:
    k: int
    moment: float
    pins: Pins | None = None
    exposure: Exposure | None = None
    where: Mapping[str, object] = field(default_factory=dict)
    only: pa.Array | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    OTHERWISE: ClassVar[str] = "similar content"
    """The reason of a row that has no other."""

    settings: JobSettings
    scales: Mapping[str, RatingScale] = field(default_factory=dict)
    """Of each log that has ratings."""
    clock: Clock = field(default_factory=Clock)

    @property
    def summary(self) -> dict[str, Any]:
        """What was learned, as JSON."""
        return {"ratings": {name: vars(scale) for name, scale in self.scales.items()}}

    def candidates(self, items: pa.Table) -> CandidateBlock:
        """From the items' facts and terms."""
        raise NotImplementedError

    def queries(self, rows: pa.Table) -> Vectors:
        raise NotImplementedError

    def reasons(
        self, rows: pa.Table, vectors: Vectors, block: CandidateBlock, hits: Hits
    ) -> tuple[Array, list[Phrase]]:
        """Whether each hit is there mainly for its popularity, and what else speaks for it."""
        raise NotImplementedError

    def knows(self, ids: pa.Array) -> Array:
        """Which of a history's ids say something."""
        return np.ones(len(ids), bool)

    def with_added(self, items: pa.Table) -> Model:
        """A model that can read a history in which these items are."""
        return self

    def are_cold(self, vectors: Vectors) -> Array:
        """Which queries have scores that only order the fallback."""
        return np.zeros(len(vectors), bool)

    def depth(self, k: int) -> int:
        return k

    def rerank_factors(self, rows: pa.Table, block: CandidateBlock, hits: Hits) -> Array | None:
        """With these, a list is the first k of `depth(k)` rows, by their scores times these."""
        return None

    def recommend(
        self,
        rows: pa.Table,
        blocks: Sequence[CandidateBlock],
        request: Request,
        vectors: Vectors | None = None,
    ) -> pa.Table:
        """LISTS, for a batch of queries."""
        vectors = vectors or self.queries(rows)
        return self.finish(
            rows, [self.search(rows, vectors, block, request) for block in blocks], request
        )

    def in_control(self, rows: pa.Table) -> Array:
        """The same ids in every run.

        A query without one, as a Scorer's user is, is never among them.
        """
        if not self.settings.control:
            return np.zeros(rows.num_rows, bool)
        draws = text.unit_hashes(rows["id"], self.settings.seed + 7919)
        return np.asarray(
            (draws < self.settings.control) & np.asarray(pc.not_equal(rows["id"], ""))
        )

    def search(
        self, rows: pa.Table, vectors: Vectors, block: CandidateBlock, request: Request
    ) -> pa.Table:
        """What `finish` needs of one block: the best rows, the pinned ones, and offers to
        explore."""
        settings, is_control = self.settings, self.in_control(rows)
        vectors = vectors.in_columns(block.vectors.keys)
        vectors = vectors.scaled(~is_control) if is_control.any() else vectors
        asked = block.queries(rows, vectors)
        (shown, scale) = block.available(settings, request.moment)
        if request.where or request.only is not None:
            is_wanted = block.meeting(settings, request.where, request.only)
            shown = shown & is_wanted
            scale = is_wanted * (np.float32(1) if scale is None else scale)
        depth, cap = self.depth(request.k), settings.rules.cap
        parts = [(MODEL, top_k(asked, block.candidates, depth, cap, scale))]
        if request.pins:
            parts.append((PINNED, _pinned(request.pins, rows, asked, block, shown, request)))
        if exposure := request.exposure:
            lists = np.append(exposure.lists, 0)[exposure.items.find(block.index.ids)]
            pool = (flags(block.facts["is_new"]) & (lists <= exposure.usual)) * (
                np.float32(1) if scale is None else scale
            )
            offers = settings.explored.slots * settings.explored.choices + request.k
            drawn = text.unit_hashes(block.index.ids, (settings.seed + int(request.moment)) % 2**31)
            parts.append(
                (EXPLORED, top_k(asked, block.candidates.changed(prior=drawn), offers, cap, pool))
            )
        hits = (
            parts[0][1]
            if len(parts) == 1
            else Hits(*map(np.concatenate, zip(*(one for _, one in parts), strict=True)))
        )
        origin = np.repeat([part for part, _ in parts], [len(one.rank) for _, one in parts])
        return self.described(rows, vectors, block, hits, origin, scale)

    def described(
        self,
        rows: pa.Table,
        vectors: Vectors,
        block: CandidateBlock,
        hits: Hits,
        origin: Array,
        scale: Array | None,
    ) -> pa.Table:
        """Hits as rows, with their origins and reasons."""
        is_scored = (hits.score > 0) & ~self.are_cold(vectors)[hits.query]
        origin = np.where(
            (origin == MODEL) & ~is_scored,
            np.where(block.prior[hits.candidate] > 0, POPULAR, NEWEST),
            origin,
        )
        origin[self.in_control(rows)[hits.query] & (origin < PINNED)] = CONTROL
        factors = self.rerank_factors(rows, block, hits)
        found = {
            "query": hits.query,
            "rank": hits.rank,
            "item_id": block.index.ids.take(hits.candidate),
            "score": hits.score * is_scored * (1 if factors is None else factors),
            "origin": origin,
            "reasons": self._worded(rows, vectors, block, hits, origin, is_scored, scale),
            "order": hits.score,
            "prior": block.prior[hits.candidate],
        }
        return pa.table(
            found
            | (
                {"group": block.facts["group"].take(hits.candidate)}
                if self.settings.rules.cap
                else {}
            )
        )

    def _worded(
        self,
        rows: pa.Table,
        vectors: Vectors,
        block: CandidateBlock,
        hits: Hits,
        origin: Array,
        is_scored: Array,
        scale: Array | None,
    ) -> pa.Array:
        if not self.settings.explains:
            return pa.nulls(len(origin), pa.list_(pa.string()))
        is_popular, fits = self.reasons(rows, vectors, block, hits)
        phrases = [
            said_if(origin == code, _ORIGIN_REASONS[code]) for code in np.unique(origin) if code
        ]
        if scale is not None and self.settings.rules.boosts:
            factor = np.where((hits.score > 0) & (origin != PINNED), scale[hits.candidate], 1)
            phrases += [said_if(factor > 1, "boosted"), said_if(factor < 1, "lowered by a boost")]
        phrases.append(said_if(is_popular & (origin == MODEL), columns.MAINLY_POPULAR))
        return worded([*phrases, *(one.only(is_scored) for one in fits)], self.OTHERWISE)

    def finish(self, rows: pa.Table, found: Sequence[pa.Table], request: Request) -> pa.Table:
        """LISTS, from what `search` found in each block."""
        top = found[0] if len(found) == 1 else pa.concat_tables(found).combine_chunks()
        if len(found) > 1 or request.pins or request.exposure or self.depth(request.k) > request.k:
            top = self._merged(rows, top, len(found) > 1, request)
        made = {name: top[name] for name in ("rank", "item_id", "score")}
        origin = _ORIGIN_NAMES.take(top["origin"])
        return pa.table(
            {
                "id": rows["id"].take(top["query"]),
                **made,
                "origin": origin,
                "reasons": top["reasons"],
            }
        )

    def _merged(
        self, rows: pa.Table, top: pa.Table, is_of_several: bool, request: Request
    ) -> pa.Table:
        k, cap, query = request.k, self.settings.rules.cap, np.asarray(top["query"])
        origin, score, rank = (np.asarray(top[name]).copy() for name in ("origin", "score", "rank"))
        item = np.asarray(pc.dictionary_encode(single(top["item_id"])).indices)
        group = (
            np.asarray(pc.dictionary_encode(single(top["group"])).indices.fill_null(ANY))
            if cap
            else item
        )
        order = np.argsort(query, kind="stable")
        if (
            is_of_several
        ):  # in the kernel's own order, in which the blocks' lists give their union's
            top = top.append_column(
                "fallback", pa.array(np.asarray(top["prior"]) * (np.asarray(top["order"]) <= 0))
            )
            keys = [
                ("query", "ascending"),
                ("order", "descending"),
                ("fallback", "descending"),
                ("item_id", "ascending"),
            ]
            order = np.asarray(pc.sort_indices(top, keys)).astype(np.int64)

        def admitted(first: Array, then: Array) -> Array:
            """Those of `then` that neither repeat an item nor overfill a group, after `first`."""
            both, is_kept = np.append(first, then), np.ones(len(first) + len(then), bool)
            for codes, most in ((item, 1), (group, cap)) if cap else ((item, 1),):
                cells = (query[both].astype(np.int64) << 32) + np.where(is_kept, codes[both] + 1, 0)
                by_cell = np.argsort(cells, kind="stable")
                is_kept[by_cell] &= (places(cells[by_cell]) < most) | (codes[both[by_cell]] == ANY)
            return np.asarray(then[is_kept[len(first) :]])

        def firsts(chosen: Array, most: Array | int) -> Array:
            return np.asarray(chosen[places(query[chosen]) < most])

        pinned, ordinary = order[origin[order] == PINNED], order[origin[order] < PINNED]
        pinned = admitted(pinned[:0], pinned[np.lexsort((rank[pinned], query[pinned]))])
        ordinary = firsts(admitted(pinned, ordinary), self.depth(k))
        if self.depth(k) > k:
            ids = np.asarray(pc.rank(top["item_id"].take(ordinary), tiebreaker="dense")) * (
                score[ordinary] > 0
            )
            ordinary = ordinary[np.lexsort((ids, -score[ordinary], query[ordinary]))]
        free = np.ones((rows.num_rows, k), bool)
        free[query[pinned], rank[pinned] - 1] = False
        room, slots = free.sum(axis=1), np.argsort(~free, axis=1, kind="stable") + 1
        ordinary = firsts(ordinary, room[query[ordinary]])
        rank[ordinary] = slots[query[ordinary], places(query[ordinary])]
        chosen = np.append(pinned, ordinary)
        if request.exposure:
            explored = order[(origin[order] == EXPLORED) & ~self.in_control(rows)[query[order]]]
            wanted = self.settings.explored
            explored = firsts(admitted(chosen, explored), wanted.slots * wanted.choices)
            wait = _waits(
                rows["id"].take(query[explored]),
                top["item_id"].take(explored),
                self.settings.seed,
                request,
            )
            explored = explored[
                np.lexsort((wait / (score[explored] + NO_FIT) ** 2, query[explored]))
            ]
            explored = firsts(explored, np.minimum(wanted.slots, room)[query[explored]])
            rank[explored] = slots[
                query[explored], room[query[explored]] - 1 - places(query[explored])
            ]
            chosen = np.append(explored, chosen)
        # An explored row takes the place of an ordinary one, and a short list closes up.
        chosen = chosen[
            np.unique(query[chosen].astype(np.int64) * (k + 1) + rank[chosen], return_index=True)[1]
        ]
        return (
            top.take(chosen)
            .drop_columns("rank")
            .append_column("rank", pa.array(places(query[chosen]) + 1, pa.int32()))
        )


def _pinned(
    pins: Pins,
    rows: pa.Table,
    asked: Queries,
    block: CandidateBlock,
    shown: Array,
    request: Request,
) -> Hits:
    """Every other rule outranks a pin. A hit's rank is the pin's."""
    query, pin = pins.of(rows["id"], request.moment)
    candidate = block.index.find(pins.rows["item_id"])[pin]
    rank = np.asarray(pins.rows["rank"], np.int32)[pin]
    holds = np.append(shown, False)[candidate] & (rank <= request.k)
    struck = (
        entry_rows(asked.excluded.indptr).astype(np.int64) * len(block) + asked.excluded.indices
    )[asked.excluded.data >= 1]
    holds &= ~np.isin(query * len(block) + candidate, struck)
    if len(asked.match) and len(block):
        holds &= (asked.match[query] == ANY) | (
            asked.match[query] == block.candidates.match[candidate]
        )
    query, candidate = query[holds], candidate[holds]
    return Hits(
        query,
        rank[holds],
        candidate,
        np.maximum(pair_scores(asked.vectors, block.vectors, query, candidate), 0),
    )


def _waits(queries: pa.ChunkedArray, items: pa.ChunkedArray, seed: int, request: Request) -> Array:
    """Exponential draws that depend on the seed, the moment, the query and the item alone.

    The fewer lists show an item, the sooner its turn comes.
    """
    assert request.exposure
    seed = (seed + int(request.moment)) % 2**31
    draw = text.scrambled(text.hashes(queries, seed) + text.hashes(items, seed + 1)) / 2.0**64
    lists = np.append(request.exposure.lists, 0)[request.exposure.items.find(items)]
    return np.asarray(-np.log1p(-draw) * np.sqrt(lists + 1))
