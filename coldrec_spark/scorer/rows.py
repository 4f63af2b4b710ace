"""A caller's ids, rows and histories, checked and typed as a run's inputs are."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import lru_cache
from numbers import Integral, Real

import numpy as np
import pyarrow as pa

from coldrec_spark.columns import loosely
from coldrec_spark.errors import InputError
from coldrec_spark.limits import MAX_FIELD_CHARACTERS, MAX_FIELD_VALUES, MAX_ID_CHARACTERS
from coldrec_spark.model.content.terms import Vocabulary

MAX_ENTRIES = 100_000
_NUMBERS = ("weight", "rating", "quantity")
EVENT_COLUMNS = ("item_id", "type", *_NUMBERS, "time")

Id = str | int
Row = Mapping[str, object]
History = Iterable[Id | Row]


@dataclass(frozen=True)
class Cells:
    """A row by our names for its columns."""

    _cells: Mapping[str, object]

    @staticmethod
    def of(
        row: object, what: str, wanted: Collection[str], names: Mapping[str, str] | None
    ) -> Cells:
        """`names` are the config's `columns`, so that the input's own headers will do too."""
        if not isinstance(row, Mapping):
            raise InputError(f"{what} must be a mapping of columns to values, not {_kind(row)}.")
        cells = {loosely(str(key)): value for key, value in row.items()}
        cells |= {
            loosely(ours): cells[loosely(theirs)]
            for ours, theirs in (names or {}).items()
            if loosely(theirs) in cells
        }
        if slip := _misspelt(tuple(cells), tuple(wanted)):
            key = next(key for key in row if loosely(str(key)) == slip[0])
            raise InputError(f"{what} has the key {key!r}, and no '{slip[1]}'. Did you mean that?")
        return Cells(cells)

    def __contains__(self, name: str) -> bool:
        return loosely(name) in self._cells

    def get(self, name: str | None) -> object:
        value = self._cells.get(loosely(name)) if name else None
        if isinstance(value, str):
            return value.strip() or None
        return None if value is None or _is_missing(value) else value

    def text(self, name: str | None) -> str | None:
        return None if (value := self.get(name)) is None else _as_text(value)

    def values(self, name: str) -> list[str]:
        return list(map(_as_text, _values(self.get(name), name)))

    def number(self, name: str) -> float | None:
        if (value := self.get(name)) is None:
            return None
        with suppress(ValueError, TypeError):
            if abs(number := float(value)) <= 1e30:  # type: ignore[arg-type]
                return number
        raise InputError(f"'{name}' is not a finite number.")

    def seconds(self, name: str) -> int | None:
        return None if (value := self.get(name)) is None else seconds_of(value, name)


@lru_cache(maxsize=256)
def _misspelt(keys: tuple[str, ...], wanted: tuple[str, ...]) -> tuple[str, str] | None:
    """A file's row has many other columns, so only a key that is nearly an absent one is a slip."""
    known = {loosely(name): name for name in wanted}
    for key in (key for key in keys if key not in known):
        absent = [name for name in known if name not in keys and abs(len(name) - len(key)) <= 1]
        for near in difflib.get_close_matches(key, absent, 1, 0.75):
            if (key[0], near[0]) != ("h", "w"):  # height is no weight
                return key, known[near]
    return None


def _is_missing(value: object) -> bool:
    """None, NaN, and what pandas and NumPy have in their place."""
    is_nan = isinstance(value, float | np.floating | np.datetime64) and value != value
    return value is None or bool(is_nan) or type(value).__name__ in ("NaTType", "NAType")


def _as_text(value: object) -> str:
    """pandas gives 2.0 for 2 in a column that has blanks."""
    text = str(value).lower() if isinstance(value, bool | np.bool_) else str(value)
    return re.sub(r"^(-?\d+)\.0$", r"\1", text)


def as_id(value: object, what: str) -> str:
    if (
        isinstance(value, float | np.floating)
        and float(value) % 1 == 0
        and abs(float(value)) < 2**53
    ):
        value = int(value)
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


def events_of(
    history: object, names: Mapping[str, str] | None, end: float
) -> list[dict[str, object]]:
    """With those of EVENT_COLUMNS that each entry has. Entries after `end` are left out."""
    events: list[dict[str, object]] = []
    for entry in listed(history, "A history"):
        if isinstance(entry, str) or not isinstance(entry, Mapping):
            events.append({"item_id": as_id(entry, "A history's entry")})
            continue
        cells = Cells.of(entry, "An event", EVENT_COLUMNS, names)
        numbers = {name: cells.number(name) for name in _NUMBERS if name in cells}
        if (numbers.get("weight") or 0) < 0:
            raise InputError("An event's 'weight' is negative.")
        item, time = as_id(cells.get("item_id"), "An event's item_id"), cells.seconds("time")
        event = {"item_id": item, "type": cells.text("type"), "time": time, **numbers}
        if (time or -math.inf) <= end:
            events.append({name: value for name, value in event.items() if value is not None})
    return events


def field_cells(rows: Sequence[Cells], vocabulary: Vocabulary) -> dict[str, pa.Array]:
    """A column for each field, as `tf_idf.with_fields` makes it."""
    found = {}
    for field in vocabulary.fields:
        if field.kind == "category":
            found[field.column] = pa.array(
                [row.values(field.source) for row in rows], pa.list_(pa.string())
            )
        elif field.kind == "text" or field.embedding:
            found[field.column] = pa.array(
                [" ".join(row.values(field.source)) for row in rows], pa.string()
            )
        else:
            vectors = [
                _vector(_values(row.get(field.source), field.name), field.name) for row in rows
            ]
            if len(sizes := {len(one) for one in vectors} - {0}) > 1 or (
                field.kind == "number" and sizes - {1}
            ):
                raise InputError(
                    f"The values of '{field.name}' differ in length, or are no single numbers."
                )
            found[field.column] = pa.array(vectors, pa.list_(pa.float32()))
    return found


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
        if isinstance(value, str | Real) and re.fullmatch(r"[12]\d{3}", _as_text(value)):
            value = f"{_as_text(value)}-01-01"
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
        if isinstance(moment, date):
            moment = (
                moment
                if isinstance(moment, datetime)
                else datetime(moment.year, moment.month, moment.day)
            )
            return math.floor(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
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
