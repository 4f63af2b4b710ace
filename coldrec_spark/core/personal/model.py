"""What the personal job knows after a fit.

A user is a row x over the warm items, and a candidate t is a vector over the same items:

    lookalikes   unit(A[t])      A[t]: the warm items that t resembles
    inherited    unit(A[t] C)    C[i]: the items that the users of i also use
    own          unit(C[t])      it fades in with t's first users

    score = pace(t)^lift * (x . (lookalikes + inherited + own) + ln(1 + pace(t)))

with a weight on each term. A user with few events also borrows a row from their fields.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.kernels.vectors import Array

# How far the setting `popularity`, at either end, moves the exponent of an item's pace.
MAX_LEAN = 0.5


@dataclass(frozen=True)
class Weights:
    """The defaults are the safe weights, from which learning starts."""

    lookalikes: float = 0.5
    inherited: float = 1.0
    own: float = 1.2
    pace: float = 0.02
    lift: float = 0.6
    """The exponent of a candidate's pace."""
    borrowed: float = 0.3
    """A borrowed row, scored as a user's own row is."""
    profile: float = 1.0
    """A borrowed row's entry for the candidate itself."""
    borrowed_pace: float = 0.01
    lean: float = 0.0
    """Added to the exponent by the setting `popularity`. It is never learned."""

    def leaning(self, popularity: float) -> Self:
        """These weights, moved towards the distinctive (0) or the popular (1)."""
        scale = (2 * popularity) ** 2
        return replace(
            self,
            pace=self.pace * scale,
            borrowed_pace=self.borrowed_pace * scale,
            lean=(2 * popularity - 1) * MAX_LEAN,
        )


@dataclass(frozen=True)
class WarmItems:
    """The items that describe users, by ascending id. Bound: affinity.warm_items."""

    ids: pa.Array
    users: Array
    """How many users like each."""

    def __len__(self) -> int:
        return len(self.users)


@dataclass(frozen=True)
class Profiles:
    """What the users of each term like. Bound: profiles.max_terms x profiles.entries."""

    terms: Array
    """The terms' keys, ascending."""
    rows: sp.csr_matrix
    """Terms x warm items."""

    @classmethod
    def none(cls, warm_items: int) -> Self:
        return cls(np.zeros(0, np.int64), sp.csr_matrix((0, warm_items), dtype=np.float32))


@dataclass(frozen=True)
class Affinities:
    """All that the encoders need. It holds no user's id."""

    warm: WarmItems
    co_use: sp.csr_matrix
    """C, with unit rows. Bound: affinity.warm_items x affinity.co_used_items."""
    profiles: Profiles
    usual_rate: float
    """The candidates' mean of recent users per day, against which pace is measured."""
    weights: Weights
