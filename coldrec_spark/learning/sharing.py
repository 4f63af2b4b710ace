"""From counts of pairs to what a model keeps of them: shared users, and each item's taste."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.vectors import (
    Array,
    entry_rows,
    largest_per_row,
    only_entries,
    with_data,
)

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
    pairs, lends = pairs.maximum(pairs.T).tocsr(), company >= min_users
    row, column = entry_rows(pairs.indptr), pairs.indices
    is_allowed = np.where(
        is_term[row] | is_term[column], is_term[row] != is_term[column], lends[row] & lends[column]
    )
    scale = (company + np.float32(PRIOR_USERS)).astype(np.float32) ** -0.5
    shared = with_data(pairs, pairs.data * (scale[row] * scale[column]))
    shared = only_entries(shared, is_allowed & (row != column))
    lenders = np.where(lends, company, 0).astype(np.float32)
    return Sharing(_with_counted_terms(shared, scale, is_term), lenders, _taste(shared))


def _with_counted_terms(shared: sp.csr_matrix, scale: Array, is_term: Array) -> sp.csr_matrix:
    """A term says little, so its popular items are not marked down as an item's partners are."""
    row, is_to_term = entry_rows(shared.indptr), is_term[shared.indices]
    if not is_to_term.any():
        return shared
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
    matrix = largest_per_row(shared[used][:, used], TASTE_ENTRIES)
    matrix = (matrix + matrix.T).tocsr()
    if len(used) <= EXACT_ITEMS:
        values, vectors = np.linalg.eigh(matrix.toarray().astype(float))
    else:
        basis = np.random.default_rng(0).standard_normal((len(used), rank + 8), np.float32)
        for _ in range(TASTE_ROUNDS):
            basis = matrix @ basis
            gram = np.asarray(basis.T @ basis, float)
            lengths, turn = np.linalg.eigh(gram)
            basis = basis @ (turn / np.sqrt(lengths.clip(1e-6 * lengths[-1]))).astype(np.float32)
        values, turn = np.linalg.eigh(basis.T @ (matrix @ basis))
        vectors = basis @ turn
    places = vectors[:, -rank:] * np.sqrt(np.maximum(values[-rank:] - max(values[-rank - 1], 0), 0))
    lengths = np.linalg.norm(places, axis=1, keepdims=True)
    taste[used, :rank] = places / (lengths + 0.1 * np.median(lengths) + 1e-6)
    return taste
