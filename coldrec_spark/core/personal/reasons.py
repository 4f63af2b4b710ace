"""Why an item and a user belong together, in words."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.columns import MAINLY_POPULAR
from coldrec_spark.core.kernels.operands import Hits
from coldrec_spark.core.kernels.phrases import largest_columns, phrase, phrases_to_lists, said_if
from coldrec_spark.core.kernels.topk import Block
from coldrec_spark.core.kernels.vectors import Array, Vectors, entry_rows, positions
from coldrec_spark.core.personal.encoders import GOES_WITH, LIKED, PACE, RESEMBLES, SPACE
from coldrec_spark.core.personal.model import Weights

ENTRIES_AT_A_TIME = 8_000_000
CITED = 2
OPENINGS = {RESEMBLES: "resembles ", GOES_WITH: "goes with "}


@dataclass(frozen=True)
class Explainer:
    warm: pa.Array
    weights: Weights
    user_fields: str
    """The names of the user fields, as a reason lists them."""

    def __call__(self, batch: pa.Table, users: Vectors, block: Block, hits: Hits) -> pa.Array:
        """A score is mainly popularity if half of it would go with an item of the usual pace
        that was scored by the user's likes and fields alone."""
        items, score = block.candidates.vectors, hits.score
        cited, own = _cited(users, items, hits)
        paced = _pace(users, hits.query) * _pace(items, hits.candidate)
        borrowed = np.maximum(score - paced - own, 0)
        power = max(self.weights.lift + self.weights.lean, 0)
        lifted = np.maximum(block.candidates.prior[hits.candidate], 1) ** power
        spaces, warm = np.divmod(items.keys[cited] if len(items.keys) else cited, SPACE)
        is_named = (cited >= 0) & (own >= borrowed / 10)[:, None]
        similar = f"popular with users of similar {self.user_fields}"
        return phrases_to_lists(
            [
                said_if(own / lifted + borrowed < score / 2, MAINLY_POPULAR),
                *(
                    phrase(opening, self.warm, np.where(is_named & (spaces == space), warm, -1))
                    for space, opening in OPENINGS.items()
                ),
                said_if(borrowed > score / 10, similar),
            ],
            MAINLY_POPULAR,
        )


def _pace(vectors: Vectors, chosen: Array) -> Array:
    """These rows' entries in the space PACE, whose one key is the last that a row can hold."""
    rows, (column,) = vectors.sparse, positions(np.array([PACE * SPACE]), vectors.keys)
    if column < 0:
        return np.zeros(len(chosen))
    start, end = rows.indptr[chosen], rows.indptr[chosen + 1]
    last = np.maximum(end - 1, 0)
    return np.where((rows.indices[last] == column) & (end > start), rows.data[last], 0)


def _cited(users: Vectors, items: Vectors, hits: Hits) -> tuple[Array, Array]:
    """For each hit, the columns of `items` to which the user's own likes add most, and the sum
    of what they add. It looks up the user's few entries among the item's many."""
    first, last = np.searchsorted(users.keys, [LIKED * SPACE, (LIKED + 1) * SPACE])
    warm, likes = users.keys[first:last] % SPACE, users.sparse[:, first:last]
    own = Vectors(warm + RESEMBLES * SPACE, likes, users.dense).onto(items.keys)
    own += Vectors(warm + GOES_WITH * SPACE, likes, users.dense).onto(items.keys)
    cited, total = np.full((len(hits.query), CITED), -1), np.zeros(len(hits.query))
    order = np.argsort(hits.candidate, kind="stable")  # an item's row then stays in the cache
    sizes = np.cumsum(np.diff(own.indptr)[hits.query[order]])
    for part in np.split(order, np.flatnonzero(np.diff(sizes // ENTRIES_AT_A_TIME)) + 1):
        if (asked := own[hits.query[part]]).nnz:
            rows = np.repeat(hits.candidate[part], np.diff(asked.indptr))
            added = asked.data * np.asarray(items.sparse[rows, asked.indices])[0]
            products = sp.csr_matrix((added, asked.indices, asked.indptr), asked.shape)
            products.eliminate_zeros()
            cited[part] = largest_columns(products, CITED)
            total[part] = np.bincount(entry_rows(products.indptr), products.data, len(part))
    return cited, total
