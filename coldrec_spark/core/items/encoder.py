"""Items as the vectors of `hybrid`'s top-k join:

score(q, t) = (content + inherited audience + own co-views + a constant) * pace(t) ^ power
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.core.content import ContentEncoder
from coldrec_spark.core.items import audience, tail, warmup
from coldrec_spark.core.items.audience import AUDIENCE_KEYS, WarmItems
from coldrec_spark.core.items.learning import Weights
from coldrec_spark.core.items.model import ItemModel
from coldrec_spark.core.kernels.text import keys_above
from coldrec_spark.core.kernels.vectors import (
    Array,
    Vectors,
    compress,
    flatten,
    reciprocal,
    row_squares,
    scale_rows,
    sparse_rows,
)


@dataclass(frozen=True, kw_only=True)
class HybridEncoder(ContentEncoder):
    learned: Weights
    size: int
    popularity: float
    warm: WarmItems | None = None
    """With these, rows have `similar_ids, similarities`, and queries `seen_with, counts` too.

    Rows may also have `tail_ids`: queries with `tail_counts`, candidates with `tail_similarities`.
    """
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
            made = (self._audience if is_query else self._resemblance)(made, batch, self.warm)
        if self.usual_pace is None:
            return made
        constant = np.full((batch.num_rows, 1), self._constant if is_query else 1, np.float32)
        made = made.beside(np.array([warmup.POPULAR_KEY]), sp.csr_matrix(constant))
        if is_query:
            offsets, ids = flatten(batch["own_ids"])
            counts = np.asarray(flatten(batch["own_counts"])[1])
            keys, own = compress(offsets, keys_above(ids, warmup.OWN_KEYS), counts)
            return made.beside(keys, warmup.own_rows(own) * np.float32(self.learned.own))
        ones, keys = np.ones(batch.num_rows), keys_above(batch["item_id"], warmup.OWN_KEYS)
        made = made.beside(*compress(np.arange(len(ones) + 1), keys, ones))
        pace = warmup.pace(_numbers(batch, "recent"), _numbers(batch, "days"), self.usual_pace)
        factor = (pace**self._pace_power).astype(np.float32)
        return Vectors(made.keys, scale_rows(made.sparse, factor), made.dense * factor[:, None])

    def labels(self, batch: pa.Table, made: Vectors) -> pa.Array:
        words = super().labels(batch, made)
        if self.warm is None:
            return words
        keys = made.keys[made.sparse.indices]
        if "tail_ids" in batch.column_names:
            words = pc.coalesce(tail.lenders(batch, keys), words)
        lender = keys - AUDIENCE_KEYS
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

    def _audience(self, made: Vectors, batch: pa.Table, warm: WarmItems) -> Vectors:
        similar = sparse_rows(batch["similar_ids"], batch["similarities"], warm.ids)
        logs = sparse_rows(batch["seen_with"], batch["counts"], warm.ids).log1p()
        squares, weight = row_squares(logs), np.float32(self.learned.audience)
        if has_tail := "tail_ids" in batch.column_names:
            keys, counts = tail.rows(batch, "tail_counts")
            squares = squares + row_squares(counts.log1p())
        unit = reciprocal(np.sqrt(squares))
        discount = 2 * (1 - self.popularity) * self.learned.warms_up
        inherited = audience.inherit(scale_rows(logs, unit), similar, warm, self.size, discount)
        made = made.beside(warm.keys, inherited * weight)
        return made.beside(keys, scale_rows(counts.log1p(), unit * weight)) if has_tail else made

    def _resemblance(self, made: Vectors, batch: pa.Table, warm: WarmItems) -> Vectors:
        similar = sparse_rows(batch["similar_ids"], batch["similarities"], warm.ids)
        if not self.learned.warms_up:
            moved = audience.onto_itself(similar, batch["item_id"], warm, self.size)
            return made.beside(warm.keys, moved)
        users = np.zeros(batch.num_rows) if self.usual_pace is None else _numbers(batch, "users")
        share = warmup.inherited_share(users)
        made = made.beside(warm.keys, scale_rows(similar, share))
        if "tail_ids" not in batch.column_names:
            return made
        keys, similar = tail.rows(batch, "tail_similarities")
        return made.beside(keys, scale_rows(similar, share))


def _numbers(batch: pa.Table, name: str) -> Array:
    return np.asarray(batch[name].fill_null(0), np.float64)
