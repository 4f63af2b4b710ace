"""A batch of queries in one block of candidates: its best rows under the rules, and their
reasons."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from coldrec_spark import columns
from coldrec_spark.kernels.arrays import Array, entry_rows, found_or, places, positions
from coldrec_spark.kernels.operands import ANY, Candidates, Hits, Queries, are_near
from coldrec_spark.kernels.phrases import said_if, worded
from coldrec_spark.kernels.text import unit_hashes
from coldrec_spark.kernels.topk import pair_scores, top_k
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.method import Model
from coldrec_spark.model.request import (
    CONTROL,
    EXPLORED,
    MODEL,
    NEWEST,
    PINNED,
    POPULAR,
    Request,
    in_control,
)
from coldrec_spark.model.shortlists import Rescored, in_order
from coldrec_spark.model.tilt import Tilt

ORIGIN_REASONS = {
    POPULAR: columns.FALLBACK_REASONS[columns.POPULAR],
    NEWEST: columns.FALLBACK_REASONS[columns.NEWEST],
    CONTROL: "the control group's simple rule",
    PINNED: "pinned",
    EXPLORED: "new, and shown little so far",
}


class Found(NamedTuple):
    """Rows of one block, by query."""

    hits: Hits
    """With the join's own scores."""
    scores: Rescored
    origin: Array

    def take(self, rows: Array) -> Found:
        scores = Rescored(*(column[rows] for column in self.scores))
        return Found(self.hits.take(rows), scores, self.origin[rows])

    @staticmethod
    def joined(parts: Sequence[Found]) -> Found:
        hits, scores, origins = zip(*parts, strict=True)
        return Found(
            Hits(*map(np.concatenate, zip(*hits, strict=True))),
            Rescored(*map(np.concatenate, zip(*scores, strict=True))),
            np.concatenate(origins),
        )


@dataclass(frozen=True, eq=False)
class Search:
    model: Model
    rows: pa.Table
    vectors: Vectors
    block: CandidateBlock
    request: Request
    tilt: Tilt | None = None

    @cached_property
    def is_control(self) -> Array:
        return in_control(self.rows["id"], self.model.settings)

    @cached_property
    def asked(self) -> Queries:
        """The queries for the kernel. Those of the control group are empty, and get the prior."""
        vectors = self.vectors.in_columns(self.block.vectors.keys)
        if self.is_control.any():
            vectors = vectors.scaled(~self.is_control)
        return self.block.queries(self.rows, vectors)

    @cached_property
    def candidates(self) -> Candidates:
        if self.tilt and (self.tilt.factors is None or self.is_control.any()):
            return self.tilt.simple_rule
        return self.block.ruled(self.model.settings)

    @property
    def simple_rule(self) -> Candidates:
        """The candidates with the prior that orders whatever has no score."""
        return self.tilt.simple_rule if self.tilt else self.candidates

    @property
    def is_used(self) -> Array:
        return self.tilt.is_used if self.tilt else self.block.is_used

    @cached_property
    def scale(self) -> Array | None:
        """The kernel's `scale`: that of the rules, times that of any tilt."""
        scale, factors = self.available[1], self.tilt and self.tilt.factors
        if not factors:
            return scale
        own = factors.cold_join if self._are_cold.all() else factors.join
        return own if scale is None else own * scale

    @cached_property
    def available(self) -> tuple[Array, Array | None]:
        """Which candidates may be shown, and the kernel's `scale` for those in scope."""
        settings, request = self.model.settings, self.request
        shown, scale = self.block.available(settings, request.moment)
        if not request.where and request.only is None and request.without is None:
            return shown, scale
        is_wanted = self.block.meeting(settings, request.where, request.only, request.types)
        if request.without is not None:
            found = self.block.index.find(request.without)
            is_wanted[found[found >= 0]] = False
        return shown & is_wanted, only(is_wanted, scale)

    def best(self) -> Found:
        """Each query's shortlist, in the join's order."""
        k, cap = self.request.k, self.model.settings.rules.cap
        shortlist = self.model.shortlist(k)
        depth = shortlist.depth if shortlist else k
        return self.scored(top_k(self.asked, self.candidates, depth, cap, self.scale), MODEL)

    def ordered(self, found: Found, k: int) -> Found:
        """The first k rows of these shortlists in their final order, where no other block has
        any."""
        if (shortlist := self.model.shortlist(k)) is None:
            return found
        order, scores = in_order(found.hits.query, found.scores, shortlist, k)
        hits, _, origin = found.take(order)
        hits = hits._replace(rank=places(hits.query).astype(np.int32) + 1)
        return Found(hits, Rescored(scores, scores), origin)

    def extras(self) -> list[Found]:
        """The pinned rows, and the offers to explore."""
        found = []
        if self.request.pins:
            found.append(self.scored(self._pinned(), PINNED))
        if self.request.exposure:
            found.append(self.scored(self._to_explore(), EXPLORED))
        return found

    def scored(self, hits: Hits, origin: int) -> Found:
        """Give the hits their final scores. A row that the model has no score for is a fallback."""
        scores = Rescored(hits.score, hits.score)
        if self.model.shortlist(self.request.k):
            factors = self._factors(hits, is_boosted=origin != PINNED)
            scores = self.model.rescored(self.rows, self.vectors, self.block, hits, factors)
            scores = self._tilted(hits, scores, factors)
        if origin != MODEL:
            return Found(hits, scores, np.full(len(hits.query), origin))
        fallback = np.where(self.is_used[hits.candidate], POPULAR, NEWEST)
        origins = np.where(self.is_scored(hits.query, scores.head), MODEL, fallback)
        return Found(hits, scores, np.where(self.is_control[hits.query], CONTROL, origins))

    def is_scored(self, query: Array, scores: Array) -> Array:
        return np.asarray((scores > 0) & ~self._are_cold[query])

    def reasons(self, found: Found) -> pa.Array:
        """A list of phrases for each row. No pair may stand twice among the rows."""
        model, (hits, scores, origin) = self.model, found
        if not model.settings.explains:
            return pa.nulls(len(origin), pa.list_(pa.string()))
        is_popular, fits = model.reasons(self.rows, self.vectors, self.block, hits)
        phrases = [
            said_if(origin == code, ORIGIN_REASONS[code])
            for code in np.bincount(origin).nonzero()[0].tolist()
            if code
        ]
        if model.settings.rules.boosts and (scale := self.available[1]) is not None:
            factor = np.where((scores.head > 0) & (origin != PINNED), scale[hits.candidate], 1)
            phrases += [said_if(factor > 1, "boosted"), said_if(factor < 1, "lowered by a boost")]
        phrases.append(said_if(is_popular & (origin == MODEL), columns.MAINLY_POPULAR))
        if not (is_scored := self.is_scored(hits.query, scores.head)).all():
            fits = [fit.only(is_scored) for fit in fits]
        return worded([*phrases, *fits], model.OTHERWISE)

    @cached_property
    def _are_cold(self) -> Array:
        return self.model.are_cold(self.vectors)

    def _factors(self, hits: Hits, is_boosted: bool) -> Array:
        """What boosts and ignored showings make of each hit's score."""
        factors, scale = np.where(self.is_control, 0.0, 1.0)[hits.query], self.available[1]
        if is_boosted and scale is not None:
            factors *= scale[hits.candidate]
        if self.request.lean:
            factors *= self.request.lean(self.block, hits.candidate)
        if (self.asked.excluded.data < 1).any():
            factors *= 1 - self._losses(hits.query, hits.candidate)
        return factors

    def _tilted(self, hits: Hits, scores: Rescored, of_rules: Array) -> Rescored:
        """A cold query keeps the join's scores, which are tilted already."""
        if not (factors := self.tilt and self.tilt.factors):
            return scores
        head, tail = (
            scores.head * factors.head[hits.candidate],
            scores.tail * factors.tail[hits.candidate],
        )
        if factors.shared:
            head += of_rules * factors.shared[0][hits.candidate]
            tail += of_rules * factors.shared[1][hits.candidate]
        is_cold = self._are_cold[hits.query]
        return Rescored(np.where(is_cold, scores.head, head), np.where(is_cold, scores.tail, tail))

    def _losses(self, query: Array, candidate: Array) -> Array:
        """The share of its score that each pair loses. 1 strikes it out."""
        excluded, size = self.asked.excluded, len(self.block)
        cells = entry_rows(excluded.indptr).astype(np.int64) * size + excluded.indices
        order = np.argsort(cells)
        found = positions(query.astype(np.int64) * size + candidate, cells[order])
        return found_or(excluded.data[order], found)

    def _pinned(self) -> Hits:
        """Every other rule outranks a pin. A hit's rank is the pin's."""
        pins, asked, block = self.request.pins, self.asked, self.block
        assert pins
        query, pin = pins.of(self.rows["id"], self.request.moment)
        candidate = block.index.find(pins.rows["item_id"].take(pin))
        rank = np.asarray(pins.rows["rank"], np.int32)[pin]
        holds = found_or(self.available[0], candidate) & (rank <= self.request.k)
        holds &= self._losses(query, candidate) < 1
        if len(asked.match) and len(block):
            wanted = asked.match[query]
            holds &= (wanted == ANY) | (wanted == block.candidates.match[candidate])
        if len(asked.spots) and len(block):
            holds &= are_near(asked.spots[query], self.candidates.spots[candidate])
        held = np.flatnonzero(holds)
        held = held[np.unique(query[held] * len(block) + candidate[held], return_index=True)[1]]
        query, candidate = query[held], candidate[held]
        scores = pair_scores(asked.vectors, block.vectors, query, candidate)
        return Hits(query, rank[held], candidate, np.maximum(scores, 0))

    def _to_explore(self) -> Hits:
        """The under-exposed new items that fit best. Those that fit no query are drawn evenly."""
        settings, request, block = self.model.settings, self.request, self.block
        assert request.exposure
        is_rare = request.exposure.of(block.index.ids) <= request.exposure.usual
        pool = only(block.is_new & is_rare, self.available[1])
        offers = settings.explored.slots * settings.explored.choices + request.k
        drawn = self.candidates.changed(prior=unit_hashes(block.index.ids, request.seed(settings)))
        return top_k(self.asked, drawn, offers, settings.rules.cap, pool)


def only(is_wanted: Array, scale: Array | None) -> Array:
    """The `scale` that strikes out all other candidates."""
    return np.where(is_wanted, np.float32(1) if scale is None else scale, np.float32(0))
