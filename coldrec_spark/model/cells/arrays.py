"""An Arrow column as ids, numbers, times or vectors, and what is wrong with its cells.

It is the twin of `inputs/values.py`, which does the same to a run's inputs on Spark.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.errors import InputError
from coldrec_spark.kernels.arrays import Array, entry_rows, flatten, lists
from coldrec_spark.limits import MAX_FIELD_CHARACTERS, MAX_FIELD_VALUES, MAX_ID_CHARACTERS
from coldrec_spark.model.cells import faults, moments, numbers, texts, types
from coldrec_spark.model.cells.types import BLANK, ColumnType
from coldrec_spark.settings.source import IN_MEMORY, Shape


@dataclass(frozen=True)
class TypedColumn:
    values: pa.Array
    faults: Mapping[str, Array] = field(default_factory=dict)
    """Each fault, with the cells that have it."""
    type: ColumnType | None = None
    """Of numbers and times."""
    is_date: Array | None = None
    """Of times."""


def typed(name: str, given: pa.Array, shape: Shape, zone: str) -> TypedColumn:
    kind, may_be_blank = shape.kinds[name], name in shape.may_be_blank
    if kind not in ("any", "vector") and pa.types.is_nested(given.type):
        raise InputError(f"column '{name}' {faults.LISTS}.")
    if kind in ("id", "user"):
        return _ids(given, is_needed=kind == "id" and not may_be_blank)
    if kind == "type":
        return _event_types(given, shape)
    if kind in ("time", "date"):
        return _times(name, given, zone, takes_years=kind == "date")
    if kind in ("number", "count"):
        read = _numbers(name, given, may_be_blank, is_count=kind == "count")
        if (limit := shape.limits.get(name)) is None:
            return read
        is_beyond = holds(pc.greater(pc.abs(read.values), limit))
        return replace(read, faults={**read.faults, faults.BEYOND.format(limit): is_beyond})
    return _vectors(given) if kind == "vector" else _any(name, given)


def holds(test: pa.Array) -> Array:
    return np.asarray(test.fill_null(False))


def as_texts(column: pa.Array) -> pa.Array:
    """pandas stores integers with gaps as floats, so 2.0 is 2."""
    if not pa.types.is_floating(column.type):
        return column.cast(pa.string())
    values = np.asarray(column.cast(pa.float64()))
    is_whole = (np.abs(values) < 2**63) & (np.trunc(values) == values)
    whole = pa.array(np.where(is_whole, values, 0).astype(np.int64), mask=~is_whole)
    others = pa.array(values, mask=is_whole | np.isnan(values))
    return pc.coalesce(whole.cast(pa.string()), others.cast(pa.string()))


def as_lists(column: pa.Array) -> pa.Array:
    """Each cell as a list of texts."""
    if not pa.types.is_list(column.type):
        return lists(np.arange(len(column) + 1), as_texts(column))
    offsets, values = flatten(column)
    return lists(offsets, as_texts(values))


def as_joined(column: pa.Array) -> pa.Array:
    """Each cell as one text, with spaces between a list's values."""
    if not pa.types.is_list(column.type):
        return as_texts(column).fill_null("")
    offsets, values = flatten(as_lists(column))
    return pc.binary_join(lists(offsets, values.fill_null("")), " ")


def is_filled(column: pa.Array) -> Array:
    if pa.types.is_list(column.type):
        return np.diff(flatten(column)[0]) > 0
    if pa.types.is_string(column.type):
        return holds(pc.not_equal(pc.utf8_trim(column, " "), ""))
    return np.asarray(column.is_valid())


def without_blanks(column: pa.Array, pattern: str = BLANK) -> pa.Array:
    """A column of numbers, dates or flags, with null for what stands for no value."""
    if not pa.types.is_string(column.type):
        return column
    trimmed = pc.utf8_trim_whitespace(column)
    may_be_blank = pc.less(pc.binary_length(trimmed), 5)  # which spares most cells the search
    may_be_blank = pc.or_(may_be_blank, pc.starts_with(trimmed, "0000"))
    few = trimmed.filter(may_be_blank).unique()
    blanks = few.filter(pc.match_substring_regex(few, pattern))
    return pc.if_else(pc.is_in(trimmed, blanks), None, trimmed) if len(blanks) else trimmed


def vector_of(text: str) -> list[float]:
    """The numbers of a text such as `[0.1, 0.2]`, with NaN for what is none."""
    parts = filter(None, re.split(r"[\s,;|]+", text.strip("[]() \n")))
    return [float(part) if re.match(numbers.PLAIN, part) else np.nan for part in parts]


def _ids(given: pa.Array, is_needed: bool) -> TypedColumn:
    ids = as_texts(given)
    ids = pc.if_else(pc.equal(ids, ""), None, ids)
    found = {
        faults.LONG_ID: holds(pc.greater(pc.binary_length(ids), MAX_ID_CHARACTERS)),
        faults.OBJECT: holds(pc.starts_with(ids, '{"')),
    }
    if is_needed:
        found[faults.EMPTY] = np.asarray(ids.is_null())
    return TypedColumn(ids, found)


def _event_types(given: pa.Array, shape: Shape) -> TypedColumn:
    distinct = pc.dictionary_encode(_ids(given, is_needed=False).values)
    spellings = texts.flag_spellings(shape.event_types)
    names = [spellings.get(name.lower(), name) for name in distinct.dictionary.to_pylist()]
    values = pa.array(names, pa.string()).take(distinct.indices)
    found = {faults.EMPTY: np.asarray(values.is_null())}
    if unlisted := [name for name in names if name not in shape.event_types]:
        is_unlisted = holds(pc.is_in(values, pa.array(unlisted)))
        found[faults.UNLISTED_TYPE % unlisted[0][:60]] = is_unlisted
    return TypedColumn(values, found)


def _numbers(name: str, given: pa.Array, may_be_blank: bool, is_count: bool) -> TypedColumn:
    column = ColumnType("number", is_written=False)
    if pa.types.is_string(given.type):
        given = without_blanks(given) if may_be_blank else given
        column = types.as_numbers(
            column, types.evidence_in(given), IN_MEMORY, name, is_count, name == "quantity"
        )
        values = np.asarray(numbers.numbers_of(given, column.decimal or "."))
        is_empty = np.asarray(given.is_null())
    elif pa.types.is_temporal(given.type):
        values, is_empty = np.full(len(given), np.nan), np.asarray(given.is_null())
    else:
        values = np.asarray(given.cast(pa.float64(), safe=False))
        is_empty = np.isnan(values)
    found = {
        faults.NO_NUMBER: np.isnan(values) & ~is_empty,
        faults.NOT_FINITE: np.abs(values) > faults.LARGEST_NUMBER,
    }
    if not may_be_blank:
        found[faults.EMPTY] = is_empty
    if is_count:
        found[faults.NEGATIVE] = values < 0
    return TypedColumn(pa.array(values, from_pandas=True), found, column)


def _times(name: str, given: pa.Array, zone: str, takes_years: bool) -> TypedColumn:
    column = ColumnType("moment", is_written=False)
    if not pa.types.is_temporal(given.type):
        blank = types.BLANK_IN_A_CATALOG if takes_years else BLANK
        given = without_blanks(as_texts(given), blank)
    is_given = np.asarray(given.is_valid())
    if pa.types.is_string(given.type):
        is_plain = pc.match_substring_regex(given, f"{moments.ISO}|{moments.NUMBER}")
        evidence = types.evidence_in(given.filter(pc.invert(is_plain)))
        column = types.as_moments(column, evidence, IN_MEMORY, name)
    seconds, is_date = moments.moments_of(given, column.spelling(zone, takes_years))
    has_dates = (seconds >= 100 * moments.SMALL).any()
    if not takes_years and not has_dates and (np.isnan(seconds) & is_given).any():
        column = replace(column, takes_small=True)
        seconds, is_date = moments.moments_of(given, column.spelling(zone))
        days = moments.SPREADSHEET_DAYS
        if ((seconds >= days.start) & (seconds < days.stop))[is_given].all():
            raise InputError(f"column '{name}' {faults.DAY_NUMBERS}.")
    values = pa.array(seconds, from_pandas=True).cast(pa.int64()).cast(pa.timestamp("s", "UTC"))
    column = replace(column, kind="date") if is_date[is_given].all() else column
    return TypedColumn(values, {faults.NO_TIME: np.isnan(seconds) & is_given}, column, is_date)


def _vectors(given: pa.Array) -> TypedColumn:
    if not pa.types.is_list(given.type):
        cells = as_texts(given).fill_null("").to_pylist()
        given = pa.array(map(vector_of, cells), pa.list_(pa.float64()))
    offsets, entries = flatten(given)
    is_text = pa.types.is_string(entries.type)
    values = np.asarray(numbers.numbers_of(entries) if is_text else entries.cast(pa.float64()))
    is_sound = np.abs(values) <= faults.LARGEST_IN_A_VECTOR
    sizes = np.diff(offsets)
    usual = np.argmax(np.bincount(sizes[sizes > 0], minlength=1))
    found = {
        faults.LONG_LIST: sizes > MAX_FIELD_VALUES,
        faults.BROKEN_VECTOR: np.bincount(entry_rows(offsets), ~is_sound, len(sizes)) > 0,
    }
    if (is_odd := (sizes > 0) & (sizes != usual)).any():
        found[f"has {sizes[is_odd][0]} numbers, not {usual}"] = is_odd
    return TypedColumn(lists(offsets, np.where(is_sound, values, 0).astype(np.float32)), found)


def _any(name: str, given: pa.Array) -> TypedColumn:
    """A list of lists, such as a product's paths of categories, becomes one list."""
    while pa.types.is_list(given.type) and pa.types.is_list(given.type.value_type):
        outer, inner = flatten(given)
        offsets, values = flatten(inner)
        given = lists(offsets[outer], values)
    is_list = pa.types.is_list(given.type)
    if pa.types.is_nested(given.type.value_type if is_list else given.type):
        raise InputError(f"column '{name}' holds objects. Name the part that you mean, with a dot.")
    if is_list:
        return TypedColumn(given, {faults.LONG_LIST: np.diff(flatten(given)[0]) > MAX_FIELD_VALUES})
    is_long = holds(pc.greater(pc.utf8_length(as_texts(given)), MAX_FIELD_CHARACTERS))
    return TypedColumn(given, {faults.LONG_TEXT: is_long})
