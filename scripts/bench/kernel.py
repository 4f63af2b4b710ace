"""The top-k kernel against sparse_dot_topn, on one core: kernel.py [CATALOG.csv with `text`]"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from generators import term_counts
from measure import require
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sparse_dot_topn import sp_matmul_topn
from threadpoolctl import threadpool_limits

from coldrec_spark.kernels.operands import Candidates, Queries
from coldrec_spark.kernels.topk import top_k
from coldrec_spark.kernels.vectors import sparse_vectors

SIZE, K = 20_000, 40


def best_of_three(work: Callable[[], Any]) -> tuple[float, Any]:
    times = []
    for _ in range(3):
        start, result = time.perf_counter(), work()
        times.append(time.perf_counter() - start)
    return min(times), result


def compare(name: str, queries: sp.csr_matrix, candidates: sp.csr_matrix) -> None:
    """Both start from two CSR matrices, and build their own index."""
    nothing = sp.csr_matrix((queries.shape[0], candidates.shape[0]))
    ours, hits = best_of_three(
        lambda: top_k(
            Queries(sparse_vectors(queries), nothing), Candidates(sparse_vectors(candidates)), K
        )
    )
    theirs, found = best_of_three(
        lambda: sp_matmul_topn(queries, candidates.T.tocsr(), K, sort=True)
    )
    require(len(hits.score) == found.nnz and np.allclose(hits.score, found.data, atol=1e-5), name)
    terms = queries.nnz / queries.shape[0]
    print(
        f"{name}, {terms:.0f} terms: {ours:.2f} s against {theirs:.2f} "
        f"s: {theirs / ours:.1f} times as fast"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        both = TfidfTransformer().fit_transform(term_counts(2 * SIZE, 110, 0)).astype(np.float32)
        compare("Zipf", both[:SIZE], both[SIZE:])
        for path in sys.argv[1:]:
            both = TfidfVectorizer(dtype=np.float32).fit_transform(
                pd.read_csv(path)["text"].fillna("")
            )
            compare(path, both[:SIZE], both[-SIZE:])
