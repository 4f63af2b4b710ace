"""How a new item's own first events take over from the audience that it inherits."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from coldrec_spark.core.kernels.vectors import Array, row_squares, scale_rows

HALF_LIFE_DAYS = 7
HANDOVER_USERS = 50
OWN_KEYS = 1 << 61
POPULAR_KEY = OWN_KEYS - 1


def own_rows(counts: sp.csr_matrix) -> sp.csr_matrix:
    """A query's co-views with the candidates. A row of few stays shorter than 1."""
    logs = counts.log1p()
    return scale_rows(logs, 1 / np.sqrt(row_squares(logs) + 1))


def inherited_share(users: Array) -> Array:
    """How much of the inherited audience still counts: a half at HANDOVER_USERS users."""
    return np.asarray(HANDOVER_USERS / (HANDOVER_USERS + users))


def pace(recent: Array, days: Array, usual: float) -> Array:
    """Recent users over those expected in so many days. One is added to both, so it starts at 1."""
    return np.asarray((recent + 1) / (days * usual + 1))


def faded_days(age: Array) -> Array:
    """The days that an item has been alive, each faded as that day's events are."""
    return np.asarray((1 - 0.5 ** (age / HALF_LIFE_DAYS)) / (1 - 0.5 ** (1 / HALF_LIFE_DAYS)))
