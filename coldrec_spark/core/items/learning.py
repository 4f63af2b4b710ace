"""Learn `hybrid`'s weights by hiding some warm items' co-views. It runs on the driver.

The sample is the warm items, at most `hybrid.warm_items` of them.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.content import Content
from coldrec_spark.core.items.audience import audience_rows, inherit
from coldrec_spark.core.items.settings import ItemSettings
from coldrec_spark.core.kernels.operands import Candidates, Queries
from coldrec_spark.core.kernels.text import unit_hashes
from coldrec_spark.core.kernels.topk import top_k
from coldrec_spark.core.kernels.vectors import Array, sparse_vectors
from coldrec_spark.core.kernels.weights import Channel, Trial
from coldrec_spark.core.settings import day_number

HIDDEN_SHARE = 0.2
MAX_HIDDEN = 3000
MAX_QUERIES = 1500
SAFE_AUDIENCE_WEIGHT = 2.0
# An item gets most of its views early, so co-views grow more slowly than coexistence does.
SAFE_POWER = 0.5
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


def learn_weights(
    content: Content, settings: ItemSettings, sample: pa.Table, counts: sp.csr_matrix
) -> Weights:
    """`sample` holds the terms of the items that are the rows and columns of `counts`."""
    safe = content.safe_weights
    names, start = list(safe), np.array(list(safe.values()))
    held = _HoldOut.of(content, settings, sample, counts)
    channels: list[Channel] = [
        (content.channel(held.queries, name, True), content.channel(held.candidates, name, False))
        for name in names
    ]
    trial = held.trial(channels)
    weights = trial.learn(start)
    if not (counts.nnz and settings.hybrid.inherit and len(held.hidden) and len(held.asked)):
        alone = _normalised(names, weights * trial.scales)[0]
        return Weights(alone, alone, learned=trial.can_learn)

    # What predicts co-views need not be what makes two items alike, so A is judged on its own.
    # Hidden items have more near-twins than new ones will, so learned weights go only halfway.
    usual, learned = (w * trial.scales / (w @ trial.scales) for w in (start, weights))
    options = [usual, (usual + learned) / 2, np.eye(len(names))[0]] if trial.can_learn else [usual]
    found = (_normalised(names, option)[0] for option in options)
    similarities = list({tuple(one.values()): one for one in found}.values())
    audiences = [held.inherited(similarity) for similarity in similarities]
    chosen = held.trial(audiences).best_channel() if len(audiences) > 1 else 0

    trial = held.trial([*channels, audiences[chosen]])
    weights, power = np.append(weights / weights.sum(), SAFE_AUDIENCE_WEIGHT), SAFE_POWER
    factor = np.ones(trial.candidates.shape)
    if (ages := held.ages()) is not None:
        factor = (ages / ages.max())[trial.candidates]
        power = trial.learn_power(weights, factor, power)
    weights = trial.learn(weights, factor**power) * trial.scales
    final, total = _normalised(names, weights[:-1], LEAST_CONTENT * weights[-1])
    return Weights(final, similarities[chosen], float(weights[-1] / total), power, trial.can_learn)


@dataclass(frozen=True)
class _HoldOut:
    """The sample's rows, split into hidden ones and shown ones, some of which are asked."""

    content: Content
    settings: ItemSettings
    sample: pa.Table
    counts: sp.csr_matrix
    days: Array
    hidden: Array
    shown: Array
    asked: Array

    @classmethod
    def of(
        cls, content: Content, settings: ItemSettings, sample: pa.Table, counts: sp.csr_matrix
    ) -> _HoldOut:
        """Hide the latest items, at random among those of one day."""
        draw = unit_hashes(sample["item_id"].to_pylist(), settings.seed)
        days = np.array(sample["_day"].cast(pa.float64()).fill_null(-np.inf))
        count = min(MAX_HIDDEN, int(np.ceil(HIDDEN_SHARE * len(days))))
        hidden, shown = map(np.sort, np.split(np.lexsort((draw, -days)), [count]))
        has_truth = counts[shown][:, hidden].getnnz(axis=1) > 0
        asked = shown[np.lexsort((draw[shown], ~has_truth))][:MAX_QUERIES]
        return cls(content, settings, sample, counts, days, hidden, shown, asked)

    @property
    def queries(self) -> pa.Table:
        return self.sample.take(self.asked)

    @property
    def candidates(self) -> pa.Table:
        return self.sample.take(self.hidden)

    def trial(self, channels: list[Channel]) -> Trial:
        settings = self.settings
        truth = self.counts[self.asked][:, self.hidden].log1p() * float(settings.hybrid.learn)
        return Trial(channels, truth, sp.csr_matrix(truth.shape), settings.engine.kernel)

    def inherited(self, similarity: dict[str, float]) -> Channel:
        """The audience score, from the co-views among the shown items alone."""
        content, settings, shown = self.content, self.settings, self.shown
        y = audience_rows(self.counts[shown][:, shown])
        lenders = Candidates(content.vectors(self.sample.take(shown), similarity, False))

        def similar(items: pa.Table, excluded: sp.csr_matrix) -> sp.csr_matrix:
            vectors = Queries(content.vectors(items, similarity, True), excluded)
            hits = top_k(vectors, lenders, settings.hybrid.similar_items, 0, settings.engine.kernel)
            return sp.csr_matrix((hits.score, (hits.query, hits.candidate)), excluded.shape, "f4")

        rows = np.searchsorted(shown, self.asked)
        itself = sp.identity(len(shown), format="csr")[rows]
        audiences = inherit(
            y[rows], similar(self.queries, itself), y, settings.hybrid.audience_size
        )
        resembled = similar(self.candidates, sp.csr_matrix((len(self.hidden), len(shown))))
        return sparse_vectors(audiences), sparse_vectors(resembled)

    def ages(self) -> Array | None:
        """The hidden items' ages, if they differ enough to say what the duration is worth."""
        settings, days = self.settings, self.days[self.hidden]
        if not (settings.duration.enabled and np.isfinite(days).all() and len({*days}) > 2):
            return None
        return np.asarray(day_number(settings.as_of) - days + settings.duration.horizon_days)


def _normalised(
    names: list[str], weights: Array, least: float = 0.0
) -> tuple[dict[str, float], float]:
    """Weights that sum to 1, so that content stays a cosine, and what they summed to."""
    weights = np.append(max(weights[0], least, LEAST_CONTENT * weights.sum()), weights[1:])
    total = float(weights.sum())
    return {name: float(weight / total) for name, weight in zip(names, weights, strict=True)}, total
