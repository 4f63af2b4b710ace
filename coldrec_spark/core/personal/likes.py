"""Events as one row for each user, and those rows as likes."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.core.kernels.users import pack
from coldrec_spark.core.kernels.vectors import (
    Array,
    entry_rows,
    flatten,
    lists,
    lookup,
    only_entries,
)
from coldrec_spark.core.settings import DAY

NO_DAY = -1_000_000  # of an event without a time
HISTORIES = (
    "user_id string, draw double, liked int, "
    "items array<string>, likes array<float>, days array<int>"
)


def histories(events: pa.Table, like_from: float | None, seed: int) -> dict[str, pa.Array | Array]:
    """`user_id, item_id, value, time` (in seconds) to HISTORIES. The values are ratings if there
    is a `like_from`, and else weights.

    `items` are all that a user has had, `days` when they first did, and `likes` is 1 for a
    rating that is not low and log2(1 + weight) for an event.
    """
    events = events.append_column("domain", pa.array(np.zeros(events.num_rows, np.int32)))
    packed = pack(events, np.array([like_from is not None]), seed)
    values = packed.users.matrix
    seconds = np.asarray(events["time"].fill_null(NO_DAY * DAY))
    # Of repeated events the heaviest counts, which of these is the earliest.
    by_age = events.drop_columns("value").append_column("value", pa.array(-(seconds // DAY)))
    days = -pack(by_age, np.array([False]), seed).users.matrix.data
    if like_from is None:
        likes = np.log2(1 + np.maximum(values.data, 0))
    else:
        likes = (values.data >= np.float32(like_from)).astype(np.float32)
    return {
        "user_id": packed.users.ids,
        "draw": packed.users.draw,
        "liked": np.bincount(entry_rows(values.indptr)[likes > 0], minlength=values.shape[0]),
        "items": lists(values.indptr, packed.items.take(values.indices)),
        "likes": lists(values.indptr, likes),
        "days": lists(values.indptr, days.astype(np.int32)),
    }


def liked(users: pa.Table, ids: pa.Array, column: str = "likes") -> sp.csr_matrix:
    """Users x `ids`: the entries of a column of HISTORIES for the items that each user likes."""
    offsets, items = flatten(users["items"])
    found, data = lookup(items, ids), np.array(pc.list_flatten(users[column]), np.float32)
    is_liked = (found >= 0) & (np.asarray(pc.list_flatten(users["likes"])) > 0)
    rows = sp.csr_matrix((data, np.maximum(found, 0), offsets), (users.num_rows, len(ids)))
    return only_entries(rows, is_liked).sorted_indices()
