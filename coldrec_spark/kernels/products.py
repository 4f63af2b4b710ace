"""Sparse times dense, which is most of a solver's pass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels import switch
from coldrec_spark.kernels.arrays import Array

Sparse: TypeAlias = sp.csr_matrix | sp.csc_matrix


def arranged(matrix: sp.csr_matrix) -> Sparse:
    """A block by item, if its items far outnumber its users.

    A product then streams the items' dense rows, and jumps only among the users', which fit
    the cache. With 150,000 items that is twice as fast.
    """
    return matrix.tocsc() if matrix.shape[1] > 2 * matrix.shape[0] else matrix


def times(matrix: Sparse, dense: Array, kind: type = np.float64) -> Array:
    return _add(np.zeros((matrix.shape[0], dense.shape[1]), kind), matrix, dense, False)


@dataclass(frozen=True)
class ByItem:
    """matrixᵀ · dense, which a pass adds straight into its total.

    A result of its own for each block would cost blocks x items, and both grow with the data.
    """

    matrix: Sparse
    dense: Array

    def added_to(self, total: Array | None) -> Array:
        if total is None:
            total = np.zeros((self.matrix.shape[1], self.dense.shape[1]))
        return _add(total, self.matrix, self.dense, True)


def _add(total: Array, matrix: Sparse, dense: Array, transposed: bool) -> Array:
    if matrix.format == "csc":
        matrix, transposed = matrix.T, not transposed
    if not switch.uses_numba:
        total += (matrix.T if transposed else matrix) @ dense
    else:
        from coldrec_spark.kernels import products_numba

        products_numba.add(total, matrix, dense, transposed)
    return total
