"""Pins: items that hold a rank of every list, or of one, for a time."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.errors import InputError
from coldrec_spark.kernels.arrays import Array, lookup, numbers, single
from coldrec_spark.settings.moments import moment_text
from coldrec_spark.storable import storable

MAX_PINS = 200_000
_EVERY_LIST, _SOME_LIST = -1, -2


@storable
@dataclass(frozen=True)
class Pins:
    rows: pa.Table
    """`item_id, rank, key, from, until`. A pin without a key is for every list."""

    @staticmethod
    def behind(pinned: pa.Table, key: str, until: int | None) -> Pins:
        """A pin for each of these published rows, which holds up to that moment."""
        return Pins(
            pa.table(
                {
                    "item_id": pinned["item_id"],
                    "rank": pinned["rank"],
                    "key": pinned[key],
                    "from": pa.nulls(pinned.num_rows, pa.int64()),
                    "until": pa.repeat(pa.scalar(until, pa.int64()), pinned.num_rows),
                }
            )
        )

    def check(self, k: int, label: str) -> None:
        """Refuse a pin that cannot hold. The first line of a message names no user."""
        rank, (start, end) = numbers(self.rows["rank"]), self._spans()
        for row in np.flatnonzero(~np.isin(rank, np.arange(1, k + 1)))[:1]:
            raise InputError(
                f"{label}: the row that pins {self._named(row)} needs a whole rank from 1 to k, "
                f"which is {k}.{self._shown(row)}"
            )
        for row in np.flatnonzero(start > end)[:1]:
            raise InputError(
                f"{label}: in the row that pins {self._named(row)}, `from` is later than "
                f"`until`.{self._shown(row)}"
            )
        item = self._codes("item_id")
        if clash := self._clash(rank, item) or self._clash(item, rank):
            raise InputError(
                f"{label}: one row pins {self._named(clash[0])}, and another "
                f"{self._named(clash[1])}, in the same list at the same time. Change a rank, or "
                f"their `from` and `until`.{self._shown(clash[0])}{self._shown(clash[1])}"
            )

    def general(self) -> Pins:
        """The pins that are for every list."""
        return Pins(self.rows.filter(pc.is_null(self.rows["key"])))

    def holding(self, moment: float) -> Array:
        """Which pins hold at this moment."""
        return ~((numbers(self.rows["from"]) > moment) | (numbers(self.rows["until"]) < moment))

    def all_hold_until(self, moment: float) -> int | None:
        """The last moment at which all that hold now still do, or None if none of them ends."""
        end: int | None = pc.min(self.rows["until"].filter(self.holding(moment))).as_py()
        return end

    def of(self, keys: pa.Array | pa.ChunkedArray, moment: float) -> tuple[Array, Array]:
        """The pins that hold now in these lists: the place of each one's list, and its row."""
        holds = self.holding(moment)
        general = np.flatnonzero(holds & np.asarray(self.rows["key"].is_null()))
        found = lookup(self.rows["key"], single(keys))
        own = np.flatnonzero(holds & (found >= 0))
        lists = np.append(np.repeat(np.arange(len(keys)), len(general)), found[own])
        return lists, np.append(np.tile(general, len(keys)), own)

    def _clash(self, shared: Array, differing: Array) -> tuple[int, int] | None:
        """Two rows of one list and time that agree in `shared`, and not in `differing`.

        The rows that agree are taken in the order of their starts. Among the earlier ones, only
        two can matter to a list: the one that ends last, and the last with another value.
        """
        start, end = self._spans()
        order = np.lexsort((start, shared)).tolist()
        starts, ends, values = start.tolist(), end.tolist(), differing.tolist()
        keys = self._codes("key").tolist()
        for _, rows in groupby(order, shared.tolist().__getitem__):
            longest: dict[int, list[int]] = defaultdict(list)
            for row in rows:
                is_general = keys[row] == _EVERY_LIST
                for scope in (_EVERY_LIST, _SOME_LIST if is_general else keys[row]):
                    for rival in longest.get(scope, ()):
                        if values[rival] != values[row] and ends[rival] >= starts[row]:
                            return row, rival
                for scope in (_EVERY_LIST,) if is_general else (_SOME_LIST, keys[row]):
                    last, *rest = sorted([*longest[scope], row], key=ends.__getitem__, reverse=True)
                    others = [other for other in rest if values[other] != values[last]]
                    longest[scope] = [last, *others[:1]]
        return None

    def _spans(self) -> tuple[Array, Array]:
        start, end = numbers(self.rows["from"]), numbers(self.rows["until"])
        return np.where(np.isnan(start), -np.inf, start), np.where(np.isnan(end), np.inf, end)

    def _codes(self, name: str) -> Array:
        encoded = pc.dictionary_encode(single(self.rows[name]))
        return np.asarray(encoded.indices.fill_null(_EVERY_LIST))

    def _named(self, row: int) -> str:
        return f"'{self.rows['item_id'][row]}' at rank {self.rows['rank'][row].as_py():g}"

    def _shown(self, row: int) -> str:
        """A line with all of a row's cells, by which it can be found in its file."""
        (pin,) = self.rows.slice(row, 1).to_pylist()
        whose = "every list" if pin["key"] is None else f"the list of '{pin['key']}'"
        dates = [
            f", {end} {moment_text(pin[end])} UTC"
            for end in ("from", "until")
            if pin[end] is not None
        ]
        return f"\n  The row: {self._named(row)} in {whose}{''.join(dates)}."
