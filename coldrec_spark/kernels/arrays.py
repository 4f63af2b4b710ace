"""Tools for NumPy and Arrow arrays: finding, picking, and lists that go by offsets."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coldrec_spark.kernels import sparse_loops, switch
from coldrec_spark.kernels.selection import kth_largest
from coldrec_spark.kernels.switch import compiled_if_used
from coldrec_spark.storable import storable

Array = NDArray[Any]


def fixed(values: Array, kind: type) -> Array:
    """Contiguous, writable and of this type, so that a kernel has one compiled form."""
    values = np.ascontiguousarray(values, kind)
    return values if values.flags.writeable else values.copy()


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
        sparse_loops.find(fixed(wanted, np.int64), fixed(keys, np.int64), found)
        return found
    found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[found] == wanted, found, -1).astype(np.int32)


def lookup(wanted: pa.Array | pa.ChunkedArray, among: pa.Array) -> Array:
    """Where each wanted id stands among the ids, or -1."""
    return np.asarray(pc.index_in(wanted, value_set=among).fill_null(-1))


def ranked_ids(ids: pa.Array) -> tuple[pa.Array, Array]:
    """The distinct ids, ascending, and each id's place among them. Hashing beats a sort."""
    encoded = pc.dictionary_encode(ids)
    order = np.asarray(pc.sort_indices(encoded.dictionary))
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order))
    return encoded.dictionary.take(order), rank.take(np.asarray(encoded.indices))


def used_ids(ids: pa.Array, places: Array) -> tuple[pa.Array, Array]:
    """The ids that these places name, and the places among those alone."""
    is_used = np.zeros(len(ids), bool)
    is_used[places] = True
    return ids.filter(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[places]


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


def entry_rows(offsets: Array) -> Array:
    """The row of each stored entry."""
    return np.arange(len(offsets) - 1, dtype=np.int32).repeat(offsets[1:] - offsets[:-1])


def reciprocal(values: Array) -> Array:
    """1 / values, and 0 where that would not be finite."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values > 0)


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
