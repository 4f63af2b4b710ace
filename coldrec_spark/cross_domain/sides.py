"""Users and target items as the vectors of the top-k join, and the reasons for a row."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.kernels.phrases import phrase, phrases_to_lists
from coldrec_spark.core.kernels.topk import Block, Hits
from coldrec_spark.core.kernels.users import Layout, Users, with_data
from coldrec_spark.core.kernels.vectors import (
    Array,
    Vectors,
    entry_rows,
    flatten,
    keep_entries,
    lists,
    lookup,
    row_lists,
    sparse_columns,
)
from coldrec_spark.cross_domain.matrix import Items
from coldrec_spark.cross_domain.scores import Scores
from coldrec_spark.engine.frames import Columns, Shared

VECTORS = "id string, indices array<long>, values array<float>, dense array<float>"
QUERIES = f"{VECTORS}, exclude array<string>, liked array<int>, strengths array<float>"
CANDIDATES = f"{VECTORS}, prior double"
REASON_ITEMS = 3


@dataclass(frozen=True)
class Scorer:
    """A model on today's items. Bound: that of Scores."""

    items: Items
    layout: Layout
    scores: Scores
    blend: Array
    is_known: Array

    def uses(self, likes: sp.csr_matrix) -> Array:
        """For each entry, the row of the blend that applies to it."""
        is_warm = (self.layout.per_domain(likes)[:, -1] > 0)[entry_rows(likes.indptr)]
        return np.asarray(is_warm * 1 + (likes.indices >= self.layout.sources))


def user_vectors(block: Users, scorer: Scorer, explains: bool) -> Columns:
    layout, scores = scorer.layout, scorer.scores
    likes = layout.likes(block.matrix)
    likes = layout.unit(
        keep_entries(likes, scorer.is_known[likes.indices], likes.indices, likes.shape[1])
    )
    likes, uses = likes.astype(np.float32), scorer.uses(likes)
    dense = np.zeros((likes.shape[0], len(scores.channel)), np.float32)
    for use, weights in enumerate(scorer.blend):
        part = keep_entries(likes, uses == use, likes.indices, likes.shape[1])
        dense += (part @ scores.embedding) * weights[scores.channel].astype(np.float32)
    weighted = with_data(likes, likes.data * scorer.blend[uses, -1])
    sparse = keep_entries(weighted, weighted.data > 0, likes.indices, likes.shape[1])
    owned = layout.split(block.matrix)[1]
    history = likes if explains else sp.csr_matrix(likes.shape, dtype=np.float32)
    return {
        "id": block.ids,
        **sparse_columns(np.arange(likes.shape[1]), sparse),
        "dense": row_lists(dense),
        "exclude": lists(owned.indptr, scorer.items.ids[-1].take(owned.indices)),
        "liked": lists(history.indptr, history.indices),
        "strengths": lists(history.indptr, history.data),
    }


def item_vectors(scorer: Scorer, popularity: Array) -> Columns:
    by_target = scorer.scores.cooccurrence.T.tocsr()
    return {
        "id": scorer.items.ids[-1],
        **sparse_columns(np.arange(by_target.shape[1]), by_target),
        "dense": row_lists(scorer.scores.loadings),
        "prior": popularity,
    }


def explain(
    shared: Shared[Scorer], batch: pa.Table, _: Vectors, block: Block, hits: Hits
) -> pa.Array:
    """The liked items that add most to each score."""
    scorer, scores = shared.value, shared.value.scores
    offsets, liked = flatten(batch["liked"])
    shape = (batch.num_rows, len(scores.embedding))
    likes = sp.csr_matrix(
        (np.array(flatten(batch["strengths"])[1]), np.array(liked), offsets), shape
    )
    uses, blend = scorer.uses(likes), scorer.blend.astype(np.float32)
    dense_weights, (partners, strengths) = blend[:, scores.channel], _padded(scores.cooccurrence)
    targets = lookup(block.ids, scorer.items.ids[-1])[hits.candidate]
    scored = np.flatnonzero(hits.score > 0)
    bounds = np.searchsorted(hits.query[scored], np.arange(batch.num_rows + 1))
    place = np.full(len(scores.loadings) + 1, -1)
    codes = np.full((len(targets), REASON_ITEMS), -1)
    for user in np.flatnonzero(np.diff(bounds)):
        span = slice(offsets[user], offsets[user + 1])
        items, own = likes.indices[span], scored[bounds[user] : bounds[user + 1]]
        adds = (
            scores.loadings[targets[own]] @ (scores.embedding[items] * dense_weights[uses[span]]).T
        )
        place[targets[own]] = np.arange(len(own))
        hit = place[partners[items]]
        place[targets[own]] = -1
        like, slot = np.nonzero(hit >= 0)
        adds[hit[like, slot], like] += strengths[items[like], slot] * blend[uses[span][like], -1]
        adds *= likes.data[span]
        for column in range(min(REASON_ITEMS, len(items))):
            best, each = adds.argmax(axis=1), np.arange(len(own))
            codes[own, column] = np.where(adds[each, best] > 0, items[best], -1)
            adds[each, best] = 0
    names, domains = pa.concat_arrays(scorer.items.ids), scorer.layout.domain_of[codes]
    phrases = [
        phrase(f"liked in {name}: ", names, np.where(domains == number, codes, -1))
        for number, name in enumerate(scorer.items.names)
    ]
    return phrases_to_lists(phrases, "liked by similar users")


def _padded(matrix: sp.csr_matrix) -> tuple[Array, Array]:
    """Each row's columns and values, filled up to one length with a column past the last."""
    lengths = np.diff(matrix.indptr)
    is_entry = np.arange(lengths.max(initial=0)) < lengths[:, None]
    columns = np.full(is_entry.shape, matrix.shape[1], np.int32)
    values = np.zeros(is_entry.shape, np.float32)
    columns[is_entry], values[is_entry] = matrix.indices, matrix.data
    return columns, values
