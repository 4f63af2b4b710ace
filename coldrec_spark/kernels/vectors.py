"""A batch of vectors, each with a sparse and a dense part."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, positions
from coldrec_spark.kernels.sparse import (
    csr,
    keep_entries,
    moved,
    no_entries,
    one_below_another,
    product,
    row_squares,
    rows_at,
    scale_rows,
    side_by_side,
    with_data,
)
from coldrec_spark.storable import storable


@storable
@dataclass
class Vectors:
    """Rows of `sparse` and `dense` side by side. Sparse column j stands for `keys[j]`.

    Keys ascend. A row's entries are in the same order in every batch that holds it.
    """

    keys: Array
    sparse: sp.csr_matrix
    dense: Array

    def __len__(self) -> int:
        return int(self.sparse.shape[0])

    def take(self, rows: Array) -> Vectors:
        return Vectors(self.keys, rows_at(self.sparse, rows), self.dense[rows])

    def beside(self, other: Vectors) -> Vectors:
        """With more columns, whose keys are above ours."""
        keys = np.concatenate([self.keys, other.keys])
        joined = side_by_side(self.sparse, other.sparse)
        return Vectors(keys, joined, np.concatenate([self.dense, other.dense], axis=1))

    def scaled(self, factors: Array | float) -> Vectors:
        each = np.broadcast_to(np.asarray(factors, np.float32), len(self))
        return Vectors(self.keys, scale_rows(self.sparse, each), self.dense * each[:, None])

    def mixed(self, shares: sp.csr_matrix) -> Vectors:
        """For each row of `shares`, that weighted sum of our rows."""
        if shares.shape[0] == 1:  # SciPy's checks would be most of the work
            dense = shares.data[None, :] @ self.dense[shares.indices]
        else:
            dense = np.asarray(shares @ self.dense)
        return Vectors(self.keys, product(shares, self.sparse), dense)

    def by_entry(self, of_keys: Callable[[Array], Array]) -> Array:
        """A function of each stored entry's key. It is given whichever are fewer."""
        if len(self.keys) > self.sparse.nnz:
            return of_keys(self.keys.take(self.sparse.indices))
        return of_keys(self.keys).take(self.sparse.indices)

    @staticmethod
    def stacked(parts: Sequence[Vectors]) -> Vectors:
        keys = np.sort(np.concatenate([part.keys for part in parts]), kind="stable")
        keys = keys[np.diff(keys, prepend=-1) > 0]
        sparse = one_below_another([part.onto(keys) for part in parts])
        return Vectors(keys, sparse, np.vstack([part.dense for part in parts]))

    def trimmed(self) -> Vectors:
        """The same vectors, with only the keys that some row has."""
        if self.sparse.nnz > len(self.keys):
            is_used = np.zeros(len(self.keys), bool)
            is_used[self.sparse.indices] = True
            return self.in_columns(self.keys[is_used])
        used, columns = np.unique(self.sparse.indices, return_inverse=True)
        rows = csr(self.sparse.data, columns, self.sparse.indptr, len(used))
        return Vectors(self.keys[used], rows, self.dense)

    def norms(self) -> Array:
        return np.sqrt(row_squares(self.sparse) + np.square(self.dense).sum(axis=1))

    def in_columns(self, keys: Array) -> Vectors:
        """Prepare for several products with batches that have these keys."""
        return Vectors(keys, self.onto(keys), self.dense)

    def onto(self, keys: Array) -> sp.csr_matrix:
        """The sparse part in the columns of another batch, less the entries that it lacks."""
        if keys is self.keys:
            return self.sparse
        if len(self.keys) <= len(self.sparse.data):
            return moved(self.sparse, positions(self.keys, keys), len(keys))
        columns = positions(self.keys.take(self.sparse.indices), keys)
        return keep_entries(self.sparse, columns >= 0, columns, len(keys))


def dense_vectors(matrix: Array) -> Vectors:
    return Vectors(np.zeros(0, np.int64), no_entries(len(matrix), 0), matrix.astype(np.float32))


def sparse_vectors(matrix: sp.csr_matrix, keys: Array | None = None) -> Vectors:
    keys = np.arange(matrix.shape[1]) if keys is None else keys
    rows = with_data(matrix, matrix.data.astype(np.float32, copy=False))
    return Vectors(keys, rows, np.zeros((matrix.shape[0], 0), np.float32))
