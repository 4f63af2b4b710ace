"""Learn how to weigh several scores, from a bounded sample of held-out truth."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, entry_rows, reciprocal
from coldrec_spark.kernels.operands import Candidates, Queries
from coldrec_spark.kernels.topk import pair_scores, top_k
from coldrec_spark.kernels.vectors import Vectors

Channel = tuple[Vectors, Vectors]
SHORTLIST = 80
DEPTH = 60
MIN_QUERIES = 50
STEPS = (0.0, 0.25, 0.5, 2.0, 4.0)


class Blend:
    """Every channel's scores on a shortlist for each query: the union of the channels' best.

    `truth` is queries x candidates, and holds gains. Weights are in units of each channel's
    typical leading score; multiply them by `scales` to apply them to raw scores.
    """

    def __init__(
        self,
        channels: Sequence[Channel],
        truth: sp.csr_matrix,
        excluded: sp.csr_matrix,
    ) -> None:
        listed = sp.csr_matrix(truth.shape)
        leading = []
        for queries, candidates in channels:
            hits = top_k(Queries(queries, excluded), Candidates(candidates), SHORTLIST)
            listed += sp.csr_matrix((hits.score, (hits.query, hits.candidate)), truth.shape)
            leading.append(hits.score[hits.rank <= 10].mean() if len(hits.rank) else 0.0)
        # A channel that happens to score nothing in a small sample may still be the only one later.
        known = [score for score in leading if score > 0]
        self.scales = 1 / np.array([score or np.median(known or 1.0) for score in leading])
        query = entry_rows(listed.indptr)
        slot = np.arange(listed.nnz) - listed.indptr[query]
        shape = (truth.shape[0], int(slot.max(initial=0)) + 1)
        self.candidates = np.full(shape, -1)
        self.candidates[query, slot] = listed.indices
        self.scores = np.zeros((len(channels), *shape), np.float32)
        for scores, scale, channel in zip(self.scores, self.scales, channels, strict=True):
            scores[query, slot] = scale * pair_scores(*channel, query, listed.indices)
        self.gains = np.zeros(shape)
        if listed.nnz:
            self.gains[query, slot] = np.asarray(truth[query, listed.indices]).ravel()
        self.discounts = 1 / np.log2(np.arange(DEPTH) + 2)
        ideal = np.zeros(shape[0])
        for row in range(shape[0]):
            best = -np.sort(-truth.data[truth.indptr[row] : truth.indptr[row + 1]])[:DEPTH]
            ideal[row] = best @ self.discounts[: len(best)]
        self.judged = ideal > 0
        self.per_ideal = reciprocal(ideal)

    @property
    def can_learn(self) -> bool:
        return int(self.judged.sum()) >= MIN_QUERIES

    def quality(self, weights: Array) -> Array:
        """The NDCG of each query that has truth."""
        blended, order = self._ranked(weights)
        gains = np.take_along_axis(self.gains * (blended > 0), order, 1)
        return np.asarray(gains @ self.discounts[: order.shape[1]] * self.per_ideal)[self.judged]

    def _ranked(self, weights: Array) -> tuple[Array, Array]:
        blended = np.tensordot(weights.astype(np.float32), self.scores, 1)
        return blended, np.argsort(-blended, axis=1)[:, :DEPTH]

    def learn(self, start: Array) -> Array:
        """Coordinate ascent on the weights. A step must gain two standard errors."""
        weights = np.array(start, float)
        if not self.can_learn:
            return weights
        best = self.quality(weights)
        for _ in range(3):
            before = weights
            for channel in range(len(weights)):
                base = weights[channel] or 0.25 * weights.max()
                for step in STEPS:
                    trial = weights.copy()
                    trial[channel] = base * step
                    quality = self.quality(trial)
                    if clearly_better(quality, best):
                        weights, best = trial, quality
            if weights is before:
                break
        return weights


def clearly_better(quality: Array, than: Array) -> bool:
    gain = quality - than
    return bool(gain.mean() > 2 * gain.std() / np.sqrt(len(gain)) + 1e-6)
