"""Users and target items as the vectors of the top-k join."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.cross_domain.model import CrossDomainModel, ItemColumns, Scores
from coldrec_spark.core.kernels.users import Layout, Users
from coldrec_spark.core.kernels.vectors import (
    VECTORS,
    Array,
    entry_rows,
    lists,
    only_entries,
    reciprocal,
    row_lists,
    scale_rows,
    sparse_columns,
    with_data,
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
    likes: Array
    """The sum of each item's likes: the fallback's order."""
    usual: Array | None
    """Domains x dense columns: the mean embedding of a like. A model of format 1 has none."""

    @staticmethod
    def of(
        model: CrossDomainModel,
        columns: ItemColumns,
        layout: Layout,
        today: Array,
        popularity: float,
    ) -> UserEncoder:
        """`today` holds the sums of today's likes, which may be of one user only."""
        places = columns.columns_in(model.items)
        scores = model.scores.onto(places, layout.sources, model.layout.sources)
        fitted, usual = np.append(model.popularity, 0)[places], None
        if fitted.any():
            by_domain = sp.csr_matrix((fitted, (layout.domain_of, np.arange(len(fitted)))))
            usual = scale_rows(by_domain, reciprocal(by_domain.sum(axis=1).A1)) @ scores.embedding
        if popularity != 0.5:
            level = (today if usual is None else fitted)[layout.sources :] + 1
            factor = ((level / level.max()) ** (popularity - 0.5)).astype(np.float32)
            together = with_data(
                scores.cooccurrence, scores.cooccurrence.data * factor[scores.cooccurrence.indices]
            )
            scores = replace(
                scores, loadings=scores.loadings * factor[:, None], cooccurrence=together
            )
        return UserEncoder(
            columns, layout, scores, model.weights, places >= 0, np.maximum(today, fitted), usual
        )

    def uses(self, likes: sp.csr_matrix) -> Array:
        """For each entry, the row of the weights that applies to it."""
        is_warm = (self.layout.per_domain(likes)[:, -1] > 0)[entry_rows(likes.indptr)]
        return np.asarray(is_warm * 1 + (likes.indices >= self.layout.sources))

    def users(self, block: Users, explains: bool) -> dict[str, pa.Array]:
        """For reasons, `strengths` is negative where a like is too faint to be cited."""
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
        if explains and self.usual is not None:
            history = with_data(
                likes, likes.data * np.where(self._is_favoured(block.matrix, likes), 1, -1)
            )
        return {
            "id": block.ids,
            **sparse_columns(np.arange(likes.shape[1]), only_entries(weighted, weighted.data > 0)),
            "dense": row_lists(dense),
            "exclude": lists(owned.indptr, self.columns.ids[-1].take(owned.indices)),
            "liked": lists(history.indptr, history.indices),
            "strengths": lists(history.indptr, history.data.astype(np.float32)),
        }

    def _is_favoured(self, rated: sp.csr_matrix, likes: sp.csr_matrix) -> Array:
        """For each like: is it an event, or rated at least as well as the user rates on average?"""
        layout = self.layout
        if not likes.nnz:
            return np.zeros(0, bool)
        means = layout.per_domain(rated, rated.data) * reciprocal(layout.per_domain(rated))
        ratings = np.asarray(rated[entry_rows(likes.indptr), likes.indices]).ravel()
        is_event = ~layout.is_rated[layout.domain_of[likes.indices]]
        return np.asarray(is_event | (ratings >= means.ravel()[layout.cells(likes)] - 1e-6))

    def items(self) -> dict[str, pa.Array | Array]:
        by_target = self.scores.cooccurrence.T.tocsr()
        return {
            "id": self.columns.ids[-1],
            **sparse_columns(np.arange(by_target.shape[1]), by_target),
            "dense": row_lists(self.scores.loadings),
            "prior": self.likes[self.layout.sources :],
        }
