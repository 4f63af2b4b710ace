"""What every method gives: one plain object that executors, the Scorer and `evaluate` all call.

    candidates(items)   a block of candidates' vectors
    queries(rows)       the queries' vectors
    rescored            the final scores of a shortlist, if the dot product is not the last word
    reasons             what speaks for each row

`lists.recommend` makes lists from these, so no method knows a business rule.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.kernels.operands import Hits
from coldrec_spark.kernels.phrases import Phrase
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.clock import Clock
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.model.shortlists import Rescored, Shortlist
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.storable import WithoutCaches


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(WithoutCaches):
    OTHERWISE: ClassVar[str] = "similar content"
    """The reason of a row that has no other."""

    settings: JobSettings
    scales: Mapping[str, RatingScale] = field(default_factory=dict)
    """Of each log that has ratings."""
    clock: Clock = field(default_factory=Clock)

    @property
    def summary(self) -> dict[str, Any]:
        """What was learned, as JSON."""
        return {"ratings": {name: asdict(scale) for name, scale in self.scales.items()}}

    def candidates(self, items: pa.Table) -> CandidateBlock:
        """The block of these items, which have their facts and their terms."""
        raise NotImplementedError

    def queries(self, rows: pa.Table) -> Vectors:
        raise NotImplementedError

    def reasons(
        self, rows: pa.Table, vectors: Vectors, block: CandidateBlock, hits: Hits
    ) -> tuple[Array, list[Phrase]]:
        """Whether each hit is there mainly for its popularity, and what else speaks for it."""
        raise NotImplementedError

    def knows(self, ids: pa.Array) -> Array:
        """Which of a history's ids say something."""
        return np.ones(len(ids), bool)

    def with_added(self, items: pa.Table) -> Model:
        """A model that can read a history in which these items are."""
        return self

    def are_cold(self, vectors: Vectors) -> Array:
        """Which queries have scores that only order the fallback."""
        return np.zeros(len(vectors), bool)

    def shortlist(self, k: int) -> Shortlist | None:
        """What the join must find for a list of k rows, if the method scores that again."""
        return None

    def rescored(
        self, rows: pa.Table, vectors: Vectors, block: CandidateBlock, hits: Hits, factors: Array
    ) -> Rescored:
        """The hits ascend by query. Their scores hold the `factors` of boosts and showings."""
        return Rescored(hits.score, hits.score)
