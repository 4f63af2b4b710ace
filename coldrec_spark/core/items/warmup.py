"""How a new item's own first events take over from the audience that it inherits."""

from __future__ import annotations

import mmh3
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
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


def own_keys(ids: pa.Array | pa.ChunkedArray) -> Array:
    """A sparse key for each candidate, which is the same on every day."""
    encoded = pc.dictionary_encode(
        ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids
    )
    hashes = [mmh3.hash64(one)[0] % OWN_KEYS for one in encoded.dictionary.to_pylist()]
    return np.asarray(OWN_KEYS + np.array(hashes, np.int64)[np.asarray(encoded.indices)])


def inherited_share(users: Array) -> Array:
    """How much of the inherited audience still counts: a half at HANDOVER_USERS users."""
    return np.asarray(HANDOVER_USERS / (HANDOVER_USERS + users))


def pace(recent: Array, days: Array, usual: float) -> Array:
    """Recent users over those expected in so many days. One is added to both, so it starts at 1."""
    return np.asarray((recent + 1) / (days * usual + 1))
