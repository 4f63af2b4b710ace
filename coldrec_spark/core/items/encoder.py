"""Items as the vectors of `hybrid`'s top-k join:

score(q, t) = (content + inherited audience + own co-views + a constant) * pace(t) ^ power
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.content import ContentEncoder
from coldrec_spark.core.items import audience, warmup
from coldrec_spark.core.items.audience import AUDIENCE_KEYS, WarmItems
from coldrec_spark.core.items.learning import Weights
from coldrec_spark.core.items.model import ItemModel
from coldrec_spark.core.kernels.vectors import (
    Array,
    Vectors,
    compress,
    flatten,
    scale_rows,
    sparse_rows,
)


@dataclass(frozen=True, kw_only=True)
class HybridEncoder(ContentEncoder):
    learned: Weights
    size: int
    popularity: float
    warm: WarmItems | None = None
    """With these, rows have `similar_ids, similarities`, and queries `seen_with, counts` too."""
    usual_pace: float | None = None
    """With this, queries have `own_ids, own_counts`, and candidates `users, recent, days`."""
    is_timed: bool = False

    @staticmethod
    def of(model: ItemModel, popularity: float) -> HybridEncoder:
        size, weights = model.settings.hybrid.audience_size, model.weights
        return HybridEncoder(
            model.content, weights.content, learned=weights, size=size, popularity=popularity
        )

    def vectors(self, batch: pa.Table, is_query: bool) -> Vectors:
        made = super().vectors(batch, is_query)
        if self.warm is not None:
            part = (self._audience if is_query else self._resemblance)(batch, self.warm)
            made = made.beside(AUDIENCE_KEYS + np.arange(len(self.warm.ids)), part)
        if self.usual_pace is None:
            return made
        constant = np.full((batch.num_rows, 1), self._constant if is_query else 1, np.float32)
        made = made.beside(np.array([warmup.POPULAR_KEY]), sp.csr_matrix(constant))
        if is_query:
            offsets, ids = flatten(batch["own_ids"])
            counts = np.asarray(flatten(batch["own_counts"])[1])
            keys, own = compress(offsets, warmup.own_keys(ids), counts)
            return made.beside(keys, warmup.own_rows(own) * np.float32(self.learned.own))
        ones = np.ones(batch.num_rows)
        made = made.beside(
            *compress(np.arange(len(ones) + 1), warmup.own_keys(batch["item_id"]), ones)
        )
        pace = warmup.pace(_numbers(batch, "recent"), _numbers(batch, "days"), self.usual_pace)
        factor = (pace**self._pace_power).astype(np.float32)
        return Vectors(made.keys, scale_rows(made.sparse, factor), made.dense * factor[:, None])

    def labels(self, batch: pa.Table, made: Vectors) -> pa.Array:
        words = super().labels(batch, made)
        if self.warm is None:
            return words
        lender = made.keys[made.sparse.indices] - AUDIENCE_KEYS
        is_lender = (lender >= 0) & (lender < len(self.warm.ids))
        chosen = np.where(is_lender, len(words) + lender, np.arange(len(words)))
        return pa.concat_arrays([words, self.warm.ids]).take(chosen)

    @property
    def _constant(self) -> float:
        lean = 2 * self.popularity - 1
        return self.learned.leading * (self.learned.popular * min(1 + lean, 1) + max(lean, 0) / 2)

    @property
    def _pace_power(self) -> float:
        return self.learned.pace_power * self.is_timed + 2 * self.popularity - 1

    def _audience(self, batch: pa.Table, warm: WarmItems) -> sp.csr_matrix:
        similar = sparse_rows(batch["similar_ids"], batch["similarities"], warm.ids)
        seen = audience.audience_rows(sparse_rows(batch["seen_with"], batch["counts"], warm.ids))
        discount = 2 * (1 - self.popularity) * self.learned.warms_up
        return audience.inherit(seen, similar, warm, self.size, discount) * np.float32(
            self.learned.audience
        )

    def _resemblance(self, batch: pa.Table, warm: WarmItems) -> sp.csr_matrix:
        similar = sparse_rows(batch["similar_ids"], batch["similarities"], warm.ids)
        if not self.learned.warms_up:
            return audience.onto_itself(similar, batch["item_id"], warm, self.size)
        if self.usual_pace is None:
            return similar
        return scale_rows(similar, warmup.inherited_share(_numbers(batch, "users")))


def _numbers(batch: pa.Table, name: str) -> Array:
    return np.asarray(batch[name].fill_null(0), np.float64)
