"""Exact top-k dot products of a batch of queries against one block of candidates.

Every list follows one total order: candidates with a positive score, by score and then by
id, and after them the rest with score 0, by prior and then by id. Rules pick from that order
greedily, so the lists of several blocks merge into the list of their union.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

import numpy as np

from coldrec_spark.kernels import switch
from coldrec_spark.kernels.operands import PAIRS_AT_A_TIME, Candidates, Contributions, Hits, Queries
from coldrec_spark.kernels.vectors import Array, Vectors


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
    query, rank = np.nonzero(rows >= 0)
    return Hits(query, (rank + 1).astype(np.int32), rows[query, rank], scores[query, rank])


def contributions(
    queries: Vectors,
    candidates: Vectors,
    query: Array,
    candidate: Array,
    starts: Sequence[int] = (),
    count: int = 0,
) -> list[Contributions]:
    """What the sparse parts add to the given pairs' scores. The keys in `starts` divide the columns
    into ranges, and each range has its own sums and its own `count` largest entries."""
    edges = np.searchsorted(candidates.keys, np.array(starts, np.int64))
    sums = np.zeros((len(edges) + 1, len(query)))
    entries = np.full((*sums.shape, count), -1, np.int32)
    pairs = (query.astype(np.int64), candidate.astype(np.int64))
    _kernel().add_up(queries.onto(candidates.keys), candidates.sparse, pairs, edges, sums, entries)
    return [Contributions(*own, candidates) for own in zip(sums, entries, strict=True)]


def dense_scores(queries: Array, candidates: Array, query: Array, candidate: Array) -> Array:
    """What the dense parts add to the given pairs' scores."""
    scores = np.zeros(len(query))
    for start in range(0, len(query) * bool(queries.size and candidates.size), PAIRS_AT_A_TIME):
        part = slice(start, start + PAIRS_AT_A_TIME)
        scores[part] = np.einsum("ij,ij->i", queries[query[part]], candidates[candidate[part]])
    return scores


def pair_scores(queries: Vectors, candidates: Vectors, query: Array, candidate: Array) -> Array:
    """The dot product of each given pair of rows."""
    (sparse,) = contributions(queries, candidates, query, candidate)
    return np.asarray(sparse.sums + dense_scores(queries.dense, candidates.dense, query, candidate))


def _kernel() -> ModuleType:
    return import_module(f"coldrec_spark.kernels.topk_{'numba' if switch.uses_numba else 'plain'}")
