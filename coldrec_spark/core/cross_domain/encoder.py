"""Users and target items as the vectors of the top-k join."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.cross_domain.model import CrossDomainModel, ItemColumns, Scores
from coldrec_spark.core.kernels.users import Layout, Users, with_data
from coldrec_spark.core.kernels.vectors import (
    VECTORS,
    Array,
    entry_rows,
    lists,
    only_entries,
    row_lists,
    sparse_columns,
)

QUERIES = f"{VECTORS}, exclude array<string>, liked array<int>, strengths array<float>"
CANDIDATES = f"{VECTORS}, prior double"


@dataclass(frozen=True)
class UserEncoder:
    """A model on today's items. Bound: that of Scores."""

    columns: ItemColumns
    layout: Layout
    scores: Scores
    weights: Array
    is_known: Array
    popularity: Array

    @staticmethod
    def of(
        model: CrossDomainModel, columns: ItemColumns, layout: Layout, likes: Array
    ) -> UserEncoder:
        """`likes` are today's, which may be of one user only."""
        places = columns.columns_in(model.items)
        scores = model.scores.onto(places, layout.sources, model.layout.sources)
        popularity = np.maximum(likes, np.append(model.popularity, 0)[places])
        return UserEncoder(columns, layout, scores, model.weights, places >= 0, popularity)

    def uses(self, likes: sp.csr_matrix) -> Array:
        """For each entry, the row of the weights that applies to it."""
        is_warm = (self.layout.per_domain(likes)[:, -1] > 0)[entry_rows(likes.indptr)]
        return np.asarray(is_warm * 1 + (likes.indices >= self.layout.sources))

    def users(self, block: Users, explains: bool) -> dict[str, pa.Array]:
        layout, scores = self.layout, self.scores
        likes = layout.likes(block.matrix)
        likes = layout.unit(only_entries(likes, self.is_known[likes.indices]))
        likes, uses = likes.astype(np.float32), self.uses(likes)
        dense = np.zeros((likes.shape[0], len(scores.channel)), np.float32)
        for use, weights in enumerate(self.weights):
            part = only_entries(likes, uses == use)
            dense += (part @ scores.embedding) * weights[scores.channel].astype(np.float32)
        weighted = with_data(likes, likes.data * self.weights[uses, -1])
        owned = layout.split(block.matrix)[1]
        history = likes if explains else sp.csr_matrix(likes.shape, dtype=np.float32)
        return {
            "id": block.ids,
            **sparse_columns(np.arange(likes.shape[1]), only_entries(weighted, weighted.data > 0)),
            "dense": row_lists(dense),
            "exclude": lists(owned.indptr, self.columns.ids[-1].take(owned.indices)),
            "liked": lists(history.indptr, history.indices),
            "strengths": lists(history.indptr, history.data),
        }

    def items(self) -> dict[str, pa.Array | Array]:
        by_target = self.scores.cooccurrence.T.tocsr()
        return {
            "id": self.columns.ids[-1],
            **sparse_columns(np.arange(by_target.shape[1]), by_target),
            "dense": row_lists(self.scores.loadings),
            "prior": self.popularity[self.layout.sources :],
        }
