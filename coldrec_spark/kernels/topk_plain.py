"""The top-k kernel in plain SciPy: the Numba kernel's twin, for clusters without Numba."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, entry_rows, places, spans
from coldrec_spark.kernels.operands import ANY, PAIRS_AT_A_TIME, Candidates, Queries, are_near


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
        if len(queries.spots):
            allowed &= are_near(queries.spots[q], candidates.spots)
        scored = np.flatnonzero(allowed & (score > 0))
        rest = candidates.fallback_order[(allowed & (score <= 0))[candidates.fallback_order]]
        order = np.concatenate([scored[np.argsort(-score[scored], kind="stable")], rest])
        firsts = _within_cap(order, candidates.product, 1)
        chosen = list(islice(_within_cap(firsts, candidates.group, cap), rows.shape[1]))
        rows[q, : len(chosen)] = chosen
        scores[q, : len(chosen)] = np.maximum(score[chosen], 0)


def _within_cap(order: Iterable[int], group: Array, cap: int) -> Iterator[int]:
    taken: Counter[int] = Counter()
    for row in order:
        if len(group) and group[row] != ANY:
            taken[group[row]] += 1
            if taken[group[row]] > cap:
                continue
        yield row


def add_up(
    queries: sp.csr_matrix,
    candidates: sp.csr_matrix,
    pairs: tuple[Array, Array],
    sums: Array,
    columns: Array,
) -> None:
    for start in range(0, len(pairs[0]) * bool(queries.nnz), PAIRS_AT_A_TIME):
        own, ends = spans(candidates.indptr, pairs[1][start : start + PAIRS_AT_A_TIME])
        pair, column = start + entry_rows(ends), candidates.indices[own]
        weights = np.asarray(queries[pairs[0][pair], column]).ravel() if len(own) else own
        products = weights * candidates.data[own]
        np.add.at(sums, pair, products)
        order = np.lexsort((-products, pair))
        place = places(pair[order])
        is_kept = (place < columns.shape[1]) & (products[order] > 0)
        columns[pair[order[is_kept]], place[is_kept]] = column[order[is_kept]]
