"""Single passes over CSR arrays, where NumPy would make several. `vectors.py` has their twins.

Each fills `found`, whose offsets start with 0.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from coldrec_spark.kernels.intrinsics import LINE, prefetch
from coldrec_spark.kernels.switch import compiled_if_used


@compiled_if_used
def mix(shares: tuple, rows: tuple, width: int, found: tuple) -> None:
    """A row's entries are in the order in which its sources first have them."""
    (share_offsets, sources, weights), (starts, terms, values) = shares, rows
    offsets, columns, sums = found
    end_of, end = np.zeros(width, np.int32), 0  # one past each term's entry, in the latest row
    for row in range(len(offsets) - 1):
        for share in range(share_offsets[row], share_offsets[row + 1]):
            coming = sources[min(share + 2, len(sources) - 1)]
            for at in range(starts[coming], starts[coming + 1] + LINE - 1, LINE):
                prefetch(terms, at)
                prefetch(values, at)
            source, weight = sources[share], weights[share]
            for at in range(starts[source], starts[source + 1] if weight else starts[source]):
                term = terms[at]
                if end_of[term] > offsets[row]:
                    sums[end_of[term] - 1] += weight * values[at]
                else:
                    columns[end], sums[end], end_of[term] = term, weight * values[at], end + 1
                    end += 1
        offsets[row + 1] = end


@compiled_if_used
def move(matrix: tuple, targets: Any, found: tuple) -> None:
    (starts, terms, values), (offsets, columns, data), end = matrix, found, np.uint32(0)
    for row in range(len(offsets) - 1):
        for at in range(starts[row], starts[row + 1]):
            if targets[terms[at]] >= 0:
                columns[end], data[end] = targets[terms[at]], values[at]
                end = np.uint32(end + 1)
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
