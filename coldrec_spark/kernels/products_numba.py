"""CSR matrices times dense ones, with SIMD. SciPy's loops are built for the oldest CPUs."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, fixed
from coldrec_spark.kernels.compiled import compiled
from coldrec_spark.kernels.intrinsics import prefetch

AHEAD = 4  # how many entries before its use a row is prefetched


def add(total: Array, matrix: sp.csr_matrix, dense: Array, transposed: bool) -> None:
    """All numbers take the total's type."""
    dense = fixed(dense, total.dtype.type)
    _multiply(
        matrix.indptr.astype(np.int64),
        fixed(matrix.indices, np.int32),
        fixed(matrix.data, total.dtype.type),
        *((total, dense) if transposed else (dense, total)),
        transposed,
    )


@compiled(fastmath={"contract"})
def _multiply(
    offsets: Array, columns: Array, values: Array, by_column: Array, by_row: Array, back: bool
) -> None:
    """Add `by_column`'s rows into `by_row`'s, or with `back` the other way."""
    width, flat = by_row.shape[1], by_column.ravel()
    for row in range(len(offsets) - 1):
        own = by_row[row]
        for at in range(offsets[row], offsets[row + 1]):
            coming = columns[min(at + AHEAD, len(columns) - 1)] * width
            for line in range(0, width, 64 // flat.itemsize):
                prefetch(flat, coming + line)
            value, other = values[at], by_column[columns[at]]
            if back:
                for j in range(width):
                    other[j] += value * own[j]
            else:
                for j in range(width):
                    own[j] += value * other[j]
