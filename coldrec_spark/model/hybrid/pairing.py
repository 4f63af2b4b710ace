"""A batch of queries against a block of candidates: their pairs' signals, and what those add."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from coldrec_spark.kernels.arrays import Array, found_or
from coldrec_spark.kernels.scoring import Scaling, added_by, sized
from coldrec_spark.kernels.signals import Signals, Sources, Targets, pair_signals
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.hybrid.profiles import History
from coldrec_spark.model.hybrid.signals import SignalTable
from coldrec_spark.model.traits import Traits

PAIRS_IN_CACHE = 10_000
"""So many pairs' signals stay in the processor's cache."""
TELLING_SHARE = 0.1
"""A reason is given if its signals add this share of all that the pair's add."""


@dataclass(frozen=True, eq=False)
class Scoring:
    """How a model reads the kernel's signals."""

    table: SignalTable
    ranges: Array
    """The table's, for the model's taste."""
    scaling: Scaling
    _telling: dict[bytes, tuple[list[int], Array, Scaling]] = field(default_factory=dict)

    def telling(self, has_view: Array) -> tuple[list[int], Array, Scaling]:
        """The signals that have a weight and one of these views, with slots of their own."""
        if (key := has_view.tobytes()) not in self._telling:
            slots = self.table.slots
            has_weight = np.append(self.scaling.weights.any(axis=0), False)[slots]
            is_telling = has_weight & has_view[:, None]
            numbers = np.cumsum(is_telling, dtype=np.int32).reshape(slots.shape) - 1
            signals, own = slots[is_telling], np.where(is_telling, numbers, -1)
            self._telling[key] = signals.tolist(), own, self.scaling.take(signals)
        return self._telling[key]


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the scores of some pairs rest on."""

    signals: list[int]
    """The numbers of those that can add anything."""
    added: Array
    """Pairs x those signals."""
    total: Array
    links: Signals
    history: History

    def of(self, marks: frozenset[int]) -> Array:
        """What the marked signals add, or 0 where that is too little to mention."""
        columns = [self.added[:, at] for at, signal in enumerate(self.signals) if signal in marks]
        if not columns:
            return np.zeros(len(self.total), np.float32)
        own = reduce(np.add, columns)
        return np.asarray(own * (own > self._least))

    def strongest(self, link: int) -> Array:
        """Each pair's known item with the strongest link of this kind, or -1."""
        return self._known.take(self.links.strongest[:, link])

    @cached_property
    def _least(self) -> Array:
        return np.asarray(TELLING_SHARE * np.maximum(self.added, 0).sum(axis=1))

    @cached_property
    def _known(self) -> Array:
        """Each entry's known item, and at the end -1 for no entry."""
        return np.append(found_or(self.history.known, self.history.rows, -1), -1)


@dataclass(frozen=True, eq=False)
class Pairing:
    """In each method the pairs ascend by query, and none stands twice."""

    scoring: Scoring
    history: History
    traits: Traits

    def raw(self, query: Array, candidate: Array) -> Array:
        """Pairs x all signals, as the kernel gives them."""
        slots = self.scoring.table.slots
        return pair_signals(*self._operands, slots, self._no_views, query, candidate).values

    def sized(self, query: Array, candidate: Array) -> Array:
        """Pairs x all signals, as the ranker takes them."""
        return sized(self.raw(query, candidate), self.scoring.scaling)

    def scores(self, query: Array, candidate: Array) -> Array:
        """What each pair's signals add to its score."""
        if len(query) <= PAIRS_IN_CACHE:
            return self.evidence(query, candidate, self._no_views).total
        scores = np.zeros(len(query), np.float32)
        for some in _by_query(query):
            scores[some] = self.evidence(query[some], candidate[some], self._no_views).total
        return scores

    def evidence(self, query: Array, candidate: Array, cited: Array) -> Evidence:
        """`cited` marks the views whose sources a reason may name."""
        signals, slots, scaling = self.scoring.telling(self.history.has_view)
        found = pair_signals(*self._operands, slots, cited, query, candidate)
        added, total = added_by(found.values, scaling, self.traits.warmth.take(candidate))
        return Evidence(signals, added, total, found, self.history)

    @cached_property
    def _no_views(self) -> Array:
        return np.zeros(self.history.weights.shape[1], np.float32)

    @cached_property
    def _operands(self) -> tuple[Sources, Targets]:
        history, targets = self.history, self.traits.targets(self.scoring.ranges)
        sources = Sources(
            history.offsets,
            history.rows,
            history.weights,
            history.sources.onto(self.traits.content.keys),
            history.sources.dense,
            np.where(history.known < targets.postings.shape[0], history.known, -1),
        )
        return sources, targets


@dataclass
class Profiles(Vectors):
    """The queries' vectors for the shortlist, with the history that the ranker reads."""

    history: History
    pairing: Pairing | None = None
    """With the block that they met last."""


def with_each(size: int) -> tuple[Array, Array]:
    """The pairs of a lone query with each of so many candidates."""
    return np.zeros(size, int), np.arange(size)


def _by_query(query: Array) -> list[slice]:
    """Runs of about PAIRS_IN_CACHE pairs, which part no query's own."""
    starts = np.unique(np.searchsorted(query, query[::PAIRS_IN_CACHE]))
    return [slice(*ends) for ends in zip(starts, [*starts[1:], len(query)], strict=True)]
