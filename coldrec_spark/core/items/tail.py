"""The long tail: the co-viewed items beyond hybrid.warm_items, as more columns of Y and of A.

They lend as warm items do, but nothing of them is collected. A column's key is a hash of the
item's id, so a query's row and a candidate's meet in the top-k join without a shared index.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.kernels.text import keys_above
from coldrec_spark.core.kernels.vectors import Array, compress, flatten, positions

TAIL_KEYS = 1 << 59


def rows(batch: pa.Table, values: str) -> tuple[Array, sp.csr_matrix]:
    """The keys of the batch's `tail_ids`, and a matrix of the `values` that go with them."""
    offsets, ids = flatten(batch["tail_ids"])
    keys, found = compress(offsets, keys_above(ids, TAIL_KEYS), np.array(flatten(batch[values])[1]))
    found.eliminate_zeros()
    return keys, found


def lenders(batch: pa.Table, keys: Array) -> pa.Array:
    """The id behind each key, or null where it is not one of the batch's `tail_ids`."""
    ids = flatten(batch["tail_ids"])[1]
    known, first = np.unique(keys_above(ids, TAIL_KEYS), return_index=True)
    found = positions(keys, known)
    return ids.take(pa.array(np.append(first, 0)[found], mask=found < 0))
