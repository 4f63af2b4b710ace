"""The likes among a caller's events, for `observe`. All rows are checked before any counts."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from coldrec_spark.columns import loosely
from coldrec_spark.errors import InputError
from coldrec_spark.model.cells import moments
from coldrec_spark.model.cells.texts import flag_spellings
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.scorer.frames import columns_of
from coldrec_spark.scorer.observations import Like
from coldrec_spark.scorer.rows import (
    EVENT_COLUMNS,
    Cells,
    InputLayout,
    as_id,
    event_type_of,
    listed,
)
from coldrec_spark.settings import events as meanings
from coldrec_spark.settings.base import suggestion
from coldrec_spark.settings.jobs import JobSettings

MAX_EVENTS = 1_000_000
"""In one call."""
_COLUMNS = ("user_id", "basket_id", *EVENT_COLUMNS)
_AMOUNTS = frozenset(("weight", "quantity", "rating"))
_MAX_SHAPES = 256

Keys = Mapping[str, Any]
"""By our name of a column, the key under which a caller's rows have it."""


@dataclass(frozen=True, eq=False)
class LikeReader:
    settings: JobSettings
    layout: InputLayout
    scale: RatingScale | None

    def likes(self, events: Any) -> list[Like]:
        """A like without a time is of the present, and none is later than that."""
        if isinstance(events, pa.Table | pa.RecordBatch) or hasattr(events, "iloc"):
            events = self._rows_of(events)
        now, found = time.time(), []
        for row in listed(events, "events", MAX_EVENTS):
            for cells in self._cells(row):
                if not self._is_like(cells) or (user := self._user(cells)) is None:
                    continue
                item, seconds = (
                    as_id(self._value(cells, "item_id"), "An event's item_id"),
                    self._seconds(cells),
                )
                (user + item).encode()  # broken Unicode must fail here, and not in a later answer
                found.append((user, item, now if seconds is None else min(seconds, now)))
        return found

    def _rows_of(self, table: Any) -> Iterator[dict[str, object]]:
        """With times as epoch seconds, which are far quicker to make than datetimes."""
        columns = dict(columns_of(table, "events"))
        for name, cells in columns.items():
            if pa.types.is_timestamp(cells.type):
                seconds = moments.moments_of(cells, moments.Spelling(self.layout.zone))[0]
                columns[name] = pa.array(seconds, from_pandas=True)
        rows = zip(*(cells.to_pylist() for cells in columns.values()), strict=True)
        return (dict(zip(columns, row, strict=True)) for row in rows)

    def _cells(self, row: object) -> Iterator[Keys]:
        """The row by our names. Rows with the same keys are matched to those only once."""
        if type(row) is dict and not self.layout.is_nested:
            if (keys := self._shapes.get(shape := tuple(row))) is None:
                self._checked(row)
                keys = self.layout.keys_of(row, _COLUMNS)
                if len(self._shapes) < _MAX_SHAPES:
                    self._shapes[shape] = keys
            yield {name: row[key] for name, key in keys.items()}
            return
        for cells in self._checked(row).entries(_COLUMNS):
            yield {name: cells.get(name) for name in _COLUMNS if name in cells}

    def _checked(self, row: object) -> Cells:
        cells = Cells.of(row, "An event", _COLUMNS, self.layout)
        event_type_of(cells, self.settings.event_types)
        if "user_id" not in cells and "basket_id" not in cells:
            raise InputError(
                "An event has no 'user_id'. Each visitor counts once, so give their id,"
                " or their session's."
            )
        return cells

    def _is_like(self, cells: Keys) -> bool:
        if (
            self.settings.event_types
            and (name := self._slowly(cells, "type").text("type")) is not None
        ):
            name = self._flags.get(name.lower(), name)
            if (meaning := self.settings.event_types.get(name)) is None:
                hint = suggestion(name, self.settings.event_types)
                raise InputError(f"`event_types` does not list the type '{name}'.{hint}")
            if not isinstance(meaning, meanings.Like):
                return False
        if _AMOUNTS.isdisjoint(cells):
            return True
        weight, quantity, rating = (
            self._number(cells, name) for name in ("weight", "quantity", "rating")
        )
        if (weight or 0) < 0:
            raise InputError("An event's 'weight' is negative.")
        if weight == 0 or (quantity or 0) < 0:
            return False
        return rating is None or not self._is_low(rating)

    def _is_low(self, rating: float) -> bool:
        if self.scale is None:
            return False
        if (found := self._ratings.get(rating)) is None:
            cleaned = self.scale.cleaned(np.array([rating]))
            found = bool(not np.isnan(cleaned[0]) and self.scale.strengths(cleaned)[0] < 0)
            if len(self._ratings) < _MAX_SHAPES:
                self._ratings[rating] = found
        return found

    def _user(self, cells: Keys) -> str | None:
        """As in a run, a row without a user is skipped, and a basket may stand in for one."""
        for name in ("user_id", "basket_id") if self.settings.KEY == "query_id" else ("user_id",):
            if (value := self._value(cells, name)) is not None:
                return as_id(value, f"An event's {name}")
        return None

    def _seconds(self, cells: Keys) -> float | None:
        value = cells.get("time")
        if (seconds := self.layout.plain_seconds(value)) is not None:
            return seconds
        return None if value is None else self._slowly(cells, "time").seconds("time")

    def _number(self, cells: Keys, name: str) -> float | None:
        return None if cells.get(name) is None else self._slowly(cells, name).number(name)

    def _value(self, cells: Keys, name: str) -> object:
        value = cells.get(name)
        return (
            value.strip() or None if isinstance(value, str) else self._slowly(cells, name).get(name)
        )

    def _slowly(self, cells: Keys, name: str) -> Cells:
        """One cell, to be read by the grammar that all of a caller's rows share."""
        return Cells({loosely(name): cells.get(name)}, self.layout)

    @cached_property
    def _flags(self) -> dict[str, str]:
        return flag_spellings(self.settings.event_types)

    @cached_property
    def _shapes(self) -> dict[tuple[object, ...], Keys]:
        return {}

    @cached_property
    def _ratings(self) -> dict[float, bool]:
        return {}
