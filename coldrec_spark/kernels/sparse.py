"""Tools for CSR matrices, which are quick for one row and for millions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.kernels import sparse_loops, switch
from coldrec_spark.kernels.arrays import (
    Array,
    ends_of,
    entry_rows,
    fixed,
    is_among_largest,
    ranked_ids,
    reciprocal,
    spans,
)


def compress(offsets: Array, keys: Array, values: Array) -> tuple[Array, sp.csr_matrix]:
    """CSR over the distinct keys, which are returned in ascending order. Repeats are summed."""
    if len(offsets) == 2:
        if not (keys[1:] > keys[:-1]).all():
            keys, columns = np.unique(keys, return_inverse=True)
            values = np.bincount(columns, values)
        row = csr(
            values.astype(np.float32), np.arange(len(keys)), np.array([0, len(keys)]), len(keys)
        )
        return keys.astype(np.int64), row
    distinct, columns = ranked_ids(pa.array(keys))
    matrix = sp.csr_matrix(
        (values.astype(np.float32), columns, offsets.copy()),
        shape=(len(offsets) - 1, len(distinct)),
    )
    matrix.sum_duplicates()
    return np.array(distinct, np.int64), matrix


def csr(data: Array, columns: Array, offsets: Array, width: int) -> sp.csr_matrix:
    """Make a matrix from arrays that are known to fit.

    For one row, SciPy's checks would be most of the work.
    """
    matrix, kind = object.__new__(sp.csr_matrix), _index_type(len(data))
    vars(matrix).update(vars(_without_entries(len(offsets) - 1, int(width))))
    matrix.data = data
    matrix.indices, matrix.indptr = np.asarray(columns, kind), np.asarray(offsets, kind)
    return matrix


def _index_type(entries: int) -> type:
    return np.int32 if entries < 2**31 else np.int64


@lru_cache(maxsize=8192)
def _without_entries(rows: int, width: int) -> sp.csr_matrix:
    matrix = sp.csr_matrix((rows, width))
    matrix.indptr = matrix.indptr[:0].copy()
    return matrix


def rows_at(matrix: sp.csr_matrix, rows: Array) -> sp.csr_matrix:
    """The given rows, and an empty one for -1."""
    if switch.uses_numba and matrix.dtype == np.float32 and matrix.nnz < 2**31:
        offsets, columns, data = sparse_loops.take(arrays_of(matrix), fixed(rows, np.int64))
        return csr(data, columns, offsets, matrix.shape[1])
    entries, offsets = spans(matrix.indptr, rows[rows >= 0])
    offsets = offsets[ends_of(rows >= 0)]
    return csr(matrix.data[entries], matrix.indices[entries], offsets, matrix.shape[1])


def entries_at(offsets: Array, columns: Array, row: Array, column: Array) -> Array:
    """Where each cell stands among the entries of sorted rows, or -1."""
    found = np.empty(len(row), np.int64)
    starts, ends, wanted = (
        fixed(own, np.int64) for own in (offsets[row], offsets[row + 1], column)
    )
    sparse_loops.find_in_rows(fixed(columns, np.int32), starts, ends, wanted, found)
    return found


def no_entries(rows: int, width: int) -> sp.csr_matrix:
    return csr(np.zeros(0, np.float32), np.zeros(0), np.zeros(rows + 1), width)


def selector(columns: Array, width: int) -> sp.csr_matrix:
    """The matrix that picks the given rows of another, and zeros for -1."""
    is_there = columns >= 0
    return csr(np.ones(is_there.sum(), "f4"), columns[is_there], ends_of(is_there), width)


def keep_entries(
    matrix: sp.csr_matrix, is_kept: Array, columns: Array, width: int
) -> sp.csr_matrix:
    """The stored entries that `is_kept` marks, moved to `columns`."""
    kept = is_kept.nonzero()[0]
    return csr(matrix.data.take(kept), columns.take(kept), kept.searchsorted(matrix.indptr), width)


def moved(matrix: sp.csr_matrix, columns: Array, width: int) -> sp.csr_matrix:
    """Each column's entries in the column given for it, or left out for -1."""
    if not switch.uses_numba or matrix.dtype != np.float32:
        own = columns.take(matrix.indices)
        return keep_entries(matrix, own >= 0, own, width)
    found = _room_for(matrix.shape[0], matrix.nnz)
    sparse_loops.move(arrays_of(matrix), fixed(columns, np.int32), found)
    return _filled(found, width)


def product(shares: sp.csr_matrix, matrix: sp.csr_matrix) -> sp.csr_matrix:
    """Its rows are not sorted."""
    if not switch.uses_numba:
        return shares @ matrix
    (count, _), (_, width), starts = shares.shape, matrix.shape, matrix.indptr
    room = int((starts[1:] - starts[:-1]).take(shares.indices).sum(dtype=np.int64))
    found = _room_for(count, min(room, count * width) + 1)
    sparse_loops.mix(arrays_of(shares), arrays_of(matrix), width, found)
    return _filled(found, width)


def one_below_another(parts: Sequence[sp.csr_matrix]) -> sp.csr_matrix:
    """SciPy's `vstack`, without its checks."""
    offsets = ends_of(np.concatenate([np.diff(part.indptr) for part in parts]))
    columns = np.concatenate([part.indices for part in parts])
    return csr(np.concatenate([part.data for part in parts]), columns, offsets, parts[0].shape[1])


def side_by_side(left: sp.csr_matrix, right: sp.csr_matrix) -> sp.csr_matrix:
    if not switch.uses_numba:
        return sp.hstack([left, right], "csr", np.float32)
    found = _room_for(left.shape[0], left.nnz + right.nnz)
    sparse_loops.join(arrays_of(left), arrays_of(right), left.shape[1], found)
    return _filled(found, left.shape[1] + right.shape[1])


def arrays_of(matrix: sp.csr_matrix, data: Array | None = None) -> tuple[Array, Array, Array]:
    """CSR arrays for a kernel. An unsigned index needs no test for a negative one."""
    offsets, columns = fixed(matrix.indptr, np.int32), fixed(matrix.indices, np.int32)
    values = fixed(matrix.data if data is None else data, np.float32)
    return offsets.view(np.uint32), columns.view(np.uint32), values


def _room_for(rows: int, entries: int) -> tuple[Array, Array, Array]:
    if entries >= 2**31:
        raise MemoryError(f"A batch of vectors cannot have {entries:,} entries.")
    return np.zeros(rows + 1, np.int32), np.empty(entries, np.int32), np.empty(entries, np.float32)


def _filled(found: tuple[Array, Array, Array], width: int) -> sp.csr_matrix:
    offsets, columns, data = found
    return csr(data[: offsets[-1]], columns[: offsets[-1]], offsets, width)


def only_entries(matrix: sp.csr_matrix, is_kept: Array) -> sp.csr_matrix:
    return keep_entries(matrix, is_kept, matrix.indices, matrix.shape[1])


def with_data(matrix: sp.csr_matrix, data: Array) -> sp.csr_matrix:
    """The same entries with other values."""
    return csr(data, matrix.indices, matrix.indptr, matrix.shape[1])


def row_sums(matrix: sp.csr_matrix, values: Array) -> Array:
    """Add up, for each row, a value that is given for each entry."""
    return np.bincount(entry_rows(matrix.indptr), values, matrix.shape[0])


def row_squares(matrix: sp.csr_matrix) -> Array:
    return np.asarray(with_data(matrix, matrix.data**2) @ np.ones(matrix.shape[1], matrix.dtype))


def scale_rows(matrix: sp.csr_matrix, factors: Array) -> sp.csr_matrix:
    data = matrix.data * np.repeat(factors.astype(matrix.dtype), np.diff(matrix.indptr))
    scaled = with_data(matrix, data)
    scaled.indices, scaled.indptr = matrix.indices.copy(), matrix.indptr.copy()
    return scaled


def unit_rows(matrix: sp.csr_matrix) -> sp.csr_matrix:
    return scale_rows(matrix, reciprocal(np.sqrt(row_squares(matrix))))


def largest_per_row(matrix: sp.csr_matrix, count: int) -> sp.csr_matrix:
    if np.diff(matrix.indptr).max(initial=0) <= count:
        return matrix
    return only_entries(matrix, is_among_largest(matrix.indptr, np.abs(matrix.data), count))
