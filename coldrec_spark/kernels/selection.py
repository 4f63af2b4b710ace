"""Find the k-th largest of some values, in Python and inside compiled kernels.

Numba's own `partition` takes seconds to compile, which every first run would pay.
"""

from __future__ import annotations

from typing import Any

import numpy as np


def kth_largest(values: Any, k: int) -> Any:
    """The largest is the first. A compiled kernel that calls this gets `quickselect`."""
    return np.partition(values, len(values) - k)[len(values) - k]


def quickselect(values: Any, k: int) -> Any:
    """Hoare's method, on a copy. Equal values split evenly, so ties cost nothing."""
    own, wanted = values.copy(), len(values) - k
    low, high = 0, len(own) - 1
    while low < high:
        first, middle, last = own[low], own[(low + high) // 2], own[high]
        pivot = max(min(first, middle), min(max(first, middle), last))
        left, right = low, high
        while left <= right:
            while own[left] < pivot:
                left += 1
            while own[right] > pivot:
                right -= 1
            if left <= right:
                own[left], own[right] = own[right], own[left]
                left, right = left + 1, right - 1
        if wanted >= left:
            low = left
        elif wanted <= right:
            high = right
        else:
            break
    return own[wanted]
