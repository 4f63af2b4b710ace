"""The filters that a caller gives in `where`, on the config's `attributes`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.columns import loosely
from coldrec_spark.errors import InputError
from coldrec_spark.kernels import text
from coldrec_spark.kernels.vectors import Array, csr, flatten, numbers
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
            text.categories(one.split("\x1e"), separator) for one in distinct.dictionary.to_pylist()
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
        """Each candidate's value as a number, or NaN."""
        names = pa.array(self.names, pa.string())
        is_number = pc.match_substring_regex(names, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
        found = np.full(self.holders.shape[1], np.nan)
        found[self.holders.indices] = np.repeat(
            numbers(pc.if_else(is_number, names, None)), np.diff(self.holders.indptr)
        )
        return found

    def meeting(self, wanted: object, name: str) -> Array:
        """`wanted` is a value, a list of values, or a mapping of `min` and `max`."""
        if isinstance(wanted, Mapping):
            low, high = (wanted.get(end) for end in ("min", "max"))
            ends = [end for end in (low, high) if end is not None]
            if (
                {*wanted} - {"min", "max"}
                or not ends
                or not all(isinstance(e, Real) and not np.isnan(float(e)) for e in ends)
            ):
                raise InputError(f"where: a range of '{name}' needs a number in `min` or `max`.")
            if self.names and np.isnan(self._numbers).all():
                raise InputError(f"where: '{name}' holds no numbers, so it takes no range.")
            return np.asarray(
                (self._numbers >= (-np.inf if low is None else low))
                & (self._numbers <= (np.inf if high is None else high))
            )
        values = (
            list(wanted)
            if isinstance(wanted, Iterable) and not isinstance(wanted, str)
            else [wanted]
        )
        found = np.zeros(self.holders.shape[1], bool)
        for value in values:
            if not isinstance(value, str | Real | np.bool_):
                raise InputError(
                    f"where: '{name}' takes a value, a list of values, or `min` and `max`."
                )
            for folded in map(text.fold, text.categories([str(value)], None)):
                if (at := self._places.get(folded)) is not None:
                    found[
                        self.holders.indices[self.holders.indptr[at] : self.holders.indptr[at + 1]]
                    ] = True
        return found


def attribute(name: object, settings: JobSettings) -> str:
    """The config's spelling of a name in `where`."""
    for own in settings.attributes:
        if loosely(own) == loosely(str(name)):
            return own
    raise InputError(
        f"where: '{name}' is not among the config's `attributes`, {list(settings.attributes)}."
        + suggestion(name, settings.attributes)
    )
