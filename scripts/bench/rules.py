"""Each rule at its worst, against the same top-k search without it, on one core."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from generators import term_counts
from kernel import best_of_three
from measure import require
from sklearn.feature_extraction.text import TfidfTransformer
from threadpoolctl import threadpool_limits

from coldrec_spark.kernels.operands import Candidates, Queries
from coldrec_spark.kernels.topk import top_k
from coldrec_spark.kernels.vectors import sparse_vectors

QUERIES, CANDIDATES, K = 2000, 80_000, 30


def main() -> None:
    rows = TfidfTransformer().fit_transform(term_counts(QUERIES + CANDIDATES, 110, 0))
    asked, offered = sparse_vectors(rows[:QUERIES]), sparse_vectors(rows[QUERIES:])
    nothing, number = sp.csr_matrix((QUERIES, CANDIDATES)), np.arange(CANDIDATES, dtype=np.int32)
    anyone, prior = Queries(asked, nothing), np.zeros(CANDIDATES)

    def seconds(queries: Queries, length: int, cap: int = 0, **rules: Any) -> float:
        candidates = Candidates(offered, prior=prior, **rules)
        took, hits = best_of_three(lambda: top_k(queries, candidates, K, cap))
        require(len(hits.rank) == length * QUERIES, f"lists of {length}")
        return took

    best = top_k(anyone, Candidates(offered), 1000)
    banned = sp.csr_matrix((np.ones(len(best.rank)), (best.query, best.candidate)), nothing.shape)
    rare = Queries(asked, nothing, match=np.zeros(QUERIES, np.int32))
    plain = seconds(anyone, K)
    for name, took in {
        "group, 3 groups": seconds(anyone, 3, 1, group=number % 3),
        "group, k groups": seconds(anyone, K, 1, group=number % K),
        "group, all but 100 in one": seconds(anyone, K, 1, group=np.minimum(number, 100)),
        "same, 10 candidates match": seconds(rare, 10, match=number // 10),
        "exclusions, the best 1,000": seconds(Queries(asked, banned), K),
    }.items():
        print(f"{name}: {took:.2f} s, {took / plain:.1f} times the plain search ({plain:.2f} s)")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
