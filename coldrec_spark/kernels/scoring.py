"""From pairs' signals to what each adds to a score. `model/hybrid/ranker.py` has the formula."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import float32 as f4

from coldrec_spark.kernels import switch
from coldrec_spark.kernels.arrays import Array, fixed

STRONG = 16
_ROOT_OF_A_HALF = 0x3F3504F3
"""The bits of that float."""


class Scaling(NamedTuple):
    """Each has an entry, or a column, for each signal."""

    sizes: Array
    """The usual ones."""
    is_squared: Array
    weights: Array
    """For a cold item, for a warm one, and for a strong match."""

    def take(self, signals: Array) -> Scaling:
        return Scaling(*(own.take(signals, axis=-1) for own in self))


def sized(values: Array, scaling: Scaling) -> Array:
    """Pairs x signals, as the ranker takes them."""
    values = np.maximum(values, 0)
    values[:, scaling.is_squared] **= 2
    return np.asarray(values / scaling.sizes)


def logs_of(sized_values: Array) -> tuple[Array, Array]:
    """NumPy's `log` uses SIMD on more processors than its `log1p` does."""
    return np.log(sized_values + f4(1)), np.log(sized_values * f4(1 / STRONG) + f4(1))


def added_by(values: Array, scaling: Scaling, warmth: Array) -> tuple[Array, Array]:
    """What each of the pairs x signals adds, and each pair's sum. It may overwrite `values`.

    Equal pairs get equal sums, wherever they stand.
    """
    if not switch.uses_numba:
        return plain_added_by(values, scaling, warmth)
    by_signal, total = fixed(values.T, f4), np.zeros(len(values), f4)
    sizes, weights = fixed(scaling.sizes, f4), fixed(scaling.weights, f4)
    _add(by_signal, sizes, fixed(scaling.is_squared, bool), weights, fixed(warmth, f4), total)
    return by_signal.T, total


def plain_added_by(values: Array, scaling: Scaling, warmth: Array) -> tuple[Array, Array]:
    (cold, warm, of_strong), (faint, strong) = scaling.weights, logs_of(sized(values, scaling))
    added = faint * (cold + warmth[:, None] * (warm - cold)) + strong * of_strong
    return added, sum(added.T, np.zeros(len(added), f4))


@switch.compiled_if_used
def _add(
    values: Array, sizes: Array, is_squared: Array, weights: Array, warmth: Array, total: Array
) -> None:
    def log(x: np.float32) -> np.float32:
        """By the series of 2 artanh, near 1. The C library's would keep the loop from SIMD."""
        bits = f4(x).view(np.int32)
        power = np.int32(np.int32(bits - _ROOT_OF_A_HALF) >> 23)
        rest = np.int32(bits - (power << 23)).view(f4)
        s = (rest - f4(1)) / (rest + f4(1))
        q = s * s
        series = f4(2) + q * (f4(2 / 3) + q * (f4(2 / 5) + q * (f4(2 / 7) + q * f4(2 / 9))))
        return f4(f4(power) * f4(np.log(2)) + s * series)

    for signal in range(len(values)):
        row = values[signal]
        cold, warm, strong = weights[0, signal], weights[1, signal], weights[2, signal]
        size, squares = sizes[signal], is_squared[signal]
        for pair in range(len(row)):
            value = row[pair] if row[pair] > 0 else f4(0)
            value = (value * value if squares else value) / size
            faint = log(value + f4(1)) * (cold + warmth[pair] * (warm - cold))
            row[pair] = faint + log(value * f4(1 / STRONG) + f4(1)) * strong
        for pair in range(len(row)):
            total[pair] += row[pair]
