"""`hybrid` in two stages: the exact top-k join finds a shortlist, and the ranker orders it.

The learner, a run, `evaluate` and the Scorer all call this one model. A job's subclass says what
its queries consist of, and how its reasons read.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import Array, numbers
from coldrec_spark.kernels.operands import Hits
from coldrec_spark.kernels.phrases import Phrase, said_if
from coldrec_spark.kernels.scoring import Scaling
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.content.vectors import Content, Words
from coldrec_spark.model.hybrid.describing import Describing
from coldrec_spark.model.hybrid.known import KnownItems
from coldrec_spark.model.hybrid.pairing import Evidence, Pairing, Profiles, Scoring, with_each
from coldrec_spark.model.hybrid.profiles import History
from coldrec_spark.model.hybrid.ranker import Ranker
from coldrec_spark.model.hybrid.shortlist import SHORTLIST, Gains
from coldrec_spark.model.hybrid.signals import PACES, SignalTable, Views
from coldrec_spark.model.hybrid.spread import Leaning, Spread
from coldrec_spark.model.method import Model
from coldrec_spark.model.rules.availability import flags
from coldrec_spark.model.shortlists import Rescored, Shortlist
from coldrec_spark.model.traits import Traits
from coldrec_spark.settings.jobs import ContentSettings
from coldrec_spark.storable import storable

LOOKALIKES = 50
USUAL_ITEMS = 20_000
"""The usual query consists of at most this many known items."""


@storable
@dataclass(frozen=True)
class Norms:
    """What is usual among this day's candidates. Every run measures it anew."""

    sizes: Mapping[str, float] = field(default_factory=dict)
    """By pair signal, its mean."""
    level: float = 0.0
    """The item's own part of the score, for the average candidate."""
    use: float = 0.0
    """What its users add to that."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Hybrid(Model):
    VIEWS: ClassVar[Views]
    BUILT_IN: ClassVar[Mapping[str, Sequence[float]]]
    BUILT_IN_SPREAD: ClassVar = Spread()
    CITED: ClassVar[tuple[str, ...]]
    """The views whose sources a reason may name."""
    POOL: ClassVar = SHORTLIST
    """A list's first rows are chosen among so many."""
    OTHERWISE: ClassVar = "no closer match is left"

    settings: ContentSettings
    content: Content
    words: Words
    known: KnownItems
    entries: int
    """A candidate inherits links to this many known items."""
    ranker: Ranker
    norms: Norms = Norms()
    spread: Spread = field(default_factory=Spread)

    def history(self, rows: pa.Table) -> tuple[History, Array]:
        """What the queries consist of, and which of them say nothing about a taste."""
        raise NotImplementedError

    def usual_weights(self) -> Array:
        """Known items x views: the average query."""
        raise NotImplementedError

    def phrases(
        self, rows: pa.Table, queries: Profiles, block: CandidateBlock, hits: Hits, why: Evidence
    ) -> list[Phrase]:
        raise NotImplementedError

    def fixed_scores(self, published: Array) -> Array | float:
        """What is added to the candidates' scores by a setting, and not learned."""
        return 0.0

    @property
    def summary(self) -> dict[str, Any]:
        return {
            **super().summary,
            "blend": {"fields": dict(self.content.weights), **self.ranker.weights},
            "learned_from": self.ranker.learned_from,
            "learned_events": self.ranker.events,
            "worth": dict(self.ranker.worth),
            "discount": self.spread.discount,
            "clock": {} if self.known.activity.now is None else self.clock.summary,
        }

    @property
    def inherited_entries(self) -> int:
        return self.entries

    @cached_property
    def table(self) -> SignalTable:
        return SignalTable(self.VIEWS, self.content)

    @cached_property
    def leaning(self) -> Leaning:
        return self.spread.leaning(self.settings.popularity)

    def knows(self, ids: pa.Array) -> Array:
        return self.known.index.find(ids) >= 0

    def are_cold(self, vectors: Vectors) -> Array:
        return np.asarray(vectors.dense[:, -1] > 0)

    def candidates(self, items: pa.Table) -> CandidateBlock:
        return self.block(items, self.traits(items, self.content.vectors(items)))

    @property
    def describing(self) -> Describing:
        lookalikes = self.settings.hybrid.similar_items or LOOKALIKES
        return Describing(
            self.known, self.clock.horizon, lookalikes, self.inherited_entries, self.ranker.share
        )

    @property
    def steepness(self) -> float:
        """In the first stage, an item's own part of a score is divided by this."""
        return self._gains.steepness

    def traits(self, items: pa.Table, content: Vectors) -> Traits:
        """`items` are facts."""
        position = self.known.index.find(items["item_id"])
        return self.describing.traits(
            content, position, numbers(items["published"]), flags(items["is_new"])
        )

    def own_scores(self, items: pa.Table, traits: Traits) -> Array:
        """The part of each candidate's score that is the same for every query."""
        learned = np.einsum("ij,j->i", traits.signals, self._item_weights)
        return np.asarray(
            learned + self.fixed_scores(numbers(items["published"])) - self.norms.level
        )

    def block(self, items: pa.Table, traits: Traits) -> CandidateBlock:
        position, published = self.known.index.find(items["item_id"]), numbers(items["published"])
        own = self.own_scores(items, traits)
        usual = own + self.pairing(self.usual_query, traits).scores(*with_each(len(own)))
        prior = self.known.activity.prior(position, published)
        # The fallback offers the items in use by their usual score, and after them the newest.
        age = np.nan_to_num(self.settings.moment - published, nan=1e9).clip(0)
        order = np.where(prior > 0, 0.01 + np.exp(usual.clip(-30, 30)), 0.01 / (1 + age / 1e6))
        penalty = self.spread.penalty(position)
        factors = self.leaning.for_shortlist(own - penalty, usual)
        vectors = self._gains.candidates(traits, factors, order)
        standing = np.column_stack([own, usual, penalty]).astype(np.float32)
        traits = replace(traits, standing=standing, frequent_keys=self.known.frequent_keys)
        return CandidateBlock.of(items, vectors, prior, traits)

    def queries(self, rows: pa.Table) -> Profiles:
        history, is_cold = self.history(rows)
        vectors = self._gains.queries(history, is_cold)
        return Profiles(vectors.keys, vectors.sparse, vectors.dense, history)

    def shortlist(self, k: int) -> Shortlist:
        return Shortlist(depth=-(-k // SHORTLIST) * SHORTLIST, layer=SHORTLIST, pool=self.POOL)

    def rescored(
        self, rows: pa.Table, vectors: Vectors, block: CandidateBlock, hits: Hits, factors: Array
    ) -> Rescored:
        assert isinstance(vectors, Profiles) and block.traits
        pair = self._paired(vectors, block.traits).scores(hits.query, hits.candidate)
        own, usual, penalty = block.traits.standing.take(hits.candidate, axis=0).T
        head, tail = (
            np.exp(score.astype(float)) * factors
            for score in self.leaning.scores(own + pair, usual, penalty)
        )
        # A cold query has at most dislikes, which lower what resembles them in the fallback.
        if (are_cold := self.are_cold(vectors)).any():
            cold = np.flatnonzero(are_cold[hits.query])
            head[cold] = tail[cold] = hits.score[cold] * np.exp(np.minimum(pair[cold], 0))
        return Rescored(head, tail)

    def pairing(self, history: History, traits: Traits) -> Pairing:
        return Pairing(self._scoring, history, traits)

    @cached_property
    def usual_query(self) -> History:
        weights = self.usual_weights()
        position = np.flatnonzero(weights.any(axis=1))
        position = position[np.argsort(-self.known.activity.users[position], kind="stable")]
        position = position[:: len(position) // USUAL_ITEMS + 1]
        weights = weights[position] / np.maximum(weights[position].sum(axis=0), 1e-12)
        return History.of_known(self.known, np.array([0, len(position)]), position, weights)

    def reasons(
        self, rows: pa.Table, vectors: Vectors, block: CandidateBlock, hits: Hits
    ) -> tuple[Array, list[Phrase]]:
        """A row may be mainly popular if its item's usual score outweighs the pair's signals.

        It is popular if its users add more to its score than the average candidate's do.
        """
        assert isinstance(vectors, Profiles) and block.traits
        why = self._paired(vectors, block.traits).evidence(hits.query, hits.candidate, self._cited)
        phrases = self.phrases(rows, vectors, block, hits, why)
        has_none = reduce(np.maximum, (phrase.said for phrase in phrases)) < 0
        leads = has_none | (block.traits.standing[hits.candidate, 1] > why.total)
        is_popular = (
            self.added_by_use(block.traits.signals.take(hits.candidate, axis=0)) > self.norms.use
        )
        is_popular &= leads & block.is_used[hits.candidate]
        is_new = block.is_new[hits.candidate]
        return is_popular, [*phrases, said_if(has_none & is_new & ~is_popular, "a new item")]

    def added_by_use(self, signals: Array) -> Array:
        """What each item's pace and users add to its score."""
        of_use = len(PACES) + 1
        return np.asarray(np.einsum("ij,j->i", signals[:, :of_use], self._item_weights[:of_use]))

    def similar(self, why: Evidence, marks: frozenset[int]) -> Phrase:
        """The reason that the marked dense signals give."""
        added = why.of(marks)
        return said_if(added > 0, f"similar {self.content.dense_names}").sized(added)

    def _paired(self, queries: Profiles, traits: Traits) -> Pairing:
        """A batch's scores and its reasons share their operands."""
        last = queries.pairing
        if not (last and last.traits is traits and last.scoring is self._scoring):
            last = queries.pairing = self.pairing(queries.history, traits)
        return last

    @cached_property
    def _cited(self) -> Array:
        return np.array([view in self.CITED for view in self.VIEWS], np.float32)

    @cached_property
    def _item_weights(self) -> Array:
        return self.ranker.of_items()

    @cached_property
    def _scoring(self) -> Scoring:
        table = self.table
        sizes = np.array([self.norms.sizes.get(s.name, 1.0) for s in table.signals], np.float32)
        ranges = table.ranges(self.known.taste.shape[1])
        return Scoring(table, ranges, Scaling(sizes, table.is_squared, self.ranker.of_pairs(table)))

    @cached_property
    def _gains(self) -> Gains:
        sizes, _, weights = self._scoring.scaling
        return Gains.of(self.table, weights, sizes)
