"""The best simple rule: the items that most people used within the clock's window."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import Array, Index, numbers
from coldrec_spark.kernels.operands import Hits
from coldrec_spark.kernels.phrases import Phrase, said_if
from coldrec_spark.kernels.vectors import Vectors, dense_vectors
from coldrec_spark.model.activity import Activity
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.method import Model
from coldrec_spark.settings.moments import duration_text
from coldrec_spark.storable import storable


@storable
@dataclass(frozen=True, eq=False, kw_only=True)
class Trending(Model):
    items: Index
    activity: Activity

    @property
    def rule(self) -> str:
        if self.activity.now is None:
            return "most used"
        return f"most used in the last {duration_text(self.clock.window)}"

    @property
    def summary(self) -> dict[str, Any]:
        return {**super().summary, "rule": self.rule, "clock": self.clock.summary}

    def candidates(self, items: pa.Table) -> CandidateBlock:
        prior = self.activity.prior(self.items.find(items["item_id"]), numbers(items["published"]))
        return CandidateBlock.of(items, dense_vectors(np.maximum(prior, 0)[:, None]), prior)

    def queries(self, rows: pa.Table) -> Vectors:
        return dense_vectors(np.ones((rows.num_rows, 1)))

    def reasons(
        self, rows: pa.Table, vectors: Vectors, block: CandidateBlock, hits: Hits
    ) -> tuple[Array, list[Phrase]]:
        is_recent = hits.score > 0.5
        return ~is_recent, [said_if(is_recent, f"one of the {self.rule}")]
