"""The top-k kernel in plain SciPy: the Numba kernel's twin, for clusters without Numba."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np

from coldrec_spark.kernels.operands import ANY, Candidates, Queries
from coldrec_spark.kernels.vectors import Array


def fill(
    queries: Queries, candidates: Candidates, scale: Array, cap: int, rows: Array, scores: Array
) -> None:
    """Fill `rows` and `scores`, both queries x k, scoring every candidate in float64."""
    sparse = queries.vectors.onto(candidates.vectors.keys).astype(np.float64)
    postings = candidates.postings.astype(np.float64)
    dense = candidates.vectors.dense.astype(np.float64)
    for q in range(len(rows)):
        score = (sparse[q] @ postings).toarray()[0]
        if dense.shape[1] and queries.vectors.dense.shape[1]:
            # Unlike BLAS, einsum gives equal rows equal sums wherever they stand.
            score += np.einsum("ij,j->i", dense, queries.vectors.dense[q].astype(np.float64))
        factor = scale.astype(np.float64) if len(scale) else np.ones(len(score))
        span = slice(*queries.excluded.indptr[q : q + 2])
        np.multiply.at(
            factor, queries.excluded.indices[span], 1 - queries.excluded.data[span].astype(float)
        )
        score, allowed = score * factor, factor > 0
        if len(queries.match) and queries.match[q] != ANY:
            allowed &= candidates.match == queries.match[q]
        scored = np.flatnonzero(allowed & (score > 0))
        rest = candidates.fallback_order[(allowed & (score <= 0))[candidates.fallback_order]]
        order = np.concatenate([scored[np.argsort(-score[scored], kind="stable")], rest])
        chosen = list(islice(_within_cap(order, candidates.group, cap), rows.shape[1]))
        rows[q, : len(chosen)] = chosen
        scores[q, : len(chosen)] = np.maximum(score[chosen], 0)


def _within_cap(order: Array, group: Array, cap: int) -> Iterator[int]:
    taken: Counter[int] = Counter()
    for row in order:
        if len(group) and group[row] != ANY:
            taken[group[row]] += 1
            if taken[group[row]] > cap:
                continue
        yield row
