"""From contributions to short phrases, a whole batch at a time."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.core.kernels.vectors import Array, entry_rows, lists, single

# Arrow takes longer to find a Python value's type than to work on one list.
_TEXT = pa.string()
_EMPTY, _NULL = pa.scalar("", _TEXT), pa.scalar(None, _TEXT)


def largest_columns(matrix: sp.csr_matrix, count: int) -> Array:
    """Rows x count: the columns of each row's largest positive entries, then -1."""
    found = np.full((matrix.shape[0], count), -1)
    rows, values = entry_rows(matrix.indptr), matrix.data.copy()
    filled = np.flatnonzero(np.diff(matrix.indptr))
    for place in range(count if len(filled) else 0):
        peaks = np.zeros(matrix.shape[0], values.dtype)
        peaks[filled] = np.maximum.reduceat(values, matrix.indptr[filled])
        at = np.flatnonzero((values == peaks[rows]) & (values > 0))
        at = at[np.diff(rows[at], prepend=-1) > 0]
        found[rows[at], place] = matrix.indices[at]
        values[at] = 0
    return found


def phrase(opening: str, names: pa.Array, codes: Array) -> pa.Array:
    """For each row of codes, the opening and the distinct names; null where all codes are -1."""
    is_named = codes >= 0
    for place in range(1, codes.shape[1]):
        is_named[:, place] &= (codes[:, :place] != codes[:, [place]]).all(axis=1)
    if not (lengths := is_named.sum(axis=1)).any():
        return pa.nulls(len(codes), _TEXT)
    joined = pc.binary_join(
        lists(np.append(0, np.cumsum(lengths)), names.take(codes[is_named])), ", "
    )
    opened = pc.binary_join_element_wise(pa.scalar(opening, _TEXT), joined, _EMPTY)
    return pc.if_else(pa.array(lengths > 0), opened, _NULL)


def said_if(holds: Array, text: str) -> pa.Array:
    """The text for each row where it holds, and else null."""
    return pc.if_else(pa.array(holds), pa.scalar(text, _TEXT), _NULL)


def phrases_to_lists(phrases: list[pa.Array], otherwise: str) -> pa.Array:
    """Each row's phrases that are not null, or else `otherwise`."""
    rows = len(phrases[0])
    given = np.column_stack([np.asarray(one.is_valid()) for one in phrases])
    given = np.column_stack([given, ~given.any(axis=1)])
    row, which = np.nonzero(given)
    texts = pa.concat_arrays([*map(single, phrases), pa.array([otherwise], _TEXT)])
    chosen = texts.take(np.minimum(which * rows + row, len(texts) - 1))
    return lists(np.append(0, np.cumsum(given.sum(axis=1))), chosen)
