"""The bounded sample that the weights are learned on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.core.content import Content
from coldrec_spark.core.kernels.vectors import Array, Vectors, flatten, lookup, single
from coldrec_spark.core.kernels.weights import Channel
from coldrec_spark.core.personal.likes import NO_DAY, liked
from coldrec_spark.core.personal.pace import numbers
from coldrec_spark.core.personal.sums import field_terms


@dataclass(frozen=True)
class Sample:
    """Some users, in a seeded random order, and the items that they have had."""

    ids: pa.Array
    likes: sp.csr_matrix
    days: Array | None
    """The day of each entry of `likes`."""
    published: Array | None
    """Each item's day, or NaN."""
    content: Channel | None
    """The items' content vectors, as queries and as candidates."""
    fields: Vectors | None
    """The terms of the users' fields."""

    @classmethod
    def of(
        cls, users: pa.Table, items: pa.Table, content: Content | None, of_users: Content | None
    ) -> Self:
        """From the users' histories and terms, and the terms of those items that have any."""
        users = users.sort_by([("draw", "ascending"), ("user_id", "ascending")])
        ids = pc.unique(flatten(users["items"])[1]).sort()
        row = lookup(ids, single(items["item_id"]))
        items = items.take(pa.array(row, mask=row < 0))
        days = liked(users, ids, "days").data.astype(float)
        sides = content and tuple(
            content.vectors(items, content.safe_weights, is_query) for is_query in (True, False)
        )
        return cls(
            ids,
            liked(users, ids),
            days if (days != NO_DAY).any() else None,
            numbers(items["_day"]) if items["_day"].null_count < len(ids) else None,
            (sides[0], sides[1]) if sides else None,
            field_terms(of_users, users) if of_users else None,
        )
