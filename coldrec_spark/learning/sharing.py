"""From counts of pairs to what a model keeps of them: shared users, and each item's taste."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, entry_rows
from coldrec_spark.kernels.products import times
from coldrec_spark.kernels.sparse import csr, largest_per_row, only_entries, with_data

PRIOR_USERS = 3
"""It is added to an item's users, so that two rare items are not alike for one shared user."""
TASTE_RANK, TASTE_ENTRIES, TASTE_ROUNDS = 32, 50, 4
EXACT_ITEMS = 400
"""Up to this many items, the directions are found exactly."""


class Sharing(NamedTuple):
    shared: sp.csr_matrix
    company: Array
    taste: Array


def sharing_of(pairs: sp.csr_matrix, company: Array, is_term: Array, min_users: int) -> Sharing:
    """`company` counts, for each item, the people who like it together with another.

    An item with fewer than `min_users` of those is in no pair of items, since it would give away
    their histories. Any item that is in `pairs` may go with a term.
    """
    lends, lengths = company >= min_users, np.diff(pairs.indptr)
    kind = np.where(is_term, 3, lends).astype(np.int8)
    both = kind.repeat(lengths) + kind.take(pairs.indices)  # 2: two lenders; 3 or 4: one term
    scale = (company + np.float32(PRIOR_USERS)).astype(np.float32) ** -0.5
    shared = with_data(pairs, pairs.data * (scale.repeat(lengths) * scale.take(pairs.indices)))
    is_allowed = (both >= 2) & (both <= 4) & (entry_rows(pairs.indptr) != pairs.indices)
    shared = only_entries(shared, is_allowed)
    shared = shared.maximum(shared.T).tocsr()
    lenders = np.where(lends, company, 0).astype(np.float32)
    return Sharing(_with_counted_terms(shared, scale, is_term), lenders, _taste(shared))


def _with_counted_terms(shared: sp.csr_matrix, scale: Array, is_term: Array) -> sp.csr_matrix:
    """A term says little, so its popular items are not marked down as an item's partners are."""
    if not (is_term.any() and (is_to_term := is_term[shared.indices]).any()):
        return shared
    row = entry_rows(shared.indptr)
    undone = scale[row[is_to_term]].mean() / scale[row]
    return with_data(shared, np.where(is_to_term, shared.data * undone, shared.data))


def _taste(shared: sp.csr_matrix) -> Array:
    """Each item's place among the main directions of `shared`, by subspace iteration.

    A direction counts by how far it stands above the first that is left out, so the cut is smooth.
    """
    taste, used = (
        np.zeros((shared.shape[0], TASTE_RANK), np.float32),
        np.flatnonzero(np.diff(shared.indptr)),
    )
    if (rank := min(TASTE_RANK, len(used) // 8)) < 1:
        return taste
    largest, place = largest_per_row(shared, TASTE_ENTRIES), np.cumsum(np.diff(shared.indptr) > 0)
    offsets = np.append(largest.indptr[used], largest.nnz)
    matrix = csr(largest.data, (place - 1).take(largest.indices), offsets, len(used))
    matrix = (matrix + matrix.T).tocsr()
    if len(used) <= EXACT_ITEMS:
        values, vectors = np.linalg.eigh(matrix.toarray().astype(float))
    else:
        basis = np.random.default_rng(0).standard_normal((len(used), rank + 8), np.float32)
        for _ in range(TASTE_ROUNDS):
            basis = times(matrix, basis, np.float32)
            gram = np.asarray(basis.T @ basis, float)
            lengths, turn = np.linalg.eigh(gram)
            basis = basis @ (turn / np.sqrt(lengths.clip(1e-6 * lengths[-1]))).astype(np.float32)
        values, turn = np.linalg.eigh(basis.T @ times(matrix, basis, np.float32))
        vectors = basis @ turn
    places = vectors[:, -rank:] * np.sqrt(np.maximum(values[-rank:] - max(values[-rank - 1], 0), 0))
    lengths = np.linalg.norm(places, axis=1, keepdims=True)
    taste[used, :rank] = places / (lengths + 0.1 * np.median(lengths) + 1e-6)
    return taste
