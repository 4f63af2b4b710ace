"""The filters that a caller gives in `where`, on the config's `attributes`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.columns import column_name, loosely
from coldrec_spark.errors import InputError
from coldrec_spark.kernels import text
from coldrec_spark.kernels.arrays import Array, flatten, spans
from coldrec_spark.kernels.sparse import csr
from coldrec_spark.model.cells import moments
from coldrec_spark.model.cells.numbers import CODE, number_of
from coldrec_spark.model.cells.types import ColumnType, Types, as_moments, evidence_in, is_blank
from coldrec_spark.settings.base import suggestion
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.settings.moments import day_end
from coldrec_spark.settings.source import IN_MEMORY


class Filtered:
    """A column of the candidates that `where` can name. Each method marks some candidates."""

    def among(self, values: list[object], name: str) -> Array:
        raise NotImplementedError

    def in_range(self, ends: Mapping[str, object], name: str) -> Array:
        raise NotImplementedError

    def meeting(self, wanted: object, name: str) -> Array:
        """`wanted` is a value, a list of values, or a mapping of any of `min`, `max` and `not`.

        `not` holds a value, a list or a range, and keeps the candidates that have no value.
        """
        if not isinstance(wanted, Mapping):
            return self.among(_as_list(wanted), name)
        ends = {key: wanted[key] for key in ("min", "max") if wanted.get(key) is not None}
        unwanted = wanted.get("not")
        is_nested = isinstance(unwanted, Mapping) and "not" in unwanted
        if {*wanted} - {"min", "max", "not"} or is_nested or (not ends and unwanted is None):
            raise InputError(
                f"where: '{name}' needs a number or a date in `min` or `max`, or a value in `not`."
            )
        if unwanted is None:
            return self.in_range(ends, name)
        others = ~self.meeting(unwanted, name)
        return others & self.in_range(ends, name) if ends else others


@dataclass(frozen=True)
class Values(Filtered):
    """A listed column, parsed: which candidates have each value, in any case."""

    names: list[str]
    holders: sp.csr_matrix
    """Values x candidates."""
    column: ColumnType
    zone: str
    _parsed: list[Array] = field(default_factory=list)

    @staticmethod
    def of(
        facts: pa.Table, settings: JobSettings, column: str, types: Types | None = None
    ) -> Values:
        at, separator = settings.listed_columns.index(column), settings.separator_of(column)
        offsets, cells = flatten(facts["listed"])
        cells = cells.take(pa.array(offsets[:-1] + at, mask=np.diff(offsets) <= at))
        distinct = pc.dictionary_encode(pc.binary_join(cells, "\x1e").fill_null(""))
        values = [
            text.categories(row.split("\x1e"), separator) for row in distinct.dictionary.to_pylist()
        ]
        spelled = {
            text.fold(value): value
            for value in sorted({v for row in values for v in row}, reverse=True)
        }
        place = {value: at for at, value in enumerate(sorted(spelled))}
        rows = [sorted({place[text.fold(value)] for value in row}) for row in values]
        columns = np.array([at for row in rows for at in row])
        ends = np.cumsum([0, *map(len, rows)])
        held = csr(np.ones(len(columns), "f4"), columns, ends, len(place))[
            np.asarray(distinct.indices)
        ]
        own = (types or {}).get(column_name(column), ColumnType())
        return Values([spelled[value] for value in place], held.T.tocsr(), own, settings.timezone)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {text.fold(name): at for at, name in enumerate(self.names)}

    @cached_property
    def _numbers(self) -> Array:
        """Each value as a number, or NaN."""
        return np.array([_number(name) for name in self.names], float)

    @cached_property
    def _is_numeric(self) -> bool:
        return all(is_blank(self.names[at]) for at in np.flatnonzero(np.isnan(self._numbers)))

    @cached_property
    def shelves(self) -> tuple[sp.csr_matrix, Array]:
        """Candidates x values, and a code that the candidates with just the same values share."""
        held = self.holders.T.tocsr()
        sums = np.cumsum(text.scrambled(held.indices.astype(np.uint64) + np.uint64(1)))
        same_values = np.diff(np.append(np.uint64(0), sums)[held.indptr])
        return held, np.unique(same_values, return_inverse=True)[1].astype(np.int32)

    def among(self, values: list[object], name: str) -> Array:
        return self._holding([at for value in values for at in self._equal_to(value, name)])

    def in_range(self, ends: Mapping[str, object], name: str) -> Array:
        numbers = {key: _number(end) for key, end in ends.items()}
        if np.isnan([*numbers.values()]).any():
            span = _span(ends, self.zone, name)
            seconds = self._seconds(name)
            if not self._is_blank and np.isnan(seconds).all():
                raise InputError(
                    f"where: '{name}' holds no dates, so a range of it needs a number."
                )
            return self._holding(np.flatnonzero((seconds >= span[0]) & (seconds <= span[1])))
        if not self._is_blank and np.isnan(self._numbers).all():
            raise InputError(f"where: '{name}' holds no numbers, so it takes no range of them.")
        low, high = numbers.get("min", -np.inf), numbers.get("max", np.inf)
        return self._holding(np.flatnonzero((self._numbers >= low) & (self._numbers <= high)))

    def has(self, value: object, name: str) -> bool:
        return bool(self._equal_to(value, name))

    @cached_property
    def _is_blank(self) -> bool:
        return all(map(is_blank, self.names))

    def _holding(self, places: Array | list[int]) -> Array:
        found = np.zeros(self.holders.shape[1], bool)
        entries, _ = spans(self.holders.indptr, np.array(places, np.int64))
        found[self.holders.indices[entries]] = True
        return found

    def _seconds(self, name: str) -> Array:
        """Each value as a moment, or NaN. An added item may have ISO 8601 in any column."""
        if not self._parsed:
            cells, column = pa.array(self.names, pa.string()), self.column
            if column.month_first is None and not column.date_format:
                column = as_moments(column, evidence_in(cells), IN_MEMORY, name)
            spelling = column.spelling(self.zone, takes_years=True)
            seconds, plain = (
                moments.moments_of(cells, own)[0]
                for own in (spelling, spelling._replace(pattern=None))
            )
            self._parsed.append(np.where(np.isnan(seconds), plain, seconds))
        return self._parsed[0]

    def _equal_to(self, value: object, name: str) -> list[int]:
        """9.5 is 9.50, but a code such as 0042 is only itself."""
        if not isinstance(value, str | Real | Decimal | np.bool_):
            raise InputError(
                f"where: '{name}' takes a value, a list of values, or `min` and `max`."
            )
        if np.isinf(number := _number(value)):
            return []
        spelled = map(text.fold, text.categories([str(value)], None))
        places = [self._places[folded] for folded in spelled if folded in self._places]
        is_exact = abs(number) < 2**53 and not re.match(CODE, str(value))
        if is_exact and (not isinstance(value, str) or self._is_numeric):
            alike = np.flatnonzero(self._numbers == number).tolist()
            places += [at for at in alike if not re.match(CODE, self.names[at])]
        return places


@dataclass(frozen=True)
class Dates(Filtered):
    """The candidates' `published` or `expires`."""

    seconds: Array
    zone: str

    def in_range(self, ends: Mapping[str, object], name: str) -> Array:
        low, high = _span(ends, self.zone, name)
        return np.asarray((self.seconds >= low) & (self.seconds <= high))


def own_date(name: object, wanted: object) -> str | None:
    """The fact that a filter is a range of. Such a filter needs no entry in `attributes`."""
    is_range = isinstance(wanted, Mapping) and isinstance(wanted.get("not", {}), Mapping)
    return own if is_range and (own := loosely(str(name))) in ("published", "expires") else None


def unknown_values(
    where: Mapping[str, object], settings: JobSettings, columns: Callable[[str], list[Values]]
) -> dict[str, list[object]]:
    """The values in `where` that no candidate has. `columns` gives an attribute in each block."""
    found = {}
    for name, wanted in where.items():
        if own_date(name, wanted):
            continue
        blocks = columns(attribute(name, settings))
        named = wanted.get("not") if isinstance(wanted, Mapping) else wanted
        values = [] if named is None or isinstance(named, Mapping) else _as_list(named)
        if unknown := [v for v in values if not any(block.has(v, name) for block in blocks)]:
            found[name] = unknown
    return found


def _span(ends: Mapping[str, object], zone: str, name: str) -> tuple[float, float]:
    """The first and the last second of a range. A date in `max` is that day's end."""
    found = {"min": -np.inf, "max": np.inf}
    for key, end in ends.items():
        moment = None
        if isinstance(end, date) and end == end:  # pandas' NaT is a date too
            moment = moments.of_date(end, zone)
        elif isinstance(end, str | Real | np.datetime64) and moments.is_plain(str(end)):
            moment = moments.moment_of_text(str(end), moments.Spelling(zone, takes_years=True))
        if moment is None:
            raise InputError(
                f"where: a range of '{name}' needs a number or an ISO date in `{key}`."
            )
        is_whole_day = key == "max" and moment.is_date
        found[key] = day_end(moment.seconds, zone) if is_whole_day else moment.seconds
    return found["min"], found["max"]


def _as_list(wanted: object) -> list[object]:
    is_list = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    return list(cast("Iterable[object]", wanted)) if is_list else [wanted]


def _number(value: object) -> float:
    """NaN for what is no number. A run has rewritten decimal commas, so 1,299 is 1299."""
    if isinstance(value, str):
        value = number_of(value, ".") if number_of(value) is None else number_of(value)
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        return np.nan
    try:
        return float(value)
    except OverflowError:
        return -np.inf if value < 0 else np.inf


def attribute(name: object, settings: JobSettings) -> str:
    """The config's spelling of a name in `where`."""
    for own in settings.attributes:
        if loosely(own) == loosely(str(name)):
            return own
    raise InputError(
        f"where: '{name}' is not among the config's `attributes`, {list(settings.attributes)}."
        + suggestion(name, settings.attributes)
    )
