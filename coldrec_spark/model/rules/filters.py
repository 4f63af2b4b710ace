"""The filters that a caller gives in `where`, on the config's `attributes`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.columns import loosely
from coldrec_spark.errors import InputError
from coldrec_spark.kernels import text
from coldrec_spark.kernels.vectors import Array, csr, flatten, spans
from coldrec_spark.model.cells.numbers import CODE, number_of
from coldrec_spark.model.cells.types import is_blank
from coldrec_spark.settings.base import suggestion
from coldrec_spark.settings.jobs import JobSettings


@dataclass(frozen=True)
class Values:
    """A listed column, parsed: which candidates have each value, in any case."""

    names: list[str]
    holders: sp.csr_matrix
    """Values x candidates."""

    @staticmethod
    def of(facts: pa.Table, settings: JobSettings, column: str) -> Values:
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
        return Values([spelled[value] for value in place], held.T.tocsr())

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

    def meeting(self, wanted: object, name: str) -> Array:
        """`wanted` is a value, a list of values, or a mapping of `min` and `max`."""
        if isinstance(wanted, Mapping):
            places = self._in_range(wanted, name)
        else:
            places = [at for value in _as_list(wanted) for at in self._equal_to(value, name)]
        found = np.zeros(self.holders.shape[1], bool)
        entries, _ = spans(self.holders.indptr, np.array(places, np.int64))
        found[self.holders.indices[entries]] = True
        return found

    def has(self, value: object, name: str) -> bool:
        return bool(self._equal_to(value, name))

    def _in_range(self, ends: Mapping[object, object], name: str) -> list[int]:
        given = {key: _number(end) for key, end in ends.items() if end is not None}
        if not given or {*ends} - {"min", "max"} or np.isnan([*given.values()]).any():
            raise InputError(f"where: a range of '{name}' needs a number in `min` or `max`.")
        if self.names and np.isnan(self._numbers).all():
            raise InputError(f"where: '{name}' holds no numbers, so it takes no range.")
        low, high = given.get("min", -np.inf), given.get("max", np.inf)
        return list(np.flatnonzero((self._numbers >= low) & (self._numbers <= high)))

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


def unknown_values(
    where: Mapping[str, object], settings: JobSettings, columns: Callable[[str], list[Values]]
) -> dict[str, list[object]]:
    """The values in `where` that no candidate has. `columns` gives an attribute in each block."""
    found = {}
    for name, wanted in where.items():
        blocks = columns(attribute(name, settings))
        values = [] if isinstance(wanted, Mapping) else _as_list(wanted)
        if unknown := [v for v in values if not any(block.has(v, name) for block in blocks)]:
            found[name] = unknown
    return found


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
