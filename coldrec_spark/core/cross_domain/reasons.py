"""Why an item is in a user's list, in words."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.columns import MAINLY_POPULAR
from coldrec_spark.core.cross_domain.encoder import UserEncoder
from coldrec_spark.core.kernels.operands import Hits
from coldrec_spark.core.kernels.phrases import phrase, phrases_to_lists, said_if
from coldrec_spark.core.kernels.topk import Block
from coldrec_spark.core.kernels.vectors import Array, Vectors, lookup, sparse_rows

REASON_ITEMS = 3
# A row is there for its popularity if as many likes, drawn at random, give this share of its score.
MAINLY = 2 / 3


@dataclass(frozen=True)
class Explainer:
    encoder: UserEncoder

    @cached_property
    def _partners(self) -> tuple[Array, Array]:
        return _padded(self.encoder.scores.cooccurrence)

    @cached_property
    def _names(self) -> pa.Array:
        return pa.concat_arrays(self.encoder.columns.ids)

    def __call__(self, batch: pa.Table, _: Vectors, block: Block, hits: Hits) -> pa.Array:
        """The liked items that add most to each score."""
        encoder, scores = self.encoder, self.encoder.scores
        likes = sparse_rows(batch["liked"], batch["strengths"], len(scores.embedding))
        offsets = likes.indptr
        uses, weights = encoder.uses(likes), encoder.weights.astype(np.float32)
        dense_weights, (partners, strengths) = weights[:, scores.channel], self._partners
        targets = lookup(block.ids.take(hits.candidate), encoder.columns.ids[-1])
        scored = np.flatnonzero(hits.score > 0)
        bounds = np.searchsorted(hits.query[scored], np.arange(batch.num_rows + 1))
        place = np.full(len(scores.loadings) + 1, -1)
        codes = np.full((len(targets), REASON_ITEMS), -1)
        is_popular = np.zeros(len(targets), bool)
        for user in np.flatnonzero(np.diff(bounds)):
            span = slice(offsets[user], offsets[user + 1])
            items, own = likes.indices[span], scored[bounds[user] : bounds[user + 1]]
            adds = (
                scores.loadings[targets[own]]
                @ (scores.embedding[items] * dense_weights[uses[span]]).T
            )
            place[targets[own]] = np.arange(len(own))
            hit = place[partners[items]]
            place[targets[own]] = -1
            like, slot = np.nonzero(hit >= 0)
            adds[hit[like, slot], like] += (
                strengths[items[like], slot] * weights[uses[span][like], -1]
            )
            adds *= np.maximum(likes.data[span], 0)
            if encoder.usual is not None:
                anyone = encoder.usual[encoder.layout.domain_of[items]] * dense_weights[uses[span]]
                for_anyone = scores.loadings[targets[own]] @ (np.abs(likes.data[span]) @ anyone)
                is_popular[own] = for_anyone > MAINLY * hits.score[own]
            for column in range(min(REASON_ITEMS, len(items))):
                best, each = adds.argmax(axis=1), np.arange(len(own))
                codes[own, column] = np.where(adds[each, best] > 0, items[best], -1)
                adds[each, best] = 0
        codes[is_popular] = -1
        names, domains = self._names, encoder.layout.domain_of[codes]
        phrases = [
            phrase(f"liked in {name}: ", names, np.where(domains == number, codes, -1))
            for number, name in enumerate(encoder.columns.names)
        ]
        return phrases_to_lists(
            [said_if(is_popular, MAINLY_POPULAR), *phrases], "liked by similar users"
        )


def _padded(matrix: sp.csr_matrix) -> tuple[Array, Array]:
    """Each row's columns and values, filled up to one length with a column past the last."""
    lengths = np.diff(matrix.indptr)
    is_entry = np.arange(lengths.max(initial=0)) < lengths[:, None]
    columns = np.full(is_entry.shape, matrix.shape[1], np.int32)
    values = np.zeros(is_entry.shape, np.float32)
    columns[is_entry], values[is_entry] = matrix.indices, matrix.data
    return columns, values
