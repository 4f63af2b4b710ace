"""A caller's ids, rows and histories, checked and typed as a run's inputs are."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property, lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa

from coldrec_spark.columns import loosely
from coldrec_spark.errors import InputError
from coldrec_spark.limits import MAX_FIELD_CHARACTERS, MAX_FIELD_VALUES, MAX_ID_CHARACTERS
from coldrec_spark.model.cells import arrays, faults, moments, numbers, texts, types
from coldrec_spark.model.cells.moments import Moment
from coldrec_spark.model.cells.names import LOOKS_LIKE
from coldrec_spark.model.cells.texts import as_text
from coldrec_spark.model.cells.types import ColumnType, Types
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.settings.moments import DAY, day_end

MAX_ENTRIES = 100_000
_MOST_BITS, _DEEPEST, _MOST_PLANS = 1000, 16, 256
_ISO_MOMENT = re.compile(r"[12]\d{3}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?")
_SECONDS = (1e8, 1e10)
"""Within these bounds, a number can only be epoch seconds."""
_FIRST_DAY = date(1970, 1, 1).toordinal()
_UNKNOWN = ColumnType()
_TEXTS, _FLOATS = pa.list_(pa.string()), pa.list_(pa.float32())
_NUMBERS = ("weight", "rating", "quantity")
EVENT_COLUMNS = ("item_id", "type", *_NUMBERS, "time")

Id = str | int
Row = Mapping[str, object]
History = Iterable[Id | Row]


@dataclass(frozen=True)
class InputLayout:
    """How the run read one input, and so how a caller's rows of it are read."""

    names: Mapping[str, str] = field(default_factory=dict)
    """The config's `columns`, so that the input's own headers will do too."""
    types: Types = field(default_factory=dict)
    zone: str = "UTC"

    @cached_property
    def renamed(self) -> dict[str, str]:
        """Our names to the input's, both as `loosely` has them."""
        return {loosely(ours): loosely(theirs) for ours, theirs in self.names.items() if theirs}

    @cached_property
    def is_nested(self) -> bool:
        return any("." in name for name in self.names.values())

    @cached_property
    def plans(self) -> dict[tuple[object, ...], dict[str, Any]]:
        """By the keys of an event that has been checked, its `keys_of`."""
        return {}

    def keys_of(self, row: dict[Any, object], wanted: Collection[str]) -> dict[str, Any]:
        """The key of each wanted column that a flat row has. It holds for all rows like it."""
        keys = list(row)
        places = Cells.of({key: at for at, key in enumerate(keys)}, "An event", wanted, self)
        return {name: keys[at] for name in wanted if isinstance(at := places.get(name), int)}

    def plain_seconds(self, value: object) -> float | None:
        """An event's time in one of the usual forms, which need no grammar, or else None."""
        if type(value) is str and _ISO_MOMENT.fullmatch(value):
            with suppress(ValueError):
                if not self.types.get("time", _UNKNOWN).date_format:
                    value = datetime.fromisoformat(value)
        if isinstance(value, datetime) and value == value:  # pandas' NaT is a datetime too
            if value.tzinfo is None and self.zone == "UTC":
                day = value.toordinal() - _FIRST_DAY
                return day * DAY + value.hour * 3600 + value.minute * 60 + value.second
            return moments.of_date(value, self.zone).seconds
        if type(value) is date and self.zone == "UTC":
            return (value.toordinal() - _FIRST_DAY) * DAY
        if isinstance(value, int | float) and _SECONDS[0] <= value < _SECONDS[1]:
            return math.floor(value)
        return None

    @cached_property
    def switched_off(self) -> set[str]:
        return {loosely(ours) for ours, theirs in self.names.items() if not theirs}


@dataclass(frozen=True)
class Cells:
    """A row by our names for its columns."""

    _cells: Mapping[str, object]
    layout: InputLayout = InputLayout()

    @staticmethod
    def of(row: object, what: str, wanted: Collection[str], layout: InputLayout) -> Cells:
        if not isinstance(row, Mapping):
            raise InputError(f"{what} must be a mapping of columns to values, not {_kind(row)}.")
        keys = {loosely(str(key)): key for key in row}
        cells = {name: row[key] for name, key in keys.items()}
        for name, key in keys.items():
            if not isinstance(cells[name], str | int | float):
                cells = {
                    loosely(path): part for path, part in _parts(str(key), cells[name])
                } | cells
        own = dict(cells)
        for ours, theirs in layout.renamed.items():
            if theirs in own:
                cells[ours] = own[theirs]
            elif ours in own:
                cells[theirs] = own[ours]
        cells |= dict.fromkeys(layout.switched_off)
        named = tuple(name for name in keys if name not in layout.renamed.values())
        absent = tuple(name for name in wanted if loosely(name) not in cells)
        had = tuple(name for name in absent if name in layout.types)
        if slip := _misspelt(named, tuple(wanted), absent, had):
            raise InputError(
                f"{what} has the key {keys[slip[0]]!r}, and no '{slip[1]}'. Did you mean that?"
            )
        return Cells(cells, layout)

    def __contains__(self, name: str) -> bool:
        return loosely(name) in self._cells

    def get(self, name: str | None) -> object:
        value = self._cells.get(loosely(name)) if name else None
        if isinstance(value, str):
            return value.strip() or None
        if isinstance(value, int) and value.bit_length() > _MOST_BITS:
            raise InputError(f"'{name}' is not a finite number.")
        return None if value is None or _is_missing(value) else value

    def text(self, name: str | None) -> str | None:
        return None if (value := self.get(name)) is None else as_text(value)

    def values(self, name: str) -> list[str]:
        return list(map(as_text, _values(self.get(name), name)))

    def number(self, name: str) -> float | None:
        value = self.get(name)
        if value is None or (isinstance(value, str) and types.is_blank(value)):
            return None
        if isinstance(value, str):
            value = numbers.number_of(value, self._type(name).decimal)
        with suppress(ValueError, TypeError):
            if abs(number := float(value)) <= faults.LARGEST_NUMBER:  # type: ignore[arg-type]
                return number
        raise InputError(f"'{name}' is not a finite number.")

    def moment(self, name: str) -> Moment | None:
        if (value := self.get(name)) is None:
            return None
        is_in_catalog = name != "time"
        blank = types.BLANK_IN_A_CATALOG if is_in_catalog else types.BLANK
        if isinstance(value, str | Real) and re.match(blank, as_text(value)):
            return None
        return _moment_of(value, name, self._type(name), self.layout.zone, is_in_catalog)

    def seconds(self, name: str) -> int | None:
        return None if (moment := self.moment(name)) is None else moment.seconds

    def as_written(self, name: str) -> str | None:
        """One value, as the run's input would have written it."""
        value = self.get(name)
        if isinstance(value, Iterable) and not isinstance(value, str):
            raise InputError(f"'{name}' must be one value, not {_kind(value)}.")
        if isinstance(value, Real) and self._type(name).decimal == ",":
            return as_text(value).replace(".", ",")
        return None if value is None else as_text(value)

    def entries(self, names: Iterable[str]) -> list[Cells]:
        """Where the id lies in a list of objects, as an order's items do, a row for each object."""
        if "." not in self.layout.names.get("item_id", ""):
            return [self]
        if not isinstance(ids := self.get("item_id"), list) or not ids:
            return [self]
        columns = {
            loosely(name): cell
            for name in names
            if isinstance(cell := self.get(name), list) and len(cell) == len(ids)
        }
        return [
            Cells({**self._cells, **dict(zip(columns, cells, strict=True))}, self.layout)
            for cells in zip(*columns.values(), strict=True)
        ]

    def key_of(self, values: Collection[str]) -> str | None:
        """A key that holds one of these values, or that is named like a column of event types."""
        for key, value in self._cells.items():
            is_known = isinstance(value, str) and value in values and not value.isdigit()
            if key not in map(loosely, (*EVENT_COLUMNS, "user_id")) and (
                re.fullmatch(LOOKS_LIKE["type"], key) or is_known
            ):
                return key
        return None

    def _type(self, name: str) -> ColumnType:
        return self.layout.types.get(name, _UNKNOWN)


def _parts(name: str, cell: object, depth: int = 0) -> Iterator[tuple[str, object]]:
    """Everything inside an object, or inside a list of them, by its dotted name."""
    parts: Mapping[object, object] = {}
    if isinstance(cell, Mapping):
        parts = cell
    elif isinstance(cell, list | tuple) or (isinstance(cell, np.ndarray) and cell.ndim):
        objects = [inner for inner in cell if isinstance(inner, Mapping)]
        keys = dict.fromkeys(key for inner in objects for key in inner)
        parts = {key: [inner.get(key) for inner in objects] for key in keys}
    for key, part in parts.items() if depth < _DEEPEST else ():
        yield f"{name}.{key}", part
        yield from _parts(f"{name}.{key}", part, depth + 1)


@lru_cache(maxsize=256)
def _misspelt(
    keys: tuple[str, ...], wanted: tuple[str, ...], absent: tuple[str, ...], had: tuple[str, ...]
) -> tuple[str, str] | None:
    """A file's row has many other columns, so only a key that is nearly an absent one is a slip.

    So is another name, such as `timestamp`, for an absent column that the run `had`.
    """
    known = {loosely(name): name for name in absent}
    for key in (key for key in keys if key not in map(loosely, wanted)):
        alike = [name for name in known if abs(len(name) - len(key)) <= 1]
        for near in difflib.get_close_matches(key, alike, 1, 0.75):
            if (key[0], near[0]) != ("h", "w"):  # height is no weight
                return key, known[near]
        for name in had:
            if name in LOOKS_LIKE and re.fullmatch(LOOKS_LIKE[name], key):
                return key, name
    return None


def _is_missing(value: object) -> bool:
    """None, NaN, and what pandas and NumPy have in their place."""
    is_nan = isinstance(value, float | np.floating | np.datetime64) and value != value
    return value is None or bool(is_nan) or type(value).__name__ in ("NaTType", "NAType")


def as_id(value: object, what: str) -> str:
    if (
        isinstance(value, float | np.floating)
        and float(value) % 1 == 0
        and abs(float(value)) < 2**53
    ):
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | Integral):
        raise InputError(f"{what} must be a string or an integer, not {_kind(value)}.")
    is_endless = isinstance(value, int) and value.bit_length() > _MOST_BITS
    if is_endless or not 0 < len(found := str(value)) <= MAX_ID_CHARACTERS:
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
    return [as_id(value, f"An id in {what}") for value in listed(values, what, 100 * MAX_ENTRIES)]


def events_of(
    history: object, layout: InputLayout, event_types: Mapping[str, object], end: float
) -> list[dict[str, Any]]:
    """Read a history as events, each with those of EVENT_COLUMNS that its entry has.

    Entries after `end` are left out.
    """
    events: list[dict[str, Any]] = []
    plans, is_plain = layout.plans, True
    for entry in listed(history, "A history"):
        keys = plans.get(tuple(entry)) if type(entry) is dict else None
        if keys and (event := _plain_event(entry, keys, layout, event_types)):  # type: ignore[arg-type]
            events.append(event)
            continue
        if isinstance(entry, str) or not isinstance(entry, Mapping):
            events.append({"item_id": as_id(entry, "A history's entry")})
            continue
        row, is_plain = Cells.of(entry, "An event", EVENT_COLUMNS, layout), False
        if type(entry) is dict and not layout.is_nested and len(plans) < _MOST_PLANS:
            plans[tuple(entry)] = layout.keys_of(entry, EVENT_COLUMNS)
        for cells in row.entries(EVENT_COLUMNS):
            event_type = event_type_of(cells, event_types)
            if event_type is None or event_types.get(event_type) != "ignore":
                events.append({"type": event_type, **_event(cells)})
    if end < math.inf and any((event.get("time") or -math.inf) > end for event in events):
        # As in a run, a row whose time is blank may be later too.
        events = [event for event in events if (event.get("time", end) or math.inf) <= end]
    if is_plain:
        return events
    return [{key: cell for key, cell in event.items() if cell is not None} for event in events]


def _plain_event(
    row: Row, keys: Mapping[str, Any], layout: InputLayout, event_types: Mapping[str, object]
) -> dict[str, Any] | None:
    """A row whose cells need no grammar, as most do, or else None."""
    event = {name: row[key] for name, key in keys.items()}
    item, event_type = event.get("item_id"), event.pop("type", None)
    if type(item) is not str or item != item.strip() or not 0 < len(item) <= MAX_ID_CHARACTERS:
        return None
    if event_types:
        if type(event_type) is not str or event_types.get(event_type, "ignore") == "ignore":
            return None
        event["type"] = event_type
    for name in _NUMBERS:
        if name in event and not (
            type(number := event[name]) in (int, float) and 0 <= number <= faults.LARGEST_NUMBER  # type: ignore[operator]
        ):
            return None
    if "time" in event:
        event["time"] = layout.plain_seconds(event["time"])
    return None if event.get("time", 0) is None else event


def _event(cells: Cells) -> dict[str, Any]:
    event: dict[str, Any] = {name: cells.number(name) for name in _NUMBERS if name in cells}
    if (event.get("weight") or 0) < 0:
        raise InputError("An event's 'weight' is negative.")
    if "time" in cells and "time" not in cells.layout.switched_off:
        event["time"] = cells.seconds("time")
    item = as_id(cells.get("item_id"), "An event's item_id")
    return {"item_id": item, **event}


def event_type_of(cells: Cells, event_types: Mapping[str, object]) -> str | None:
    if not event_types:
        return None
    if "type" not in cells and (key := cells.key_of(event_types)):
        raise InputError(
            f"An event has a key like '{key}', and no 'type', so it would count as a like. Give "
            "its type as 'type'."
        )
    name = cells.text("type")
    return name and texts.flag_spellings(event_types).get(name.lower(), name)


def field_cells(rows: Sequence[Cells], vocabulary: Vocabulary) -> dict[str, pa.Array]:
    """A column for each field, as `tf_idf.with_fields` makes it."""
    found = {}
    for own in vocabulary.fields:
        if own.kind == "text" or own.embedding:
            joined = [" ".join(row.values(own.source)) for row in rows]
            found[own.column] = pa.array(joined, pa.string())
        elif not own.is_dense:
            found[own.column] = pa.array([row.values(own.source) for row in rows], _TEXTS)
        elif own.kind == "number":
            given = [row.number(own.source) for row in rows]
            found[own.column] = pa.array([[] if n is None else [n] for n in given], _FLOATS)
        else:
            vectors = [_vector(_values(row.get(own.source), own.name), own.name) for row in rows]
            if len({len(vector) for vector in vectors} - {0}) > 1:
                raise InputError(f"The values of '{own.name}' differ in length.")
            found[own.column] = pa.array(vectors, _FLOATS)
    return found


def rule_cells(rows: Sequence[Cells], name: str, column: ColumnType | None) -> pa.Array:
    """A column that a rule names. `column` is its type in the run, if that is known."""
    given = [row.get(name) for row in rows]
    if column is None and name in ("published", "expires"):
        return pa.array([row.seconds(name) for row in rows], pa.timestamp("s", "UTC"))
    has_lists = any(isinstance(cell, list | tuple | np.ndarray) for cell in given)
    if column.kind == "list" if column else has_lists:
        cells = zip(rows, given, strict=True)
        return pa.array([None if cell is None else row.values(name) for row, cell in cells], _TEXTS)
    if column and column.kind == "other":
        try:
            return pa.array(given)
        except (pa.ArrowException, OverflowError):
            raise InputError(f"The items' values of '{name}' are of different types.") from None
    return pa.array([row.as_written(name) for row in rows], pa.string())


def as_of_seconds(as_of: object, zone: str) -> int | None:
    """A date is that day's end."""
    if as_of is None:
        return None
    moment = _moment_of(as_of, "as_of", _UNKNOWN, zone, takes_years=True)
    return day_end(moment.seconds, zone) if moment.is_date else moment.seconds


def _moment_of(
    value: object, name: str, column: ColumnType, zone: str, takes_years: bool
) -> Moment:
    spelling, found = column.spelling(zone, takes_years), None
    if isinstance(value, np.datetime64):
        is_date = np.datetime_data(value.dtype)[0] in "YMWD"
        value = value.astype("datetime64[D]" if is_date else "datetime64[s]").item()
    if isinstance(value, date):
        found = moments.of_date(value, zone)
    elif isinstance(value, str | Real) and not (isinstance(value, int) and abs(value) > 1e30):
        text = as_text(value)
        # A caller may write ISO 8601 where the run's file had a `date_format`.
        found = moments.moment_of_text(text, spelling) if spelling.pattern else None
        if not found and column.month_first is None and not moments.is_plain(text):
            findings = moments.evidence_of(text)
            if "either_order" in findings:
                raise InputError(f"'{name}' can be read in two ways. Give an ISO date or time.")
            spelling = spelling._replace(month_first="month_first" in findings)
        found = found or moments.moment_of_text(text, spelling._replace(pattern=None))
    if found is None:
        raise InputError(f"'{name}' is not a date. Give an ISO date or time, or epoch seconds.")
    return found


def _values(cell: object, name: str) -> list[object]:
    if isinstance(cell, Mapping | bytes):
        raise InputError(f"'{name}' must be text, a number or a list, not {_kind(cell)}.")
    if isinstance(cell, str) and len(cell) > MAX_FIELD_CHARACTERS:
        raise InputError(f"'{name}' is over {MAX_FIELD_CHARACTERS:,} characters long.")
    if isinstance(cell, str) or not isinstance(cell, Iterable):
        return [] if cell is None else [cell]
    inner = listed(cell, f"'{name}'", MAX_FIELD_VALUES)
    return [value for part in inner for value in _values(part, name)]


def _vector(values: list[object], name: str) -> list[float]:
    if len(values) == 1 and isinstance(values[0], str):
        values = list(arrays.vector_of(values[0]))
    with suppress(ValueError, TypeError, OverflowError):
        if (np.abs(vector := np.array(values, float)) <= faults.LARGEST_IN_A_VECTOR).all():
            return list(vector)
    raise InputError(f"'{name}' {faults.BROKEN_VECTOR}.")


def _kind(value: object) -> str:
    name = type(value).__name__
    way = {"DataFrame": ': call its to_dict("records")', "Series": ": call its to_dict()"}
    article = "an" if name[0] in "aeiou" else "a"
    return "None" if value is None else f"{article} {name}{way.get(name, '')}"
