"""Pins: items that hold a rank of every list, or of one, for a time."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.errors import InputError
from coldrec_spark.kernels.vectors import Array, lookup, numbers, single
from coldrec_spark.storable import storable

MAX_PINS = 200_000


@storable
@dataclass(frozen=True)
class Pins:
    rows: pa.Table
    """`item_id, rank, key, from, until`. A pin without a key is for every list."""

    def check(self, k: int, label: str) -> None:
        """The first line of a message names no user."""
        by_key: dict[str | None, list[dict]] = defaultdict(list)  # type: ignore[type-arg]

        def shown(pin: dict) -> str:  # type: ignore[type-arg]
            return f"'{pin['item_id']}' at rank {pin['rank']:g}"

        def whose(*pins: dict) -> str:  # type: ignore[type-arg]
            return "".join(
                f"\n  It is in the list of '{key}'." for key in {p["key"] for p in pins} - {None}
            )

        for pin in self.rows.to_pylist():
            pin["from"], pin["until"] = pin["from"] or -np.inf, pin["until"] or np.inf
            if pin["rank"] % 1 or not 1 <= pin["rank"] <= k:
                raise InputError(
                    f"{label}: the row that pins {shown(pin)} needs a whole rank from 1 to k, "
                    f"which is {k}.{whose(pin)}"
                )
            if pin["from"] > pin["until"]:
                raise InputError(
                    f"{label}: in the row that pins {shown(pin)}, `from` is later than "
                    f"`until`.{whose(pin)}"
                )
            by_key[pin["key"]].append(pin)
        general = by_key.pop(None, [])
        pairs = [(one, other) for own in by_key.values() for one in own for other in general]
        pairs += [pair for own in (general, *by_key.values()) for pair in combinations(own, 2)]
        for one, other in pairs:
            clashes = (one["rank"] == other["rank"]) != (one["item_id"] == other["item_id"])
            if clashes and max(one["from"], other["from"]) <= min(one["until"], other["until"]):
                raise InputError(
                    f"{label}: one row pins {shown(one)}, and another {shown(other)}, in the same "
                    "list at the same time. Change a rank, or their `from` and "
                    f"`until`.{whose(one, other)}"
                )

    def general(self) -> Pins:
        return Pins(self.rows.filter(pc.is_null(self.rows["key"])))

    def holding(self, moment: float) -> Array:
        return ~((numbers(self.rows["from"]) > moment) | (numbers(self.rows["until"]) < moment))

    def of(self, keys: pa.ChunkedArray, moment: float) -> tuple[Array, Array]:
        """The pins that hold now in these lists: the place of each one's list, and its row."""
        holds = self.holding(moment)
        general = np.flatnonzero(holds & np.asarray(self.rows["key"].is_null()))
        found = lookup(self.rows["key"], single(keys))
        own = np.flatnonzero(holds & (found >= 0))
        return np.append(np.repeat(np.arange(len(keys)), len(general)), found[own]), np.append(
            np.tile(general, len(keys)), own
        )
