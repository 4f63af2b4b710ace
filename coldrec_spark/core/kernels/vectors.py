"""A batch of vectors, each with a sparse and a dense part, and its Arrow form."""

from __future__ import annotations

import copy
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from numpy.typing import NDArray

Array = NDArray[Any]
VECTORS = "id string, indices array<long>, values array<float>, dense array<float>"
_INDEXES: dict[int, dict[str, int]] = {}


@dataclass
class Vectors:
    """Rows of `sparse` and `dense` side by side. Sparse column j stands for `keys[j]`.

    Keys ascend, so a row's entries are in the same order in every batch that holds it.
    """

    keys: Array
    sparse: sp.csr_matrix
    dense: Array

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Vectors:
        """Read the `indices`, `values` and `dense` columns; absent ones are empty."""
        rows = table.num_rows
        dense = np.zeros((rows, 0), np.float32)
        if "dense" in table.column_names:
            dense = matrix_of(table["dense"])
        if "indices" not in table.column_names:
            return cls(np.zeros(0, np.int64), sp.csr_matrix((rows, 0), dtype=np.float32), dense)
        offsets, indices = flatten(table["indices"])
        values = flatten(table["values"])[1].to_numpy()
        return cls(*compress(offsets, indices.to_numpy(), values), dense)

    def __len__(self) -> int:
        return int(self.sparse.shape[0])

    def take(self, rows: Array | slice) -> Vectors:
        return Vectors(self.keys, self.sparse[rows], self.dense[rows])

    def beside(self, keys: Array, sparse: sp.csr_matrix) -> Vectors:
        """With more sparse columns, whose keys are above ours."""
        joined = sp.hstack([self.sparse, sparse], format="csr", dtype=np.float32)
        return Vectors(np.append(self.keys, keys), joined, self.dense)

    def norms(self) -> Array:
        return np.sqrt(row_squares(self.sparse) + np.square(self.dense).sum(axis=1))

    def onto(self, keys: Array) -> sp.csr_matrix:
        """The sparse part in the columns of another batch, less the entries that it lacks."""
        columns = positions(self.keys, keys)[self.sparse.indices]
        return keep_entries(self.sparse, columns >= 0, columns, len(keys))


def dense_vectors(matrix: Array) -> Vectors:
    empty = sp.csr_matrix((len(matrix), 0), dtype=np.float32)
    return Vectors(np.zeros(0, np.int64), empty, matrix.astype(np.float32))


def sparse_vectors(matrix: sp.csr_matrix, keys: Array | None = None) -> Vectors:
    keys = np.arange(matrix.shape[1]) if keys is None else keys
    return Vectors(keys, matrix.astype(np.float32), np.zeros((matrix.shape[0], 0), np.float32))


def compress(offsets: Array, keys: Array, values: Array) -> tuple[Array, sp.csr_matrix]:
    """CSR over the distinct keys, which are returned in ascending order. Repeats are summed."""
    encoded = pc.dictionary_encode(pa.array(keys, pa.int64()))
    distinct = encoded.dictionary.to_numpy()
    order = np.argsort(distinct)
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order))
    matrix = sp.csr_matrix(
        (values.astype(np.float32), rank[encoded.indices.to_numpy()], offsets.copy()),
        shape=(len(offsets) - 1, len(order)),
    )
    matrix.sum_duplicates()
    return distinct[order], matrix


def positions(wanted: Array, keys: Array) -> Array:
    """Where each wanted value stands in the ascending `keys`, or -1."""
    if len(keys) == 0:
        return np.full(len(wanted), -1, np.int32)
    found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[found] == wanted, found, -1).astype(np.int32)


def lookup(wanted: pa.Array | pa.ChunkedArray, among: pa.Array) -> Array:
    """Where each wanted id stands among the ids, or -1."""
    if len(wanted) * 8 < len(among) and (places := _INDEXES.get(id(among))) is not None:
        return np.array([places.get(one, -1) for one in wanted.to_pylist()], np.int32)
    return np.asarray(pc.index_in(wanted, value_set=among).fill_null(-1))


def index(ids: pa.Array) -> pa.Array:
    """The same distinct ids. While they live, `lookup` finds a few of them without hashing all."""
    if id(ids) not in _INDEXES:
        _INDEXES[id(ids)] = {one: at for at, one in enumerate(ids.to_pylist())}
        weakref.finalize(ids, _INDEXES.pop, id(ids), None)
    return ids


def keep_entries(
    matrix: sp.csr_matrix, is_kept: Array, columns: Array, width: int
) -> sp.csr_matrix:
    """The stored entries that `is_kept` marks, moved to `columns`."""
    offsets = np.concatenate([[0], np.cumsum(is_kept)])[matrix.indptr].astype(matrix.indptr.dtype)
    return sp.csr_matrix(
        (matrix.data[is_kept], columns[is_kept], offsets), (matrix.shape[0], width)
    )


def only_entries(matrix: sp.csr_matrix, is_kept: Array) -> sp.csr_matrix:
    kept = with_data(matrix, matrix.data[is_kept])
    offsets = np.concatenate([[0], np.cumsum(is_kept)])[matrix.indptr]
    kept.indices, kept.indptr = matrix.indices[is_kept], offsets.astype(matrix.indptr.dtype)
    return kept


def entry_rows(offsets: Array) -> Array:
    """The row of each stored entry."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def with_data(matrix: sp.csr_matrix, data: Array) -> sp.csr_matrix:
    """The same entries with other values. For one row, SciPy's checks would be most of the work."""
    other = copy.copy(matrix)
    other.data = data
    return other


def row_squares(matrix: sp.csr_matrix) -> Array:
    return np.asarray(with_data(matrix, matrix.data**2) @ np.ones(matrix.shape[1], matrix.dtype))


def scale_rows(matrix: sp.csr_matrix, factors: Array) -> sp.csr_matrix:
    data = matrix.data * np.repeat(factors.astype(matrix.dtype), np.diff(matrix.indptr))
    scaled = with_data(matrix, data)
    scaled.indices, scaled.indptr = matrix.indices.copy(), matrix.indptr.copy()
    return scaled


def reciprocal(values: Array) -> Array:
    """1 / values, and 0 where that would not be finite."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values > 0)


def unit_rows(matrix: sp.csr_matrix) -> sp.csr_matrix:
    return scale_rows(matrix, reciprocal(np.sqrt(row_squares(matrix))))


def unit_dense(matrix: Array) -> Array:
    scale = reciprocal(np.sqrt(np.square(matrix).sum(axis=1)))
    return np.asarray(matrix * scale[:, None], matrix.dtype)


def largest_per_row(matrix: sp.csr_matrix, count: int) -> sp.csr_matrix:
    """Each row's `count` largest entries. Entries tied across the cut go by column order."""
    is_kept = np.ones(matrix.nnz, bool)
    for row in np.flatnonzero(np.diff(matrix.indptr) > count):
        span = slice(matrix.indptr[row], matrix.indptr[row + 1])
        values = matrix.data[span]
        cut = np.partition(values, -count)[-count]
        chosen, tied = values > cut, np.flatnonzero(values == cut)
        chosen[tied[np.argsort(matrix.indices[span][tied])[: count - chosen.sum()]]] = True
        is_kept[span] = chosen
    return only_entries(matrix, is_kept)


def single(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def flatten(column: pa.Array | pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """A list column as CSR offsets and its values. A null list is an empty one."""
    if isinstance(column, pa.ChunkedArray) and column.num_chunks == 1:
        column = column.chunk(0)
    if isinstance(column, pa.ListArray) and len(column) and not column.null_count:
        offsets = column.offsets.to_numpy().astype(np.int64)
        return offsets - offsets[0], column.values[offsets[0] : offsets[-1]]
    lengths = np.asarray(pc.list_value_length(column).fill_null(0))
    return np.concatenate([[0], np.cumsum(lengths)]), single(pc.list_flatten(column))


def sparse_rows(
    columns: pa.ChunkedArray, values: pa.ChunkedArray, among: pa.Array | int
) -> sp.csr_matrix:
    """Two list columns as CSR. `columns` holds ids, all `among` those given, or positions."""
    offsets, entries = flatten(columns)
    found = lookup(entries, among) if entries.type == pa.string() else np.array(entries)
    shape = (len(offsets) - 1, len(among) if isinstance(among, pa.Array) else among)
    data = np.array(flatten(values)[1], np.float32)
    return sp.csr_matrix((data, found, offsets), shape).sorted_indices()


def matrix_of(column: pa.Array | pa.ChunkedArray, dtype: type = np.float32) -> Array:
    """A list column of equal lengths as a matrix. A null or empty list is a row of zeros."""
    offsets, values = flatten(column)
    lengths = np.diff(offsets)
    matrix: Array = np.zeros((len(lengths), lengths.max(initial=0)), dtype)
    if matrix.size:
        matrix[lengths > 0] = values.to_numpy().reshape(-1, matrix.shape[1])
    return matrix


def lists(offsets: Array, values: Array | pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)


def row_lists(matrix: Array) -> pa.Array:
    return lists(np.arange(len(matrix) + 1) * matrix.shape[1], np.ravel(matrix))


def sparse_columns(keys: Array, matrix: sp.csr_matrix) -> dict[str, pa.Array]:
    """The `indices` and `values` columns of a CSR matrix over `keys`."""
    return {
        "indices": lists(matrix.indptr, keys[matrix.indices].astype(np.int64)),
        "values": lists(matrix.indptr, matrix.data.astype(np.float32)),
    }
