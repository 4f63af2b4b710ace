"""The items that a row resembles most: the Scorer's side of `features.similar`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.content import ContentEncoder
from coldrec_spark.core.kernels.operands import Kernel, Queries
from coldrec_spark.core.kernels.topk import Block, top_k
from coldrec_spark.core.kernels.vectors import lists, lookup


@dataclass(frozen=True)
class Lookalikes:
    lenders: Block
    encoder: ContentEncoder
    count: int
    kernel: Kernel

    def added_to(self, terms: pa.Table) -> pa.Table:
        """With `similar_ids` and `similarities`."""
        itself, ids = lookup(terms["item_id"], self.lenders.ids), self.lenders.ids
        marks = (
            np.ones((itself >= 0).sum(), np.float32),
            itself[itself >= 0],
            np.append(0, np.cumsum(itself >= 0)),
        )
        queries = Queries(
            self.encoder.vectors(terms, True), sp.csr_matrix(marks, (len(itself), len(ids)))
        )
        hits = top_k(queries, self.lenders.candidates, self.count, 0, self.kernel)
        offsets = np.searchsorted(hits.query, np.arange(len(itself) + 1))
        terms = terms.append_column("similar_ids", lists(offsets, ids.take(hits.candidate)))
        return terms.append_column("similarities", lists(offsets, hits.score))
