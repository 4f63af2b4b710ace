"""Sums of users' rows: by item, which gives co-use, and by term, which gives profiles."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.content import Content
from coldrec_spark.core.kernels.vectors import (
    Array,
    Vectors,
    compress,
    entry_rows,
    largest_per_row,
    only_entries,
    reciprocal,
    scale_rows,
    unit_rows,
)

PRODUCTS_AT_A_TIME = 4_000_000
# A dense vector becomes one term in each of TABLES partitions by PLANES random hyperplanes.
TABLES, PLANES = 24, 6


def strongest(likes: sp.csr_matrix, users: Array, count: int) -> sp.csr_matrix:
    """Each user's `count` most telling likes. `users` is each item's number of users."""
    if np.diff(likes.indptr).max(initial=0) <= count:
        return likes
    return likes.multiply(largest_per_row(damped(likes, users, 0.25), count) > 0).tocsr()


def damped(matrix: sp.csr_matrix, users: Array, power: float) -> sp.csr_matrix:
    """Each item's column divided by a power of its number of users."""
    data = matrix.data * reciprocal(users[matrix.indices] ** power)
    return sp.csr_matrix((data.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)


def co_use(
    members: sp.csr_matrix, items: Array, likes: sp.csr_matrix, users: Array, count: int
) -> sp.csr_matrix:
    """The rows of C for some items. `members` is those items x the users that are summed.

    C[i, j] sums 1 / sqrt(the user's items x j's users) over the users of both.
    """
    rows = scale_rows(damped(likes, users, 0.5), reciprocal(np.sqrt(np.diff(likes.indptr))))
    return unit_rows(_largest_sums(members, rows, count, items))


def profiles(
    members: sp.csr_matrix, holders: Array, likes: sp.csr_matrix, count: int
) -> sp.csr_matrix:
    """The profiles of some terms. `members` is those terms x a sample of their `holders`.

    A user counts by the term's share of their fields, which is the square of its entry. A
    profile is the mean row times holders^(3/4): a term that more users hold says more, but not
    so much that a country drowns a town.
    """
    sums = _largest_sums(members.power(2), likes, count, np.full(members.shape[0], -1))
    return scale_rows(sums, holders**0.75 * reciprocal(np.diff(members.indptr)))


def _largest_sums(
    members: sp.csr_matrix, rows: sp.csr_matrix, count: int, skipped: Array
) -> sp.csr_matrix:
    """The largest entries of members x rows, without each row's `skipped` column.

    The sums are in float64, so that the order of the users does not show in float32.
    """
    members, rows = members.astype(np.float64), rows.astype(np.float64)
    products = np.cumsum((members != 0) @ np.diff(rows.indptr).astype(np.int64))
    cuts = np.flatnonzero(np.diff(products // PRODUCTS_AT_A_TIME)) + 1
    parts = []
    for part in np.split(np.arange(members.shape[0]), cuts):
        sums = (members[part] @ rows).astype(np.float32)
        is_other = sums.indices != skipped[part][entry_rows(sums.indptr)]
        parts.append(largest_per_row(only_entries(sums, is_other), count))
    return sp.vstack(parts, format="csr").sorted_indices()


def field_terms(content: Content, users: pa.Table) -> Vectors:
    """Users' terms. They stand on both sides, so each takes a weight's root."""
    roots = {name: weight**0.5 for name, weight in content.safe_weights.items()}
    return as_terms(content.vectors(users, roots, True))


def as_terms(fields: Vectors) -> Vectors:
    """Content vectors as terms alone. Those of a dense part have negative keys."""
    rows, width = fields.dense.shape
    if not width:
        return fields
    planes = np.random.RandomState(0).standard_normal((width, TABLES * PLANES))
    sides = (fields.dense @ planes > 0).reshape(rows, TABLES, PLANES)
    cells = sides @ (1 << np.arange(PLANES)) + (np.arange(TABLES) << PLANES)
    weights = np.repeat(np.linalg.norm(fields.dense, axis=1) / np.sqrt(TABLES), TABLES)
    keys, hashed = compress(np.arange(rows + 1) * TABLES, -1 - cells.ravel(), weights)
    terms = sp.hstack([hashed, fields.sparse], format="csr")
    terms.eliminate_zeros()
    return Vectors(np.append(keys, fields.keys), terms, fields.dense[:, :0])
