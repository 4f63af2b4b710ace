"""A caller's pandas or Arrow table, checked and typed as a run's input is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.errors import InputError
from coldrec_spark.kernels.arrays import Array, flatten, lists, single
from coldrec_spark.model.cells import arrays, faults, shapes, texts
from coldrec_spark.model.cells.moments import date_flag
from coldrec_spark.model.cells.names import match_columns, overlooked
from coldrec_spark.model.cells.types import Types
from coldrec_spark.progress import warn
from coldrec_spark.settings.rules import Columns, names_in
from coldrec_spark.settings.source import IN_MEMORY, EmptyInputError, Period, Shape


@dataclass(frozen=True)
class Frame:
    rows: pa.Table
    """Under our names. Beside each time column stands its `date_flag`."""
    types: Types


def read_frame(name: str, given: Any, shape: Shape, period: Period | None, zone: str) -> Frame:
    label = IN_MEMORY.label(name)
    named = columns_of(given, label)
    if not any(len(cells) for _, cells in named) and shape.may_be_empty:
        named = [(own, pa.array([], pa.string())) for own in shape.required]
    columns = _renamed(named, shape, label)
    for warning in overlooked(list(columns), IN_MEMORY, shape):
        warn(f"{label}: {warning}")
    columns = _meant(columns, shape)
    try:
        typed = {
            own: arrays.typed(own, columns[own], shape, zone)
            for own in shape.kinds
            if own in columns
        }
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    _check_cells(typed, columns, label)
    flags = {
        date_flag(own): read.is_date for own, read in typed.items() if read.is_date is not None
    }
    rows = pa.table(columns | {own: read.values for own, read in typed.items()} | flags)
    used = rows.filter(_is_used(rows, shape, period))
    if not used.num_rows and not shape.may_be_empty:
        why = " for this run: every row is after as_of, before lookback_days or without a user"
        raise EmptyInputError(label, why if rows.num_rows else "")
    return Frame(used, {own: read.type for own, read in typed.items() if read.type})


def distinct(rows: pa.Table, what: str, key: str, columns: list[str], same: list[str]) -> pa.Table:
    """One row for each id: the twin of `pipeline.rules.distinct`."""
    for name in same:
        if pa.types.is_nested(rows[name].type):
            raise InputError(f"rules.same: the {what} column '{name}' {faults.LISTS}.")
    ids = pc.dictionary_encode(single(rows[key]))
    if len(ids.dictionary) == rows.num_rows:
        return rows
    has = {
        name: arrays.is_filled(single(rows[name])) for name in rows.column_names if name[0] != "_"
    }
    by: dict[str, Any] = {
        "id": ids.indices,
        "is_empty": ~np.any([np.zeros(rows.num_rows), *(has[name] for name in columns)], axis=0),
    }
    if "published" in has:
        by["age"] = pc.negate(rows["published"].cast(pa.int64()))
    by["gaps"] = -np.sum(list(has.values()), axis=0)
    for name in shapes.deciding(columns, rows.column_names):
        by[f"text of {name}"] = arrays.as_joined(single(rows[name]))
    order = np.asarray(pc.sort_indices(pa.table(by), [(name, "ascending") for name in by]))
    chosen = rows.take(order[np.diff(np.asarray(ids.indices)[order], prepend=-1) > 0])

    def ends(values: pa.Array) -> tuple[pa.Array, pa.Array]:
        groups = pa.table({"id": ids.indices, "value": values}).group_by("id")
        found = groups.aggregate([("value", "min"), ("value", "max")]).sort_by("id")
        return found["value_min"], found["value_max"]

    strictest = {
        name: ends(rows[name])[0] for name in {"_allowed", "expires"} & {*rows.column_names}
    }
    for name in same:
        low, high = ends(rule_values(single(rows[name])))
        strictest[name] = pc.if_else(pc.equal(low, high), low, texts.DISPUTED + what)
    return pa.table({name: strictest.get(name, chosen[name]) for name in chosen.column_names})


def rule_values(column: pa.Array) -> pa.Array:
    """`texts.rule_value` for a column."""
    cells = pc.dictionary_encode(arrays.as_joined(column))
    values = [texts.rule_value(cell) for cell in cells.dictionary.to_pylist()]
    return pa.array(values, pa.string()).take(cells.indices)


def joint_values(rows: pa.Table, columns: Columns) -> pa.Array:
    """`texts.joint_value` for these columns."""
    values = [rule_values(single(rows[name])) for name in names_in(columns)]
    parts = (own.fill_null("") for own in values)
    joined = pc.binary_join_element_wise(*parts, texts.BETWEEN_COLUMNS)
    return pc.if_else(pc.coalesce(*values).is_valid(), joined, None)


def nested_parts(name: str, cells: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Everything inside a column of objects, or of lists of them, by its dotted name."""
    is_list = pa.types.is_list(cells.type)
    offsets, objects = flatten(cells) if is_list else (None, cells)
    if pa.types.is_struct(objects.type):
        for field, values in zip(objects.type, objects.flatten(), strict=True):
            part = values if offsets is None else lists(offsets, values)
            yield f"{name}.{field.name}", part
            yield from nested_parts(f"{name}.{field.name}", part)


def columns_of(given: Any, label: str) -> list[tuple[str, pa.Array]]:
    if isinstance(given, pa.Table | pa.RecordBatch):
        named = zip(given.column_names, given.columns, strict=True)
        return [(name, _plain(single(cells))) for name, cells in named]
    if not hasattr(given, "iloc") or not hasattr(given, "columns"):
        raise InputError(f"{label} must be a pandas or an Arrow table, not {type(given).__name__}.")
    if any(name is not None and name not in given.columns for name in given.index.names):
        given = given.reset_index()
    return [(str(name), _plain(_from_pandas(cells))) for name, cells in given.items()]


def _from_pandas(cells: Any) -> pa.Array:
    try:
        return single(pa.array(cells, from_pandas=True))
    except (pa.ArrowException, OverflowError):  # the cells are of several types
        blanks = zip(cells, cells.isna(), strict=True)
        return pa.array([None if is_blank else texts.as_text(cell) for cell, is_blank in blanks])


def _plain(cells: pa.Array) -> pa.Array:
    """With one type for all of Arrow's kinds of text, and one for its kinds of lists."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(kind):
            return plain(kind.value_type)
        if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            return kind if pa.types.is_map(kind) else pa.list_(plain(kind.value_type))
        if pa.types.is_struct(kind):
            return pa.struct({field.name: plain(field.type) for field in kind})
        return pa.string() if kind in (pa.large_string(), pa.string_view(), pa.null()) else kind

    return cells.cast(plain(cells.type))


def _renamed(named: list[tuple[str, pa.Array]], shape: Shape, label: str) -> dict[str, pa.Array]:
    nested = [part for name, cells in named for part in nested_parts(name, cells)]
    names, inner = ([name for name, _ in own] for own in (named, nested))
    positions = match_columns(names, IN_MEMORY, shape, label, inner)
    return {name: [*named, *nested][at][1] for name, at in positions.items()}


def _meant(columns: dict[str, pa.Array], shape: Shape) -> dict[str, pa.Array]:
    """Without the rows of an ignored type, and without a spreadsheet's totals."""

    def matching(name: str, pattern: str) -> Array:
        return arrays.holds(pc.match_substring_regex(arrays.as_joined(columns[name]), pattern))

    if shape.ignored_types and "type" in columns:
        event_types = arrays.typed("type", columns["type"], shape, "UTC").values
        is_void = arrays.holds(pc.is_in(event_types, pa.array(shape.ignored_types, pa.string())))
    elif shape.may_have_total and (is_void := matching("item_id", shapes.TOTAL)).any():
        for name in shape.kinds.keys() & columns.keys():
            if name == "published" or shape.kinds[name] == "any":
                is_void = is_void & ~matching(name, r"\d" if name == "published" else r"\p{L}")
    else:
        return columns
    return {name: cells.filter(~is_void) for name, cells in columns.items()}


def _check_cells(
    typed: Mapping[str, arrays.TypedColumn], given: Mapping[str, pa.Array], label: str
) -> None:
    found = [
        (name, fault, cells)
        for name, column in typed.items()
        for fault, cells in column.faults.items()
        if cells.any()
    ]
    if found:
        name, fault, cells = found[0]
        bad = np.any([cells for _, _, cells in found], axis=0).sum()
        row = {own: given[own][int(np.argmax(cells))].as_py() for own in typed}
        raise InputError(
            f"{label}: {bad:,} of {len(cells):,} rows are bad, for example because column "
            f"'{name}' {fault}.\n  {str(row)[:160]}"
        )


def _is_used(rows: pa.Table, shape: Shape, period: Period | None) -> Array:
    is_used = np.ones(rows.num_rows, bool)
    if period and period.column in shape.kinds and period.column in rows.column_names:
        seconds = np.asarray(rows[period.column].cast(pa.int64()).cast(pa.float64(), safe=False))
        is_later = seconds >= period.end
        is_used = ~is_later & ~(seconds < (-np.inf if period.start is None else period.start))
        if period.column == "time" and is_later.any():  # an undated event may be later too
            is_used &= ~np.isnan(seconds)
    for name in [name for name, kind in shape.kinds.items() if kind == "user"]:
        is_used &= np.asarray(rows[name].is_valid())
    return is_used
