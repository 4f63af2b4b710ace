"""Exact top-k dot products of a batch of queries against one block of candidates.

Every list follows one total order: candidates with a positive score, by score and then by
id, and after them the rest with score 0, by prior and then by id. Rules pick from that order
greedily, so the lists of several blocks merge into the list of their union.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.core.kernels.vectors import Array, Vectors, flatten, keep_entries, lookup, single

Kernel = Literal["numba", "scipy"]
ANY = -1  # a query that asks for no match key; a candidate that is in no group
NO_SUCH_KEY = -2
# A byte for every candidate costs about as much to add as postings for this share of them.
COMMON_SHARE = 0.08


class CommonTerms(NamedTuple):
    """Term t's values, rounded up to bytes: `levels[slots[t]] * steps[slots[t]]`."""

    slots: Array
    """-1 for a term that is rare, or has a negative value."""
    levels: Array
    steps: Array


@dataclass
class Candidates:
    """A block in id order, so that the smaller row wins a tie. Absent rules are empty arrays."""

    vectors: Vectors
    factor: Array = field(default_factory=lambda: np.zeros(0))
    prior: Array = field(default_factory=lambda: np.zeros(0))
    match: Array = field(default_factory=lambda: np.zeros(0, np.int32))
    group: Array = field(default_factory=lambda: np.zeros(0, np.int32))

    @cached_property
    def postings(self) -> sp.csr_matrix:
        return self.vectors.sparse.T.tocsr()

    @cached_property
    def common(self) -> CommonTerms:
        """Bound: 1 / COMMON_SHARE bytes for each of the postings."""
        postings, size = self.postings, len(self.vectors)
        terms = np.flatnonzero(np.diff(postings.indptr) > COMMON_SHARE * size)
        slots = np.full(postings.shape[0], -1, np.int32)
        levels, steps = np.zeros((len(terms), size), np.uint8), np.zeros(len(terms), np.float32)
        for slot, term in enumerate(terms):
            span = slice(postings.indptr[term], postings.indptr[term + 1])
            values = postings.data[span]
            if values.min() >= 0 and values.max() > 1e-30:
                slots[term], steps[slot] = slot, values.max() / 254
                levels[slot, postings.indices[span]] = np.ceil(values / steps[slot])
        return CommonTerms(slots, levels, steps)

    @cached_property
    def largest_norm(self) -> float:
        return float(self.vectors.norms().max(initial=0))

    @cached_property
    def fallback_order(self) -> Array:
        """Empty without a prior: lists then hold positive scores only."""
        return np.argsort(-self.prior, kind="stable")


@dataclass
class Queries:
    """`excluded` marks candidate rows; `match` holds the candidates' codes, or ANY."""

    vectors: Vectors
    excluded: sp.csr_matrix
    factor: Array = field(default_factory=lambda: np.zeros(0))
    match: Array = field(default_factory=lambda: np.zeros(0, np.int32))


class Hits(NamedTuple):
    """One entry for each recommended row, in query order and then in rank order."""

    query: Array
    rank: Array
    candidate: Array
    score: Array


def top_k(
    queries: Queries, candidates: Candidates, k: int, cap: int = 0, kernel: Kernel = "numba"
) -> Hits:
    """The first k allowed candidates of each query, at most `cap` (if not 0) from one group."""
    if kernel == "numba":
        from coldrec_spark.core.kernels.topk_numba import search
    else:
        from coldrec_spark.core.kernels.topk_plain import search
    k = min(k, len(candidates.vectors))
    rows = np.full((len(queries.vectors), k), -1, np.int32)
    scores = np.zeros(rows.shape)
    if rows.size:
        search(queries, candidates, cap or k, rows, scores)
    query, rank = np.nonzero(rows >= 0)
    return Hits(query, (rank + 1).astype(np.int32), rows[query, rank], scores[query, rank])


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
        match = np.zeros(0, np.int32)
        if "match" in table.column_names:
            match = lookup(table["match"], self.match_keys)
            match = np.where(match < 0, NO_SUCH_KEY, match).astype(np.int32)
            match[np.asarray(table["match"].is_null())] = ANY
        return Queries(Vectors.from_arrow(table), excluded, _numbers(table, "factor"), match)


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
