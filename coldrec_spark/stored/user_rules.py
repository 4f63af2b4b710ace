"""The pins and the exclusions that name a user, as the Scorer looks them up by `user_id`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.arrays import Array, Index, offsets_of, single
from coldrec_spark.model.rules.pins import Pins
from coldrec_spark.storable import WithoutCaches

SCHEMA = "user_id string, item_id string, rank int, `from` long, until long"
"""A row without a rank is an exclusion. A pin's ends are epoch seconds, or null."""
COLUMNS = ["user_id", "item_id", "rank", "from", "until"]


def own_pins(pins: Pins | None) -> pa.Table | None:
    """The COLUMNS of the pins that name a user, or None if there are none."""
    if pins is None or pins.rows["key"].null_count == pins.rows.num_rows:
        return None
    rows = pins.rows.filter(pins.rows["key"].is_valid())
    return rows.rename_columns({"key": "user_id"}).select(COLUMNS)


@dataclass(frozen=True, eq=False)
class UserRules(WithoutCaches):
    rows: pa.Table
    """COLUMNS"""

    def of(self, user: str, general: Pins | None) -> tuple[Pins | None, list[str]]:
        """The pins of this user's list, with the `general` ones, and the products to leave out."""
        users, order, offsets = self._by_user
        if (at := users.find(pa.array([user]))[0]) < 0:
            return general, []
        rows = self.rows.take(order[offsets[at] : offsets[at + 1]])
        excluded = rows["item_id"].filter(rows["rank"].is_null()).to_pylist()
        pinned = rows.filter(rows["rank"].is_valid()).rename_columns({"user_id": "key"})
        if not pinned.num_rows:
            return general, excluded
        parts = [general.rows, pinned] if general else [pinned]
        every = pa.concat_tables(parts, promote_options="permissive")
        return Pins(every.combine_chunks()), excluded

    @cached_property
    def _by_user(self) -> tuple[Index, Array, Array]:
        """The users, the rows in their order, and the offsets of each one's."""
        users = pc.dictionary_encode(single(self.rows["user_id"]))
        order = np.argsort(user := np.asarray(users.indices), kind="stable")
        return Index(users.dictionary), order, offsets_of(user[order], len(users.dictionary))
