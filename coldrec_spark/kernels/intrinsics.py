"""A few instructions for compiled kernels, as plain Python. `simd.py` has their real forms."""

from __future__ import annotations

from typing import Any

LANES, WIDE_LANES = 8, 32
BITS = 32
"""So many flags are held in one number."""
LINE = 16
"""A cache line holds so many 32-bit numbers."""


def add_lanes(sums: Any, row: int, values: Any, their_row: int, factor: float) -> None:
    """Both matrices have LANES columns of float32, so that a row is one SIMD register."""
    sums[row] += values[their_row] * factor


def add_rows(
    sums: Any, row: int, matrix: Any, places: Any, terms: Any, values: Any, span: tuple
) -> None:
    """Add a sparse vector times a matrix, in LANES. `places` has each term's row of the matrix."""
    for at in range(*span):
        sums[row] += matrix[places[terms[at]]] * values[at]


def add_wide_rows(sums: Any, row: int, matrix: Any, terms: Any, values: Any, span: tuple) -> None:
    """The same in WIDE_LANES, where a term is its own row. The sums stay in registers."""
    for at in range(*span):
        sums[row] += matrix[terms[at]] * values[at]


def put_transposed(target: Any, source: Any, row: int, column: int, shift: int) -> None:
    """A square of LANES from `source[row, column]` on, to `target[column, shift + row]` on."""
    square = source[row : row + LANES, column : column + LANES]
    target[column : column + LANES, shift + row : shift + row + LANES] = square.T


def prefetch(array: Any, index: int) -> None:
    """Start to load an entry, counted through all rows, into the cache. Any index is safe."""


def lowest_bit(bits: int) -> int:
    """The place of the lowest bit that is set."""
    return (int(bits) & -int(bits)).bit_length() - 1
