"""Single passes over CSR arrays, where NumPy would make several. Their callers hold the twins.

Those that are given `found` fill it, and its offsets start as zeros.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from coldrec_spark.kernels.intrinsics import LINE, prefetch
from coldrec_spark.kernels.switch import compiled_if_used


@compiled_if_used
def mix(shares: tuple, rows: tuple, width: int, found: tuple) -> None:
    """A row's entries are in the order in which its sources first have them.

    `found` needs room for one entry more.
    """
    (share_offsets, sources, weights), (starts, terms, values) = shares, rows
    offsets, columns, sums = found
    end_of, end = np.zeros(width, np.int32), 0  # one past each term's entry, in the latest row
    for row in range(len(offsets) - 1):
        first = end
        for share in range(share_offsets[row], share_offsets[row + 1]):
            coming = sources[min(share + 2, len(sources) - 1)]
            for at in range(starts[coming], starts[coming + 1] + LINE - 1, LINE):
                prefetch(terms, at)
                prefetch(values, at)
            source, weight = sources[share], weights[share]
            for at in range(starts[source], starts[source + 1] if weight else starts[source]):
                term = terms[at]  # no branch could foresee whether it is new
                is_new, columns[end], sums[end] = end_of[term] <= first, term, 0
                end += is_new
                after = end_of[term] = max(end_of[term], end * is_new)
                sums[np.uint32(after - 1)] += weight * values[at]
        offsets[row + 1] = end


@compiled_if_used
def move(matrix: tuple, targets: Any, found: tuple) -> None:
    (starts, terms, values), (offsets, columns, data), end = matrix, found, np.uint32(0)
    for row in range(len(offsets) - 1):
        for at in range(starts[row], starts[row + 1]):
            columns[end], data[end] = targets[terms[at]], values[at]
            end = np.uint32(end + (columns[end] >= 0))
        offsets[row + 1] = end


@compiled_if_used
def join(left: tuple, right: tuple, width: int, found: tuple) -> None:
    (offsets, columns, data), end = found, np.uint32(0)
    for row in range(len(offsets) - 1):
        for at in range(left[0][row], left[0][row + 1]):
            columns[end], data[end], end = left[1][at], left[2][at], np.uint32(end + 1)
        for at in range(right[0][row], right[0][row + 1]):
            columns[end], data[end], end = right[1][at] + width, right[2][at], np.uint32(end + 1)
        offsets[row + 1] = end


@compiled_if_used
def take(matrix: tuple, rows: Any) -> tuple:
    (starts, terms, values), offsets = matrix, np.zeros(len(rows) + 1, np.int64)
    for at, row in enumerate(rows):
        offsets[at + 1] = offsets[at] + (np.int64(starts[row + 1] - starts[row]) if row >= 0 else 0)
    columns, data = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    for at, row in enumerate(rows):
        first, start = np.uint64(offsets[at]), np.uint64(starts[row])
        for step in range(np.uint64(offsets[at + 1] - offsets[at])):
            columns[first + step], data[first + step] = terms[start + step], values[start + step]
    return offsets, columns, data


@compiled_if_used
def find(wanted: Any, keys: Any, found: Any) -> None:
    """Binary searches side by side, so that none waits for its memory alone."""
    for first in range(0, len(wanted), 64):
        some, span = range(first, min(first + 64, len(wanted))), len(keys)
        while span > 1:
            half = span // 2
            for at in some:
                found[at] += half * (keys[np.uint64(found[at] + half)] <= wanted[at])
            span -= half
        for at in some:
            found[at] = found[at] if keys[found[at]] == wanted[at] else -1


@compiled_if_used
def find_in_rows(columns: Any, starts: Any, ends: Any, wanted: Any, found: Any) -> None:
    for at in range(len(wanted)):
        low, high = starts[at], ends[at] if wanted[at] >= 0 else starts[at]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if columns[middle] < wanted[at] else (low, middle)
        found[at] = low if low < ends[at] and columns[low] == wanted[at] else -1
