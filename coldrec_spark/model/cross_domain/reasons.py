"""Why an item is in a user's list: the liked items that add most to its score."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, offsets_of, reciprocal
from coldrec_spark.kernels.operands import Hits
from coldrec_spark.kernels.phrases import Phrase, naming
from coldrec_spark.kernels.users import Layout
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.cross_domain.items import ItemColumns, Scores

REASON_ITEMS = 3
# A row is there for its popularity if as many likes, drawn at random, give this share of its score.
MAINLY = 2 / 3


class Weighing(NamedTuple):
    """The parts of a model that a score is made of."""

    items: ItemColumns
    layout: Layout
    scores: Scores
    weights: Array
    partners: tuple[Array, Array]
    usual: Array


class Likes(NamedTuple):
    """Users x the model's items."""

    given: sp.csr_matrix
    unit: sp.csr_matrix
    uses: Array
    """For each entry of `unit`, the row of the weights that applies to it."""


def liked_items(
    model: Weighing, users: Likes, block: CandidateBlock, hits: Hits
) -> tuple[Array, list[Phrase]]:
    """Only an item that the user likes at least as well as they do on average is cited."""
    scores, layout, (given, likes, uses) = model.scores, model.layout, users
    means = layout.per_domain(given, given.data) * reciprocal(layout.per_domain(given))
    is_rated = layout.is_rated[layout.domain_of[given.indices]]
    is_cited = ~is_rated | (given.data >= means.ravel()[layout.cells(given)] - 1e-6)
    cited = np.where(is_cited[given.data != 0], likes.data.clip(0), 0)
    weights, (partners, strengths) = model.weights.astype(np.float32), model.partners
    weighted = weights[:, scores.channel]
    targets = model.items.index.find(block.index.ids.take(hits.candidate)) - layout.sources
    scored = np.flatnonzero((hits.score > 0) & (targets >= 0))
    scored = scored[np.argsort(hits.query[scored], kind="stable")]
    bounds = offsets_of(hits.query[scored], likes.shape[0])
    place = np.full(len(scores.loadings) + 1, -1, np.int32)
    codes, is_popular = np.full((len(targets), REASON_ITEMS), -1), np.zeros(len(targets), bool)
    for user in np.flatnonzero(np.diff(bounds)):
        span = slice(likes.indptr[user], likes.indptr[user + 1])
        own = scored[bounds[user] : bounds[user + 1]]
        items = likes.indices[span]
        loadings = scores.loadings[targets[own]]
        each = np.arange(len(own))
        adds = loadings @ (scores.embedding[items] * weighted[uses[span]]).T
        place[targets[own]] = each
        hit = place[partners[items]]
        place[targets[own]] = -1
        like, slot = np.nonzero(hit >= 0)
        adds[hit[like, slot], like] += strengths[items[like], slot] * weights[uses[span][like], -1]
        adds *= cited[span]
        anyone = model.usual[layout.domain_of[items]] * weighted[uses[span]]
        is_popular[own] = (
            block.vectors.dense[hits.candidate[own]] @ (likes.data[span] @ anyone)
            > MAINLY * hits.score[own]
        )
        for column in range(min(REASON_ITEMS, len(items))):
            best = adds.argmax(axis=1)
            codes[own, column] = np.where(adds[each, best] > 0, items[best], -1)
            adds[each, best] = 0
    codes[is_popular] = -1
    return is_popular, [
        naming(
            f"liked in {name}: ",
            model.items.names,
            np.where(layout.domain_of[codes] == number, codes, -1),
        )
        for number, name in enumerate(model.items.domains)
    ]
