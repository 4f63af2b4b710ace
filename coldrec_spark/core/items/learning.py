"""Learn `hybrid`'s weights from an exercise."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.content import Content
from coldrec_spark.core.items import warmup
from coldrec_spark.core.items.audience import inherit
from coldrec_spark.core.items.exercise import Exercise, FirstEvents, days_of
from coldrec_spark.core.items.settings import ItemSettings
from coldrec_spark.core.kernels.operands import Candidates, Queries
from coldrec_spark.core.kernels.topk import top_k
from coldrec_spark.core.kernels.vectors import (
    Array,
    dense_vectors,
    lookup,
    scale_rows,
    single,
    sparse_vectors,
)
from coldrec_spark.core.kernels.weights import MIN_QUERIES, Channel, Trial, clearly_better
from coldrec_spark.core.settings import day_number

# Beside content's 1, in units of each part's typical leading score.
SAFE_AUDIENCE_WEIGHT = 2.0
SAFE_OWN_WEIGHT = 4.0
LEADING_COSINE = 0.25
# An item gets most of its views early, so co-views grow more slowly than coexistence does.
SAFE_POWER = 0.5
SAFE_PACE_POWER = 0.5
POPULAR_SHARES = (0.07, 0.14, 0.21, 0.28)
# Whatever a log teaches, an item that shares words or a vector must come before the fallbacks.
LEAST_CONTENT = 0.001


@dataclass(frozen=True)
class Weights:
    content: dict[str, float]
    """Each channel's weight in the score."""
    similarity: dict[str, float]
    """Each channel's weight in finding an item's most similar warm items."""
    audience: float = 0.0
    power: float = SAFE_POWER
    learned: bool = False
    warms_up: bool = False
    """Whether the weights below apply. In a model of format 1 they do not."""
    own: float = SAFE_OWN_WEIGHT
    pace_power: float = SAFE_PACE_POWER
    popular: float = 0.0
    """What every candidate scores for its pace alone, as a share of `leading`."""
    leading: float = (1 + SAFE_OWN_WEIGHT) * LEADING_COSINE
    """The typical score of a list's first rows."""


def learn_weights(content: Content, settings: ItemSettings, exercise: Exercise) -> Weights:
    lesson, names = _Lesson(content, settings, exercise), list(content.safe_weights)
    start, queries = np.array(list(content.safe_weights.values())), exercise.queries
    channels: list[Channel] = [
        (content.channel(queries, name, True), content.channel(exercise.candidates, name, False))
        for name in names
    ]
    trial = lesson.trial(channels)
    weights = trial.learn(start)
    alone = _normalised(names, weights * trial.scales)[0]
    if not (len(exercise.asked) and exercise.candidates.num_rows):
        return Weights(alone, alone, warms_up=True)

    # What predicts co-views need not be what makes two items alike, so A is judged on its own.
    # Hidden items have more near-twins than new ones will, so learned weights go only halfway.
    usual, learned = (w * trial.scales / (w @ trial.scales) for w in (start, weights))
    options = [usual, (usual + learned) / 2, np.eye(len(names))[0]] if trial.can_learn else [usual]
    similarity, inherited = lesson.best_similarity([_normalised(names, one)[0] for one in options])

    # In a log of a few items, one chance co-view is a whole audience, and must not beat the text.
    trust = min(1, len(exercise.warm.ids) / MIN_QUERIES)
    weights = np.append(weights / weights.sum(), SAFE_AUDIENCE_WEIGHT * trust)
    if exercise.first_events is None:
        trial, weights, found = lesson.from_hidden([*channels, inherited], weights)
    else:
        trial, weights, found = lesson.from_replay(
            [*channels, inherited], weights, exercise.first_events
        )
    raw = weights * np.append(trial.scales, 1 / LEADING_COSINE)[: len(weights)]
    final, total = _normalised(names, raw[: len(names)], LEAST_CONTENT * raw[len(names)])
    audience, own = raw[len(names) :] / total
    return replace(
        found,
        content=final,
        similarity=similarity,
        audience=float(audience) * lesson.inherits,
        learned=trial.can_learn,
        own=float(own),
        leading=float(weights.sum() / total),
    )


@dataclass(frozen=True)
class _Lesson:
    content: Content
    settings: ItemSettings
    exercise: Exercise

    @property
    def inherits(self) -> bool:
        return self.settings.hybrid.inherit and bool(
            self.exercise.warm.counts.nnz or self.exercise.truth.nnz
        )

    def trial(self, channels: list[Channel]) -> Trial:
        exercise = self.exercise
        truth = exercise.truth.log1p() * float(self.settings.hybrid.learn)
        itself = _itself(exercise.queries, exercise.candidates)
        return Trial(channels, truth, itself, self.settings.engine.kernel)

    def best_similarity(self, options: list[dict[str, float]]) -> tuple[dict[str, float], Channel]:
        options = list({tuple(one.values()): one for one in options}.values())
        channels = [self._inherited(similarity) for similarity in options]
        chosen = self.trial(channels).best_channel() if len(channels) > 1 else 0
        return options[chosen], channels[chosen]

    def from_hidden(self, channels: list[Channel], weights: Array) -> tuple[Trial, Array, Weights]:
        """Hidden items have no events of their own, so that weight stays safe."""
        trial, power, duration = self.trial(channels), SAFE_POWER, self.settings.duration
        factor, days = np.ones(trial.candidates.shape), days_of(self.exercise.candidates)
        if duration.enabled and np.isfinite(days).all() and len({*days}) > 2:
            ages = day_number(self.settings.as_of) - days + duration.horizon_days
            factor = (ages / ages.max())[trial.candidates]
            power = trial.learn_power(weights, factor, power)
        weights = trial.learn(weights, factor**power)
        own = SAFE_OWN_WEIGHT * weights.sum() / (1 + SAFE_AUDIENCE_WEIGHT)
        return trial, np.append(weights, own), Weights({}, {}, power=power, warms_up=True)

    def from_replay(
        self, channels: list[Channel], weights: Array, first: FirstEvents
    ) -> tuple[Trial, Array, Weights]:
        """Accuracy alone would ask for one list of best sellers. So popularity may count only
        while the lists are no more alike than those that counting co-views gives.
        """
        queries, candidates = first.counts.shape
        own = (
            sparse_vectors(warmup.own_rows(first.counts)),
            sparse_vectors(sp.identity(candidates, format="csr")),
        )
        # All but constant, so that it brings the fastest candidates onto the shortlists.
        level = 1 + 0.01 * _ranks(first.pace)[:, None] / candidates
        trial = self.trial(
            [*channels, own, (dense_vectors(np.ones((queries, 1))), dense_vectors(level))]
        )
        pace = first.pace[trial.candidates]
        safe = np.append(weights, [SAFE_OWN_WEIGHT, 0])
        weights = trial.learn(safe, pace**SAFE_PACE_POWER, len(safe) - 1)[:-1]
        counting = trial.overlap(np.append(0 * weights[:-1], [1, 1e-3]))
        chosen = (SAFE_PACE_POWER, 0.0)
        best = trial.quality(np.append(weights, 0), pace**SAFE_PACE_POWER)
        options = [(0.0, 0.0), *((SAFE_PACE_POWER, share) for share in POPULAR_SHARES)]
        for power, share in options if trial.can_learn else ():
            tried = np.append(weights, share * weights.sum()), pace**power
            quality = trial.quality(*tried)
            if clearly_better(quality, best) and (not power or trial.overlap(*tried) <= counting):
                chosen, best = (power, share), quality
        return (
            trial,
            weights,
            Weights({}, {}, warms_up=True, pace_power=chosen[0], popular=chosen[1]),
        )

    def _inherited(self, similarity: dict[str, float]) -> Channel:
        content, settings, exercise = self.content, self.settings, self.exercise
        lenders = Candidates(content.vectors(exercise.lenders, similarity, False))

        def similar(items: pa.Table) -> sp.csr_matrix:
            itself = _itself(items, exercise.lenders)
            vectors = Queries(content.vectors(items, similarity, True), itself)
            count = settings.hybrid.similar_items * self.inherits
            hits = top_k(vectors, lenders, count, 0, settings.engine.kernel)
            return sp.csr_matrix((hits.score, (hits.query, hits.candidate)), itself.shape, "f4")

        warm, size = exercise.warm, settings.hybrid.audience_size
        audiences = inherit(warm.y[exercise.asked], similar(exercise.queries), warm, size, 1.0)
        resembled = similar(exercise.candidates)
        if exercise.first_events is not None:
            resembled = scale_rows(resembled, warmup.inherited_share(exercise.first_events.users))
        return sparse_vectors(audiences), sparse_vectors(resembled)


def _itself(rows: pa.Table, columns: pa.Table) -> sp.csr_matrix:
    found = lookup(rows["item_id"], single(columns["item_id"]))
    (row,) = np.nonzero(found >= 0)
    return sp.csr_matrix((np.ones(len(row)), (row, found[row])), (len(found), columns.num_rows))


def _normalised(
    names: list[str], weights: Array, least: float = 0.0
) -> tuple[dict[str, float], float]:
    """Weights that sum to 1, so that content stays a cosine, and what they summed to."""
    weights = np.append(max(weights[0], least, LEAST_CONTENT * weights.sum()), weights[1:])
    total = float(weights.sum())
    return {name: float(weight / total) for name, weight in zip(names, weights, strict=True)}, total


def _ranks(values: Array) -> Array:
    """From 1, with ties at their mean. Importing scipy.stats would add a second to each command."""
    ordered = np.sort(values)
    first, last = (np.searchsorted(ordered, values, side) for side in ("left", "right"))
    return np.asarray((first + last + 1) / 2)
