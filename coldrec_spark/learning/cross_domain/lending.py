"""Which items may lend: asking about an item must not give away what a few people like.

An answer holds target items. So a person *backs* an item if they like it and something else in the
target, and the item lends to a score only if `min_users` of the people whom that score was learned
from back it. Those people differ from score to score, and never include the held-out users.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, entry_rows
from coldrec_spark.kernels.users import Layout


def backers(likes: sp.csr_matrix, layout: Layout) -> Array:
    """For each column, how many of these users back it."""
    in_target = layout.per_domain(likes)[:, -1][entry_rows(likes.indptr)]
    has_other = in_target > (likes.indices >= layout.sources)
    return np.bincount(likes.indices[has_other], minlength=likes.shape[1])


def may_lend(counts: Array, min_users: int) -> Array:
    """Decide from each item's backers whether it may lend.

    A `min_users` of 1 protects nobody, so then every item may.
    """
    return np.asarray((counts >= min_users) | (min_users == 1))
