"""A batch of vectors, each with a sparse and a dense part, and tools for CSR and Arrow lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from numpy.typing import NDArray

from coldrec_spark.kernels import sparse_rows, switch
from coldrec_spark.kernels.selection import kth_largest
from coldrec_spark.kernels.switch import compiled_if_used
from coldrec_spark.storable import storable

Array = NDArray[Any]


@storable
@dataclass
class Vectors:
    """Rows of `sparse` and `dense` side by side. Sparse column j stands for `keys[j]`.

    Keys ascend, so a row's entries are in the same order in every batch that holds it.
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
        if not switch.uses_numba:
            return Vectors(self.keys, shares @ self.sparse, dense)
        starts = self.sparse.indptr
        room = int((starts[1:] - starts[:-1]).take(shares.indices).sum(dtype=np.int64))
        found = _room_for(shares.shape[0], min(room, shares.shape[0] * len(self.keys)))
        sparse_rows.mix(arrays_of(shares), arrays_of(self.sparse), len(self.keys), found)
        return Vectors(self.keys, _filled(found, len(self.keys)), dense)

    def by_entry(self, of_keys: Callable[[Array], Array]) -> Array:
        """A function of each stored entry's key. It is given whichever are fewer."""
        if len(self.keys) > self.sparse.nnz:
            return of_keys(self.keys.take(self.sparse.indices))
        return of_keys(self.keys).take(self.sparse.indices)

    @staticmethod
    def stacked(parts: Sequence[Vectors]) -> Vectors:
        keys = np.sort(np.concatenate([part.keys for part in parts]), kind="stable")
        keys = keys[np.diff(keys, prepend=-1) > 0]
        rows = [part.onto(keys) for part in parts]
        lengths = np.concatenate([[0], *(np.diff(own.indptr) for own in rows)])
        data, columns = np.concatenate([own.data for own in rows]), [own.indices for own in rows]
        sparse = csr(data, np.concatenate(columns), np.cumsum(lengths), len(keys))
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


def fixed(values: Array, kind: type) -> Array:
    """Contiguous, writable and of this type, so that a kernel has one compiled form."""
    values = np.ascontiguousarray(values, kind)
    return values if values.flags.writeable else values.copy()


def dense_vectors(matrix: Array) -> Vectors:
    return Vectors(np.zeros(0, np.int64), no_entries(len(matrix), 0), matrix.astype(np.float32))


def sparse_vectors(matrix: sp.csr_matrix, keys: Array | None = None) -> Vectors:
    keys = np.arange(matrix.shape[1]) if keys is None else keys
    rows = with_data(matrix, matrix.data.astype(np.float32, copy=False))
    return Vectors(keys, rows, np.zeros((matrix.shape[0], 0), np.float32))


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
    distinct, columns = _ranked(keys)
    matrix = sp.csr_matrix(
        (values.astype(np.float32), columns, offsets.copy()),
        shape=(len(offsets) - 1, len(distinct)),
    )
    matrix.sum_duplicates()
    return distinct, matrix


def _ranked(keys: Array) -> tuple[Array, Array]:
    """The distinct keys, ascending, and each key's place among them. Hashing beats a sort."""
    encoded = pc.dictionary_encode(pa.array(keys))
    distinct = encoded.dictionary.to_numpy()
    order, rank = np.argsort(distinct), np.empty(len(distinct), np.int32)
    rank[order] = np.arange(len(order))
    return distinct[order].astype(np.int64), rank.take(encoded.indices.to_numpy())


def spans(offsets: Array, rows: Array) -> tuple[Array, Array]:
    """The entries of these rows, one row after the other, and their offsets."""
    starts = offsets[rows]
    lengths = offsets[rows + 1] - starts
    ends = ends_of(lengths)
    return np.arange(ends[-1]) + (starts - ends[:-1]).repeat(lengths), ends


def ends_of(lengths: Array) -> Array:
    """The offsets of rows of these lengths."""
    ends = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=ends[1:])
    return ends


def positions(wanted: Array, keys: Array) -> Array:
    """Where each wanted value stands in the ascending `keys`, or -1."""
    if len(keys) == 0:
        return np.full(len(wanted), -1, np.int32)
    if switch.uses_numba and wanted.dtype.kind == keys.dtype.kind == "i":
        found = np.zeros(len(wanted), np.int32)
        sparse_rows.find(fixed(wanted, np.int64), fixed(keys, np.int64), found)
        return found
    found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[found] == wanted, found, -1).astype(np.int32)


def lookup(wanted: pa.Array | pa.ChunkedArray, among: pa.Array) -> Array:
    """Where each wanted id stands among the ids, or -1."""
    return np.asarray(pc.index_in(wanted, value_set=among).fill_null(-1))


@storable
@dataclass(frozen=True, eq=False)
class Index:
    """Distinct ids. It finds a few of them without hashing them all, as `lookup` would."""

    ids: pa.Array

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, wanted: pa.Array | pa.ChunkedArray) -> Array:
        if len(wanted) > 1000:
            return lookup(wanted, self.ids)
        places = self._places
        return np.array([places.get(item, -1) for item in wanted.to_pylist()], np.int32)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {item: at for at, item in enumerate(self.ids.to_pylist())}

    def __reduce__(self) -> tuple[type[Index], tuple[pa.Array]]:
        return Index, (self.ids,)


def taken(rows: Any, found: Array) -> Any:
    """The rows of an Arrow array or table at the places found, and null for -1."""
    return rows.take(pa.array(found, mask=found < 0))


def found_or(values: Array, found: Array, otherwise: float = 0) -> Array:
    """The values at the places found, and `otherwise` for -1."""
    if not len(values):
        return np.full((len(found), *values.shape[1:]), otherwise, values.dtype)
    picked = values[found]
    picked[found < 0] = otherwise
    return picked


def numbers(column: pa.Array | pa.ChunkedArray) -> Array:
    """The column as floats, with NaN for null."""
    return np.asarray(column.cast(pa.float64(), safe=False), np.float64).copy()


def places(keys: Array) -> Array:
    """Each entry's place, from 0, among the equal ones. The keys ascend."""
    each, starts = np.arange(len(keys)), np.arange(len(keys))
    starts[1:] *= keys[1:] != keys[:-1]
    return np.asarray(each - np.maximum.accumulate(starts))


def offsets_of(rows: Array, count: int) -> Array:
    """The CSR offsets of entries that ascend by row."""
    return rows.searchsorted(np.arange(count + 1, dtype=rows.dtype))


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
        offsets, columns, data = sparse_rows.take(arrays_of(matrix), fixed(rows, np.int64))
        return csr(data, columns, offsets, matrix.shape[1])
    entries, offsets = spans(matrix.indptr, rows[rows >= 0])
    offsets = offsets[ends_of(rows >= 0)]
    return csr(matrix.data[entries], matrix.indices[entries], offsets, matrix.shape[1])


def no_entries(rows: int, width: int) -> sp.csr_matrix:
    return csr(np.zeros(0, np.float32), np.zeros(0), np.zeros(rows + 1), width)


def selector(columns: Array, width: int) -> sp.csr_matrix:
    """The matrix that picks the given rows of another, and zeros for -1."""
    is_there = columns >= 0
    return csr(
        np.ones(is_there.sum(), "f4"), columns[is_there], np.append(0, is_there.cumsum()), width
    )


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
    sparse_rows.move(arrays_of(matrix), fixed(columns, np.int32), found)
    return _filled(found, width)


def side_by_side(left: sp.csr_matrix, right: sp.csr_matrix) -> sp.csr_matrix:
    if not switch.uses_numba:
        return sp.hstack([left, right], "csr", np.float32)
    found = _room_for(left.shape[0], left.nnz + right.nnz)
    sparse_rows.join(arrays_of(left), arrays_of(right), left.shape[1], found)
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


def entry_rows(offsets: Array) -> Array:
    """The row of each stored entry."""
    return np.arange(len(offsets) - 1, dtype=np.int32).repeat(offsets[1:] - offsets[:-1])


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


def reciprocal(values: Array) -> Array:
    """1 / values, and 0 where that would not be finite."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values > 0)


def unit_rows(matrix: sp.csr_matrix) -> sp.csr_matrix:
    return scale_rows(matrix, reciprocal(np.sqrt(row_squares(matrix))))


def unit_dense(matrix: Array) -> Array:
    scale = reciprocal(np.sqrt(np.square(matrix).sum(axis=1)))
    return np.asarray(matrix * scale[:, None], matrix.dtype)


def is_among_largest(offsets: Array, values: Array, count: int) -> Array:
    """Is each entry one of its row's `count` largest? Of those tied at the cut, the first are."""
    is_kept, long = np.ones(len(values), bool), np.flatnonzero(np.diff(offsets) > count)
    if len(long):
        values = fixed(values, np.float32 if values.dtype == np.float32 else np.float64)
        _keep_largest(offsets.astype(np.int64), values, long, count, is_kept)
    return is_kept


@compiled_if_used
def _keep_largest(offsets: Array, values: Array, rows: Array, count: int, is_kept: Array) -> None:
    for row in rows:
        own = values[offsets[row] : offsets[row + 1]]
        cut = kth_largest(own, count)
        room = count
        for value in own:
            room -= value > cut
        for at in range(offsets[row], offsets[row + 1]):
            is_kept[at] = values[at] > cut or (values[at] == cut and room > 0)
            room -= values[at] == cut


def largest_per_row(matrix: sp.csr_matrix, count: int) -> sp.csr_matrix:
    if np.diff(matrix.indptr).max(initial=0) <= count:
        return matrix
    return only_entries(matrix, is_among_largest(matrix.indptr, np.abs(matrix.data), count))


def single(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def flatten(column: pa.Array | pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """A list column as CSR offsets and its values. A null list is an empty one."""
    if isinstance(column, pa.ChunkedArray) and column.num_chunks == 1:
        column = column.chunk(0)
    if isinstance(column, pa.ListArray) and len(column) and not column.null_count:
        offsets, values = column.offsets.to_numpy().astype(np.int64), column.values
        if offsets[0] == 0 and offsets[-1] == len(values):
            return offsets, values
        return offsets - offsets[0], values[offsets[0] : offsets[-1]]
    lengths = np.asarray(pc.list_value_length(column).fill_null(0))
    return np.concatenate([[0], np.cumsum(lengths)]), single(pc.list_flatten(column))


def matrix_of(column: pa.Array | pa.ChunkedArray, dtype: type = np.float32) -> Array:
    """A list column of equal lengths as a matrix. A null or empty list is a row of zeros."""
    offsets, values = flatten(column)
    lengths = np.diff(offsets)
    matrix: Array = np.zeros((len(lengths), lengths.max(initial=0)), dtype)
    if matrix.size:
        matrix[lengths > 0] = values.to_numpy().reshape(-1, matrix.shape[1])
    return matrix


def lists(offsets: Array, values: Array | pa.Array) -> pa.Array:
    """`from_arrays` would take three times as long, which counts in a Scorer's answer."""
    values = values if isinstance(values, pa.Array) else pa.array(values)
    if len(values) >= 2**31 or offsets[-1] > len(values):
        raise ValueError(f"A list column of {len(values):,} values cannot end at {offsets[-1]:,}.")
    buffers = [None, pa.py_buffer(np.array(offsets, np.int32))]
    return pa.Array.from_buffers(
        pa.list_(values.type), len(offsets) - 1, buffers, children=[values]
    )


def row_lists(matrix: Array) -> pa.Array:
    return lists(np.arange(len(matrix) + 1) * matrix.shape[1], np.ravel(matrix))
