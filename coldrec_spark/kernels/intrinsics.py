"""Single instructions for compiled kernels, as plain Python. `compiled.py` has their real forms."""

from __future__ import annotations

from typing import Any

LANES = 8
BITS = 32
"""So many flags are held in one number."""
LINE = 16
"""A cache line holds so many 32-bit numbers."""


def add_lanes(sums: Any, row: int, values: Any, their_row: int, factor: float) -> None:
    """Both matrices have LANES columns of float32, so that a row is one SIMD register."""
    sums[row] += values[their_row] * factor


def prefetch(array: Any, index: int) -> None:
    """Start to load an entry, counted through all rows, into the cache. Any index is safe."""


def lowest_bit(bits: int) -> int:
    """The place of the lowest bit that is set."""
    return (int(bits) & -int(bits)).bit_length() - 1
