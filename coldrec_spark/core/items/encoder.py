"""Items as the vectors of the top-k join: their content, and then their audience."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.content import ContentEncoder
from coldrec_spark.core.items import audience
from coldrec_spark.core.items.audience import WarmItems
from coldrec_spark.core.items.reasons import AUDIENCE_KEYS
from coldrec_spark.core.kernels.vectors import Vectors, sparse_rows


@dataclass(frozen=True, kw_only=True)
class AudienceEncoder(ContentEncoder):
    """Rows have `similar_ids, similarities`, and queries `seen_with, counts` too."""

    warm: WarmItems
    weight: float
    size: int

    def vectors(self, batch: pa.Table, is_query: bool) -> Vectors:
        """A candidate gains A[t], and a query its audience."""
        made, warm = super().vectors(batch, is_query), self.warm
        part = sparse_rows(batch["similar_ids"], batch["similarities"], warm.ids)
        if is_query:
            seen = audience.audience_rows(
                sparse_rows(batch["seen_with"], batch["counts"], warm.ids)
            )
            part = audience.inherit(seen, part, warm.y, self.size) * np.float32(self.weight)
        else:
            part = audience.resemblance(part, batch["item_id"], warm, self.size)
        keys = np.append(made.keys, AUDIENCE_KEYS + np.arange(len(warm.ids)))
        return Vectors(keys, sp.hstack([made.sparse, part], format="csr"), made.dense)

    def labels(self, batch: pa.Table, made: Vectors) -> pa.Array:
        words = super().labels(batch, made)
        lender = made.keys[made.sparse.indices] - AUDIENCE_KEYS
        chosen = np.where(lender >= 0, len(words) + lender, np.arange(len(words)))
        return pa.concat_arrays([words, self.warm.ids]).take(chosen)
