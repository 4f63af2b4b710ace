"""Exact top-k dot products of a batch of queries against one block of candidates.

Every list follows one total order: candidates with a positive score, by score and then by
id, and after them the rest with score 0, by prior and then by id. Rules pick from that order
greedily, so the lists of several blocks merge into the list of their union.
"""

from __future__ import annotations

from importlib import import_module
from types import ModuleType

import numpy as np

from coldrec_spark.kernels import switch
from coldrec_spark.kernels.arrays import Array, fixed
from coldrec_spark.kernels.operands import PAIRS_AT_A_TIME, Candidates, Contributions, Hits, Queries
from coldrec_spark.kernels.vectors import Vectors


def top_k(
    queries: Queries, candidates: Candidates, k: int, cap: int = 0, scale: Array | None = None
) -> Hits:
    """The first k allowed candidates of each query, at most `cap` (if not 0) from one group.

    `scale` multiplies each candidate's scores, and 0 strikes it out.
    """
    if len(queries.spots) and len(candidates.spots) != len(candidates.vectors):
        raise ValueError("Queries that have spots need candidates that have spots.")
    if len(candidates.product) and not (cap and len(candidates.group)):
        candidates, cap = candidates.by_product, 1
    k = min(k, len(candidates.vectors))
    rows = np.full((len(queries.vectors), k), -1, np.int32)
    scores = np.zeros(rows.shape)
    if rows.size:
        _kernel().fill(
            queries,
            candidates,
            np.zeros(0, "f4") if scale is None else scale,
            cap or k,
            rows,
            scores,
        )
    ranks = np.empty(rows.shape, np.int32)
    ranks[:] = np.arange(1, k + 1)
    hits = Hits(np.arange(len(rows)).repeat(k), ranks.ravel(), rows.ravel(), scores.ravel())
    return hits if rows.min(initial=0) >= 0 else hits.take(hits.candidate >= 0)


def contributions(
    queries: Vectors, candidates: Vectors, query: Array, candidate: Array, count: int = 0
) -> Contributions:
    """What the sparse parts add to the given pairs' scores, and the `count` largest products."""
    sums, columns = np.zeros(len(query)), np.full((len(query), count), -1, np.int32)
    pairs = (fixed(query, np.int64), fixed(candidate, np.int64))
    _kernel().add_up(queries.onto(candidates.keys), candidates.sparse, pairs, sums, columns)
    return Contributions(sums, columns, candidates.keys)


def dense_scores(queries: Array, candidates: Array, query: Array, candidate: Array) -> Array:
    """What the dense parts add to the given pairs' scores."""
    scores = np.zeros(len(query))
    for start in range(0, len(query) * bool(queries.size and candidates.size), PAIRS_AT_A_TIME):
        part = slice(start, start + PAIRS_AT_A_TIME)
        scores[part] = np.einsum("ij,ij->i", queries[query[part]], candidates[candidate[part]])
    return scores


def pair_scores(queries: Vectors, candidates: Vectors, query: Array, candidate: Array) -> Array:
    """The dot product of each given pair of rows."""
    sparse = contributions(queries, candidates, query, candidate)
    return np.asarray(sparse.sums + dense_scores(queries.dense, candidates.dense, query, candidate))


def _kernel() -> ModuleType:
    return import_module(f"coldrec_spark.kernels.topk_{'numba' if switch.uses_numba else 'plain'}")
