"""A caller's ids, rows and histories, checked and typed as a run's inputs are."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from coldrec_spark.core.columns import loosely
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.limits import MAX_FIELD_CHARACTERS, MAX_FIELD_VALUES, MAX_ID_CHARACTERS
from coldrec_spark.core.settings import DAY, epoch
from coldrec_spark.core.terms import Vocabulary

MAX_ENTRIES = 100_000
Id = str | int
Row = Mapping[str, object]
History = Iterable[Id | Row]


@dataclass(frozen=True)
class Cells:
    """A row by our names for its columns."""

    _cells: Mapping[str, object]

    @staticmethod
    def of(row: object, what: str, names: Mapping[str, str] | None = None) -> Cells:
        """`names` are the config's `columns`, so that the input's own headers will do too."""
        if not isinstance(row, Mapping):
            raise InputError(f"{what} must be a mapping of columns to values, not {_kind(row)}.")
        cells = {loosely(str(key)): value for key, value in row.items()}
        renamed = {
            loosely(ours): cells[loosely(theirs)]
            for ours, theirs in (names or {}).items()
            if loosely(theirs) in cells
        }
        return Cells(cells | renamed)

    def __contains__(self, name: str) -> bool:
        return loosely(name) in self._cells

    def get(self, name: str | None) -> object:
        """None for an empty cell, which pandas gives as NaN."""
        value = self._cells.get(loosely(name)) if name else None
        value = (value.strip() or None) if isinstance(value, str) else value
        return None if isinstance(value, float) and math.isnan(value) else value

    def text(self, name: str | None) -> str | None:
        value = self.get(name)
        return (
            None if value is None else str(value).lower() if isinstance(value, bool) else str(value)
        )

    def number(self, name: str) -> float | None:
        if (value := self.get(name)) is None:
            return None
        with suppress(ValueError):
            if isinstance(value, str | Real) and abs(number := float(value)) <= 1e30:
                return number
        raise InputError(f"'{name}' is not a finite number.")

    def seconds(self, name: str) -> int | None:
        return None if (value := self.get(name)) is None else seconds_of(value, name)

    def day(self, name: str) -> int | None:
        return None if (seconds := self.seconds(name)) is None else seconds // DAY


class Event(NamedTuple):
    item_id: str
    rating: float | None
    weight: float
    time: int | None


@dataclass(frozen=True)
class Period:
    """Events after the run's `as_of` are what a scorer is for, so only a caller's date ends it."""

    start: float
    end: float

    def holds(self, event: Event) -> bool:
        return event.time is None or self.start <= event.time < self.end


def as_id(value: object, what: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | Integral):
        raise InputError(f"{what} must be a string or an integer, not {_kind(value)}.")
    if not 0 < len(found := str(value)) <= MAX_ID_CHARACTERS:
        raise InputError(f"{what} must have from 1 to {MAX_ID_CHARACTERS:,} characters.")
    return found


def listed(values: object, what: str, most: int = MAX_ENTRIES) -> list[object]:
    is_table = hasattr(values, "columns")  # it would pass for a list of its columns' names
    if is_table or isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{what} must be a list, not {_kind(values)}.")
    if len(found := [value for value, _ in zip(values, range(most + 1), strict=False)]) > most:
        raise InputError(f"{what} has over {most:,} entries.")
    return found


def as_ids(values: object, what: str) -> list[str]:
    return [as_id(one, f"An id in {what}") for one in listed(values, what, 100 * MAX_ENTRIES)]


def events_of(history: object, names: Mapping[str, str] | None, period: Period) -> list[Event]:
    events = []
    for entry in listed(history, "A history"):
        cells = Cells.of(entry, "An event", names) if isinstance(entry, Mapping) else None
        if cells is None:
            events.append(Event(as_id(entry, "A history's entry"), None, 1.0, None))
            continue
        if (weight := cells.number("weight")) is not None and weight < 0:
            raise InputError("An event's 'weight' is negative.")
        item = as_id(cells.get("item_id"), "An event's item_id")
        events.append(
            Event(
                item,
                cells.number("rating"),
                1.0 if weight is None else weight,
                cells.seconds("time"),
            )
        )
    return list(filter(period.holds, events))


def valued(
    events: list[Event], like_from: float | None, zero_is_unrated: bool
) -> list[tuple[Event, float]]:
    """Each event with its rating or its weight. Among ratings, a bare id is the user's best."""
    if like_from is None:
        return [(event, event.weight) for event in events if event.weight]
    best = max([like_from, *(event.rating for event in events if event.rating is not None)])
    rated = [(event, best if event.rating is None else event.rating) for event in events]
    return [(event, value) for event, value in rated if value or not zero_is_unrated]


def event_table(events: list[tuple[Event, float]]) -> pa.Table:
    """`user_id, item_id, value, time`, of one user."""
    return pa.table(
        {
            "user_id": pa.array([""] * len(events), pa.string()),
            "item_id": pa.array([event.item_id for event, _ in events], pa.string()),
            "value": pa.array([value for _, value in events], pa.float64()),
            "time": pa.array([event.time for event, _ in events], pa.int64()),
        }
    )


def terms_of(rows: list[Cells], ids: list[str], vocabulary: Vocabulary) -> pa.Table:
    """`item_id` and the fields' terms."""
    columns = {"item_id": pa.array(ids, pa.string())}
    for column, field in vocabulary.fields.items():
        values = [_values(row.get(field.source), field.name) for row in rows]
        if field.kind == "category":
            columns[column] = pa.array(
                [list(map(str, one)) for one in values], pa.list_(pa.string())
            )
        elif field.kind == "text" or field.model:
            columns[column] = pa.array([" ".join(map(str, one)) for one in values], pa.string())
        else:
            vectors = [_vector(one, field.name) for one in values]
            if len({len(one) for one in vectors} - {0}) > 1:
                raise InputError(f"The vectors in '{field.name}' differ in length.")
            columns[column] = pa.array(vectors, pa.list_(pa.float32()))
    return vocabulary.count(pa.table(columns))


def seconds_of(value: object, name: str) -> int:
    """What has no zone is in UTC. A number is in seconds, or above 10¹¹ in a thousandth of one."""
    with suppress(ValueError, OverflowError):
        if isinstance(value, np.datetime64):
            return int(value.astype("datetime64[s]").astype(int))
        if isinstance(value, str | Real) and re.fullmatch(r"\d{9,19}(\.\d+)?", str(value)):
            seconds = float(value)
            while seconds >= 1e11:
                seconds /= 1000
            return int(seconds)
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
        if isinstance(moment, datetime):
            return math.floor(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
        if isinstance(moment, date):
            return epoch(moment)
    raise InputError(f"'{name}' is not a date. Give an ISO date or time, or epoch seconds.")


def _values(cell: object, name: str) -> list[object]:
    if isinstance(cell, Mapping | bytes):
        raise InputError(f"'{name}' must be text, a number or a list, not {_kind(cell)}.")
    if isinstance(cell, str) and len(cell) > MAX_FIELD_CHARACTERS:
        raise InputError(f"'{name}' is over {MAX_FIELD_CHARACTERS:,} characters long.")
    if isinstance(cell, str) or not isinstance(cell, Iterable):
        return [] if cell is None else [cell]
    return [
        one for inner in listed(cell, f"'{name}'", MAX_FIELD_VALUES) for one in _values(inner, name)
    ]


def _vector(values: list[object], name: str) -> list[float]:
    if len(values) == 1 and isinstance(values[0], str):
        values = list(filter(None, re.split(r"[\s,;|]+", values[0].strip("[]() \n"))))
    with suppress(ValueError, TypeError):
        if (np.abs(numbers := np.array(values, float)) <= 1e18).all():
            return list(numbers)
    raise InputError(f"'{name}' holds something that is not a finite number.")


def _kind(value: object) -> str:
    name = type(value).__name__
    way = {"DataFrame": ': call its to_dict("records")', "Series": ": call its to_dict()"}
    article = "an" if name[0] in "aeiou" else "a"
    return "None" if value is None else f"{article} {name}{way.get(name, '')}"
