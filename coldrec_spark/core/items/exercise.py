"""A small task with known answers, from which `hybrid` learns its weights on the driver."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.items.audience import WarmItems
from coldrec_spark.core.kernels.text import unit_hashes
from coldrec_spark.core.kernels.vectors import Array, single

HIDDEN_SHARE = 0.2
MAX_CANDIDATES = 3000
MAX_QUERIES = 1500


@dataclass(frozen=True, eq=False)
class FirstEvents:
    """What the candidates of a replayed day had by then."""

    counts: sp.csr_matrix
    """Queries x candidates."""
    users: Array
    pace: Array


@dataclass(frozen=True, eq=False)
class Exercise:
    warm: WarmItems
    lenders: pa.Table
    """The terms of the warm items, in their order."""
    asked: Array
    """The queries' places among them."""
    candidates: pa.Table
    truth: sp.csr_matrix
    """Queries x candidates: co-views that the rest of the exercise does not hold."""
    first_events: FirstEvents | None = None

    @property
    def queries(self) -> pa.Table:
        return self.lenders.take(self.asked)


def by_hiding(sample: pa.Table, counts: sp.csr_matrix, seed: int) -> Exercise:
    """Hide all co-views of the sample's latest items, at random among those of one day."""
    draw = unit_hashes(sample["item_id"].to_pylist(), seed)
    count = min(MAX_CANDIDATES, int(np.ceil(HIDDEN_SHARE * len(draw))))
    hidden, shown = map(np.sort, np.split(np.lexsort((draw, -days_of(sample))), [count]))
    truth, lenders = counts[shown][:, hidden], sample.take(shown)
    asked = np.lexsort((draw[shown], truth.getnnz(axis=1) == 0))[:MAX_QUERIES]
    warm = WarmItems(single(lenders["item_id"]), counts[shown][:, shown])
    return Exercise(warm, lenders, asked, sample.take(hidden), truth[asked])


def days_of(terms: pa.Table) -> Array:
    return np.array(terms["_day"].cast(pa.float64()).fill_null(-np.inf))
