"""Exact top-k dot products of a batch of queries against one block of candidates.

Every list follows one total order: candidates with a positive score, by score and then by
id, and after them the rest with score 0, by prior and then by id. Rules pick from that order
greedily, so the lists of several blocks merge into the list of their union.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.core.kernels.operands import ANY, NO_SUCH_KEY, Candidates, Hits, Kernel, Queries
from coldrec_spark.core.kernels.vectors import (
    Array,
    Vectors,
    entry_rows,
    flatten,
    keep_entries,
    lists,
    lookup,
    single,
)


def top_k(
    queries: Queries, candidates: Candidates, k: int, cap: int = 0, kernel: Kernel = "numba"
) -> Hits:
    """The first k allowed candidates of each query, at most `cap` (if not 0) from one group."""
    if kernel == "numba":
        from coldrec_spark.core.kernels.topk_numba import fill
    else:
        from coldrec_spark.core.kernels.topk_plain import fill
    k = min(k, len(candidates.vectors))
    rows = np.full((len(queries.vectors), k), -1, np.int32)
    scores = np.zeros(rows.shape)
    if rows.size:
        fill(queries, candidates, cap or k, rows, scores)
    query, rank = np.nonzero(rows >= 0)
    return Hits(query, (rank + 1).astype(np.int32), rows[query, rank], scores[query, rank])


def pair_products(
    queries: sp.csr_matrix,
    candidates: sp.csr_matrix,
    query: Array,
    candidate: Array,
    kernel: Kernel,
) -> sp.csr_matrix:
    """A row for each given pair of rows: their products column by column, without zeros."""
    if kernel == "numba":
        from coldrec_spark.core.kernels.topk_numba import products

        return products(queries, candidates, query, candidate)
    return queries[query].multiply(candidates[candidate]).tocsr()


def pair_scores(queries: Vectors, candidates: Vectors, query: Array, candidate: Array) -> Array:
    """The dot product of each given pair of rows, in float64."""
    sparse = queries.onto(candidates.keys).astype(np.float64)
    scores = np.zeros(len(query))
    for start in range(0, len(query), 20_000):
        part = slice(start, start + 20_000)
        left, right = query[part], candidate[part]
        scores[part] = sparse[left].multiply(candidates.sparse[right]).sum(axis=1).A1
        if queries.dense.shape[1] and candidates.dense.shape[1]:
            products = queries.dense[left].astype(np.float64) * candidates.dense[right]
            scores[part] += products.sum(axis=1)
    return scores


class Block:
    """Candidates read from Arrow, with what it takes to translate a batch of queries."""

    def __init__(self, table: pa.Table) -> None:
        table = table.sort_by("id")
        self.ids = single(table["id"])
        self.match_keys, match = _codes(table, "match")
        self.candidates = Candidates(
            Vectors.from_arrow(table),
            _numbers(table, "factor"),
            _numbers(table, "prior"),
            match,
            _codes(table, "group")[1],
        )
        self.labels = _labels(table, self.candidates.vectors)

    def queries(self, table: pa.Table) -> Queries:
        excluded = sp.csr_matrix((table.num_rows, len(self.ids)), dtype=bool)
        if "exclude" in table.column_names:
            offsets, ids = flatten(table["exclude"])
            rows = lookup(ids, self.ids)
            named = sp.csr_matrix((np.ones(len(rows), bool), rows, offsets), excluded.shape)
            excluded = keep_entries(named, rows >= 0, rows, len(self.ids))
        if "only" in table.column_names:  # a byte for each pair, so it is for single queries
            offsets, ids = flatten(table["only"])
            rows, is_out = lookup(ids, self.ids), np.ones(excluded.shape, bool)
            is_out[entry_rows(offsets)[rows >= 0], rows[rows >= 0]] = False
            excluded = sp.csr_matrix(is_out | excluded.toarray())
        match = np.zeros(0, np.int32)
        if "match" in table.column_names:
            match = lookup(table["match"], self.match_keys)
            match = np.where(match < 0, NO_SUCH_KEY, match).astype(np.int32)
            match[np.asarray(table["match"].is_null())] = ANY
        return Queries(Vectors.from_arrow(table), excluded, _numbers(table, "factor"), match)


Explainer: TypeAlias = Callable[[pa.Table, Vectors, Block, Hits], pa.Array]


def search(
    batch: pa.Table, block: Block, k: int, cap: int, kernel: Kernel, explain: Explainer | None
) -> dict[str, pa.Array | Array]:
    """The lists of a batch of queries: `query_id, rank, item_id, score, prior, reasons`."""
    asked, prior = block.queries(batch), block.candidates.prior
    hits = top_k(asked, block.candidates, k, cap, kernel)
    nothing = pa.nulls(len(hits.rank), pa.list_(pa.string()))
    return {
        "query_id": batch["id"].take(hits.query),
        "rank": hits.rank,
        "item_id": block.ids.take(hits.candidate),
        "score": hits.score,
        "prior": prior[hits.candidate] if len(prior) else np.zeros(len(hits.rank)),
        "reasons": explain(batch, asked.vectors, block, hits) if explain else nothing,
    }


def nearest_lists(batch: pa.Table, block: Block, k: int, kernel: Kernel) -> dict[str, pa.Array]:
    """`id, ids, scores`: a row for each query whose list is not empty."""
    hits = top_k(block.queries(batch), block.candidates, k, 0, kernel)
    starts = np.flatnonzero(hits.rank == 1)
    offsets = np.append(starts, len(hits.rank))
    return {
        "id": batch["id"].take(hits.query[starts]),
        "ids": lists(offsets, block.ids.take(hits.candidate)),
        "scores": lists(offsets, hits.score),
    }


class Labels(NamedTuple):
    """The name of each sparse entry: `names[codes[row, column] - 1]`."""

    names: pa.Array
    codes: sp.csr_matrix

    def at(self, rows: Array, columns: Array) -> Array:
        """The position in `names` of each entry's name; -1 for no name, and for column -1."""
        found = np.full(len(rows), -1)
        if (given := columns >= 0).any():
            found[given] = np.asarray(self.codes[rows[given], columns[given]]).ravel() - 1
        return found


def _labels(table: pa.Table, vectors: Vectors) -> Labels | None:
    """`labels` is aligned with `indices`, which must then ascend within each row."""
    if "labels" not in table.column_names:
        return None
    encoded = pc.dictionary_encode(flatten(table["labels"])[1])
    codes = np.asarray(encoded.indices.fill_null(-1)) + 1
    sparse = vectors.sparse
    return Labels(
        encoded.dictionary, sp.csr_matrix((codes, sparse.indices, sparse.indptr), sparse.shape)
    )


def _numbers(table: pa.Table, name: str) -> Array:
    return np.array(table[name], np.float64) if name in table.column_names else np.zeros(0)


def _codes(table: pa.Table, name: str) -> tuple[pa.Array, Array]:
    if name not in table.column_names:
        return pa.array([], pa.string()), np.zeros(0, np.int32)
    encoded = pc.dictionary_encode(single(table[name]))
    return encoded.dictionary, np.array(encoded.indices.fill_null(ANY), np.int32)
