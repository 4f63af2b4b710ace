"""`rules.near` and `variants`, against the same top-k join without them, on one core."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from generators import term_counts
from sklearn.feature_extraction.text import TfidfTransformer
from threadpoolctl import threadpool_limits

from coldrec_spark.kernels.operands import Candidates, Queries
from coldrec_spark.kernels.topk import top_k
from coldrec_spark.kernels.vectors import sparse_vectors
from coldrec_spark.model.rules.distance import item_spots, query_spots
from coldrec_spark.settings.rules import Near

QUERIES, CANDIDATES = 2000, 50_000


def places(count: int, seed: int) -> pa.Table:
    """They are spread evenly over a country of about 900 by 600 km."""
    random = np.random.default_rng(seed)
    return pa.table(
        {"latitude": random.uniform(47, 55, count), "longitude": random.uniform(6, 15, count)}
    )


def main(terms: int, k: int, is_for_shortlists: bool) -> None:
    rows = TfidfTransformer().fit_transform(term_counts(QUERIES + CANDIDATES, terms, 0))
    asked, offered = sparse_vectors(rows[:QUERIES]), sparse_vectors(rows[QUERIES:])
    anywhere = Queries(asked, sp.csr_matrix((QUERIES, CANDIDATES)))
    placed = Queries(asked, anywhere.excluded, spots=query_spots(places(QUERIES, 0)))
    plain = Candidates(
        offered, np.random.default_rng(2).random(CANDIDATES), is_for_shortlists=is_for_shortlists
    )
    number = np.arange(CANDIDATES, dtype=np.int32)

    def seconds(queries: Queries, cap: int = 0, **rules: Any) -> float:
        """The best of three, in the process's own CPU time."""
        candidates, took = plain.changed(**rules), []
        for _ in range(3):
            start = time.process_time()
            top_k(queries, candidates, k, cap)
            took.append(time.process_time() - start)
        return min(took)

    usual = seconds(anywhere)
    found = {
        f"near, {km} km": seconds(placed, spots=item_spots(places(CANDIDATES, 1), Near(km=km)))
        for km in (5, 50, 500)
    }
    found["variants, 3 each"] = seconds(anywhere, product=number // 3)
    found["variants and a group"] = seconds(anywhere, 2, product=number // 3, group=number // 60)
    print(f"{terms} terms, {k} rows: the plain join takes {usual:.2f} s")
    for name, took in found.items():
        print(f"  {name}: {took / usual:.2f} times that", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(terms=110, k=30, is_for_shortlists=False)
        main(terms=20, k=30, is_for_shortlists=False)
        main(terms=20, k=100, is_for_shortlists=True)
