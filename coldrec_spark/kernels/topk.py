"""Exact top-k dot products of a batch of queries against one block of candidates.

Every list follows one total order: candidates with a positive score, by score and then by
id, and after them the rest with score 0, by prior and then by id. Rules pick from that order
greedily, so the lists of several blocks merge into the list of their union.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels import switch
from coldrec_spark.kernels.operands import Candidates, Hits, Queries
from coldrec_spark.kernels.vectors import Array, Vectors, row_sums

PAIRS_AT_A_TIME = 20_000


def top_k(
    queries: Queries, candidates: Candidates, k: int, cap: int = 0, scale: Array | None = None
) -> Hits:
    """The first k allowed candidates of each query, at most `cap` (if not 0) from one group.

    `scale` multiplies each candidate's scores, and 0 strikes it out.
    """
    if switch.uses_numba:
        from coldrec_spark.kernels.topk_numba import fill
    else:
        from coldrec_spark.kernels.topk_plain import fill
    k = min(k, len(candidates.vectors))
    rows = np.full((len(queries.vectors), k), -1, np.int32)
    scores = np.zeros(rows.shape)
    if rows.size:
        fill(
            queries,
            candidates,
            np.zeros(0, "f4") if scale is None else scale,
            cap or k,
            rows,
            scores,
        )
    query, rank = np.nonzero(rows >= 0)
    return Hits(query, (rank + 1).astype(np.int32), rows[query, rank], scores[query, rank])


def pair_products(
    queries: sp.csr_matrix, candidates: sp.csr_matrix, query: Array, candidate: Array
) -> sp.csr_matrix:
    """A row for each given pair of rows: their products column by column, without zeros."""
    if switch.uses_numba:
        from coldrec_spark.kernels.topk_numba import products

        return products(queries, candidates, query, candidate)
    return queries[query].multiply(candidates[candidate]).tocsr()


def pair_scores(queries: Vectors, candidates: Vectors, query: Array, candidate: Array) -> Array:
    """The dot product of each given pair of rows."""
    sparse, scores = queries.onto(candidates.keys), np.zeros(len(query))
    for start in range(0, len(query), PAIRS_AT_A_TIME):
        part = slice(start, start + PAIRS_AT_A_TIME)
        left, right = query[part], candidate[part]
        products = pair_products(sparse, candidates.sparse, left, right)
        scores[part] = row_sums(products, products.data)
        if queries.dense.shape[1] and candidates.dense.shape[1]:
            scores[part] += np.einsum("ij,ij->i", queries.dense[left], candidates.dense[right])
    return scores


def first_columns(fits: Array, floor: float, factors: Array, count: int) -> Array:
    """Of each row of `(fits + floor) * factors`, the largest first, and of equals the first."""
    fits, factors = (np.require(one, np.float32, ["C", "W"]) for one in (fits, factors))
    if switch.uses_numba:
        from coldrec_spark.kernels.topk_numba import first_columns

        return np.asarray(first_columns(fits, np.float32(floor), factors, count))
    return np.argsort(-(fits + np.float32(floor)) * factors, axis=1, kind="stable")[:, :count]
