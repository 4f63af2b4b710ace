"""A column's values as ids, numbers, times or vectors, and what is wrong with them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from coldrec_spark.inputs import spelled, times
from coldrec_spark.limits import MAX_FIELD_CHARACTERS, MAX_FIELD_VALUES, MAX_ID_CHARACTERS
from coldrec_spark.model.cells import faults
from coldrec_spark.model.cells.moments import date_flag
from coldrec_spark.model.cells.texts import flag_spellings
from coldrec_spark.model.cells.types import ColumnType
from coldrec_spark.settings.source import Kind, Source

_TIMES = (T.TimestampType, T.TimestampNTZType, T.DateType, T.NullType)


@dataclass(frozen=True)
class Reading:
    """How one column is read."""

    name: str
    stored: T.DataType
    kind: Kind
    required: bool
    zone: str = "UTC"
    may_be_blank: bool = False
    choices: Collection[str] = ()
    limit: float | None = None
    """How far from 0 a number may be."""

    @cached_property
    def given(self) -> Column:
        given = F.col(f"_given_{self.name}")
        if not (self.may_be_blank and self.kind in ("number", "count")):
            return given
        return F.when(
            times.is_given(given, False) if self.is_text else ~F.isnan(given.try_cast("double")),
            given,
        )

    @property
    def is_time(self) -> bool:
        return self.kind in ("time", "date")

    @property
    def is_text(self) -> bool:
        return isinstance(self.stored, T.StringType)

    @property
    def is_spelled(self) -> bool:
        """Whether a value may be unreadable, or read in more ways than one."""
        is_number = self.kind in ("number", "count")
        return is_number or (self.is_time and not isinstance(self.stored, _TIMES))

    def first_type(self, source: Source) -> ColumnType:
        """How to read it before its values are known: plainly, unless the config says otherwise."""
        if self.is_time:
            pattern = source.date_format if self.is_spelled else None
            order = None if source.date_order is None else source.date_order == "month_first"
            return ColumnType(
                "moment", False, bool(pattern), month_first=order, date_format=pattern
            )
        has_commas = self.is_text and source.decimal == ","
        return ColumnType("number", False, has_commas, decimal=source.decimal)

    def values(self, column: ColumnType | None = None) -> dict[str, Column]:
        """The typed column by its name, and beside a time whether each cell is a date."""
        if self.kind in ("id", "user", "type"):
            return {self.name: self._text()}
        if self.kind == "vector":
            return {self.name: _vector(self.given, self.stored)}
        if self.kind == "any":
            return {self.name: _flat(self.given, self.stored)}
        assert column is not None
        if self.is_time:
            moment, is_date = self._time(column)
            return {self.name: moment, date_flag(self.name): F.coalesce(is_date, F.lit(False))}
        return {self.name: self._number(column)}

    def fault(self) -> Column:
        """What is wrong with the value, once it stands in `name`, or null."""
        value = F.col(self.name)
        if self.kind in ("id", "user"):
            fault = F.when(F.octet_length(value) > MAX_ID_CHARACTERS, faults.LONG_ID)
            fault = fault.when(value.startswith('{"'), faults.OBJECT)
            is_needed = self.kind == "id" and not self.may_be_blank
            return fault.when(value.isNull(), faults.EMPTY) if is_needed else fault
        if self.kind == "type":
            unknown = F.format_string(faults.UNLISTED_TYPE, F.left(value, F.lit(60)))
            fault = F.when(value.isNull(), faults.EMPTY).when(~value.isin(*self.choices), unknown)
            return fault if self.choices else F.lit(None)
        if self.kind == "vector":
            largest = faults.LARGEST_IN_A_VECTOR
            is_broken = F.exists(value, lambda x: x.isNull() | F.isnan(x) | (F.abs(x) > largest))
            return _too_long(value, is_list=True).when(is_broken, faults.BROKEN_VECTOR)
        if self.kind == "any":
            return _too_long(value, isinstance(self.stored, T.ArrayType))
        if self.is_time:
            fault = F.when(self.is_unread(), faults.NO_TIME)
            is_needed = self.required and not self.may_be_blank
            return fault.when(value.isNull(), faults.EMPTY) if is_needed else fault
        fault = F.when(self.given.isNull(), None if self.may_be_blank else faults.EMPTY)
        fault = fault.when(value.isNull(), faults.NO_NUMBER)
        is_endless = F.isnan(value) | (F.abs(value) > faults.LARGEST_NUMBER)
        fault = fault.when(is_endless, faults.NOT_FINITE)
        if self.limit is not None:
            fault = fault.when(F.abs(value) > self.limit, faults.BEYOND.format(self.limit))
        return fault.when(value < 0, faults.NEGATIVE) if self.kind == "count" else fault

    def is_unread(self) -> Column:
        value = F.col(self.name)
        if self.is_time:
            return value.isNull() & times.is_given(self.given.cast("string"), self.kind == "date")
        return value.isNull() & self.given.isNotNull()

    def _text(self) -> Column:
        text = F.nullif(as_text(self.given, self.stored), F.lit(""))
        for lower, listed in flag_spellings(self.choices if self.kind == "type" else ()).items():
            text = F.when(F.lower(text) == lower, listed).otherwise(text)
        return text

    def _number(self, column: ColumnType) -> Column:
        if not self.is_text:
            return self.given.try_cast("double")
        if column.is_spelled:
            return spelled.as_number(self.given, column)
        if self.kind == "count" and not column.decimal:  # 3.500 may well be thousands
            is_open = self.given.contains(".") & self.given.rlike(r"^[+-]?[1-9]\d{0,2}\.\d{3}$")
            return F.when(~is_open, plain_number(self.given))
        return plain_number(self.given)

    def _time(self, column: ColumnType) -> tuple[Column, Column]:
        spelling = column.spelling(self.zone, takes_years=self.kind == "date")
        if not self.is_spelled:
            is_date = F.lit(isinstance(self.stored, T.DateType))
            return times.from_typed(self.given, self.stored, self.zone), is_date
        if not (self.is_text or column.is_spelled):
            number = self.given.try_cast("double")
            return times.from_number(number, spelling), times.number_is_date(number, spelling)
        text = F.trim(as_text(self.given, self.stored))
        if column.is_spelled:
            text = spelled.as_iso(text, column)
        return times.from_plain_text(text, spelling), times.text_is_date(text, spelling)


def plain_number(text: Column) -> Column:
    """The fast path for what programs write. Java alone would take 3D and 12F for numbers."""
    return F.when(~F.right(text, F.lit(1)).isin(*"dDfF"), text.try_cast("double"))


def as_text(column: Column, stored: T.DataType) -> Column:
    if isinstance(stored, T.TimestampType):
        return F.date_format(column, "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX")
    text = column.cast("string")
    if isinstance(stored, T.FractionalType):  # pandas stores integers with gaps as floats
        whole = column.try_cast("decimal(38,0)")
        return F.when(whole == column, whole.cast("string")).when(~F.isnan(column), text)
    return text


def _flat(column: Column, stored: T.DataType) -> Column:
    """A list of lists, such as a product's paths of categories, as one list."""
    while isinstance(stored, T.ArrayType) and isinstance(stored.elementType, T.ArrayType):
        column, stored = F.flatten(F.array_compact(column)), stored.elementType
    return column


def _too_long(value: Column, is_list: bool) -> Column:
    if is_list:
        is_long = F.array_size(value) > MAX_FIELD_VALUES
        return F.when(is_long, faults.LONG_LIST)
    text, most = value.cast("string"), MAX_FIELD_CHARACTERS
    is_long = (F.octet_length(text) > most) & (F.length(text) > most)
    return F.when(is_long, faults.LONG_TEXT)


def _vector(column: Column, stored: T.DataType) -> Column:
    if isinstance(stored, T.StringType):
        bare = F.nullif(F.btrim(column, F.lit("[]() \n")), F.lit(""))
        return F.split(bare, r"[\s,;|]+").try_cast("array<float>")
    if isinstance(stored, T.UserDefinedType):
        from pyspark.ml.functions import vector_to_array

        column = F.when(column.isNotNull(), vector_to_array(column))
    return F.when(F.array_size(column) > 0, column.try_cast("array<float>"))
