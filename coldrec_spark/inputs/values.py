"""A column's values as ids, numbers, times or vectors, and what is wrong with them.

A column is read one way throughout. Where a spelling has two readings, as 01/02/2024 and 1,234
do, the column's other values are the evidence, and without any the user is asked.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from coldrec_spark.inputs import times
from coldrec_spark.limits import MAX_FIELD_CHARACTERS, MAX_FIELD_VALUES, MAX_ID_CHARACTERS
from coldrec_spark.settings.source import Kind

_GROUPED = r"^[+-]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?$"
_TIMES = (T.TimestampType, T.TimestampNTZType, T.DateType, T.NullType)
PLAIN = "plain"
"""The way that reads only what programs write, which is many times faster."""
POSITIONS = "positions"
"""The way of a time column that holds small numbers throughout, such as 1, 2, 3."""
NO_TIME = "is not a date or time"


@dataclass(frozen=True)
class Reading:
    """How one column is read."""

    name: str
    stored: T.DataType
    kind: Kind
    required: bool
    date_format: str | None = None
    may_be_blank: bool = False
    choices: Collection[str] = ()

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

    def value(self, way: str | None = PLAIN) -> Column:
        """`way` may be `.` or `,` for a number.

        For a time it may be `day_first` or `month_first`, to read what PLAIN has left in `name`.
        """
        if self.kind in ("id", "user", "type"):
            return F.nullif(as_text(self.given, self.stored), F.lit(""))
        if self.kind == "vector":
            return _vector(self.given, self.stored)
        if self.kind == "any":
            return _flat(self.given, self.stored)
        if self.is_time:
            return self._time(way)
        if self.is_text:
            return _number(self.given, way, self.kind == "count")
        return self.given.try_cast("double")

    def fault(self) -> Column:
        """What is wrong with the value, once it stands in `name`, or null."""
        value = F.col(self.name)
        if self.kind in ("id", "user"):
            is_long = F.octet_length(value) > MAX_ID_CHARACTERS
            fault = F.when(is_long, f"is over {MAX_ID_CHARACTERS} bytes long")
            fault = fault.when(value.startswith('{"'), "holds an object")
            return (
                fault.when(value.isNull(), "is empty")
                if self.kind == "id" and not self.may_be_blank
                else fault
            )
        if self.kind == "type":
            unknown = F.format_string(
                "holds '%s', which `event_types` does not list", F.left(value, F.lit(60))
            )
            return F.when(value.isNull(), "is empty").when(~value.isin(*self.choices), unknown)
        if self.kind == "vector":
            is_broken = F.exists(value, lambda x: x.isNull() | F.isnan(x) | (F.abs(x) > 1e18))
            fault = _too_long(value, is_list=True)
            return fault.when(is_broken, "holds something that is not a finite number")
        if self.kind == "any":
            return _too_long(value, isinstance(self.stored, T.ArrayType))
        if self.is_time:
            fault = F.when(self.is_unread(), NO_TIME)
            return fault.when(value.isNull(), "is empty") if self.required else fault
        fault = F.when(self.given.isNull(), None if self.may_be_blank else "is empty")
        fault = fault.when(value.isNull(), "is not a number")
        fault = fault.when(F.isnan(value) | (F.abs(value) > 1e30), "is not finite")
        return fault.when(value < 0, "is negative") if self.kind == "count" else fault

    def is_unread(self) -> Column:
        value = F.col(self.name)
        if self.is_time:
            return value.isNull() & times.is_given(self.given.cast("string"), self.kind == "date")
        return value.isNull() & self.given.isNotNull()

    def evidence(self) -> dict[str, Column]:
        """Conditions on text, by the way that each proves.

        `unsettled` holds where two ways would do, and `readable` where one may beat PLAIN.
        """
        if self.is_time:
            return times.evidence(F.trim(self.given))
        text = self.given
        could_group = {
            sign: text.rlike(_GROUPED % (f"[{sign}]", f"[{other}]")) for sign, other in (".,", ",.")
        }
        is_numeric = text.rlike(r"^[+-]?[\d.,\s\u00a0\u202f']+$")
        groups = {sign: text.rlike(rf"^\d+([{sign}]\d{{3}}){{2,}}$") for sign in ".,"}
        return {
            ",": (text.contains(",") & is_numeric & ~could_group[","]) | groups["."],
            ".": (text.contains(".") & is_numeric & ~could_group["."]) | groups[","],
            "readable": F.col(self.name).isNull() & text.rlike(r"\d"),
            "unsettled": _is_unsettled(text, self.kind == "count"),
        }

    def _time(self, way: str | None) -> Column:
        is_date = self.kind == "date"
        if not self.is_spelled:
            return times.from_typed(self.given, self.stored)
        if self.date_format:
            return times.from_pattern(F.trim(as_text(self.given, self.stored)), self.date_format)
        if not self.is_text:
            return times.from_number(self.given.try_cast("double"), is_date, way == POSITIONS)
        if way in (PLAIN, POSITIONS):
            return times.from_plain_text(F.trim(self.given), is_date, way == POSITIONS)
        return F.coalesce(self.name, times.from_text(F.trim(self.given), way == "month_first"))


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
        return F.when(is_long, f"has over {MAX_FIELD_VALUES:,} values")
    text, most = value.cast("string"), MAX_FIELD_CHARACTERS
    is_long = (F.octet_length(text) > most) & (F.length(text) > most)
    return F.when(is_long, f"is over {most:,} characters long")


def _vector(column: Column, stored: T.DataType) -> Column:
    if isinstance(stored, T.StringType):
        bare = F.nullif(F.btrim(column, F.lit("[]() \n")), F.lit(""))
        return F.split(bare, r"[\s,;|]+").try_cast("array<float>")
    if isinstance(stored, T.UserDefinedType):
        from pyspark.ml.functions import vector_to_array

        column = F.when(column.isNotNull(), vector_to_array(column))
    return F.when(F.array_size(column) > 0, column.try_cast("array<float>"))


def _is_unsettled(text: Column, is_count: bool) -> Column:
    """A rating of 3.500 is three and a half, but a count of 3.500 may well be thousands."""
    return text.rlike(rf"^[+-]?[1-9]\d{{0,2}}[,{'.' * is_count}]\d{{3}}$")


def _number(text: Column, way: str | None, is_count: bool) -> Column:
    if way == PLAIN:
        is_clear = ~(text.contains(".") & _is_unsettled(text, True)) if is_count else F.lit(True)
        return F.when(is_clear, text.try_cast("double"))
    point, group = (",", ".") if way == "," else (".", ",")
    spaced = F.translate(text, " \u00a0\u202f'\u2019", "_____")
    is_grouped = spaced.rlike(_GROUPED % (f"[{group}_]", f"[{point}]"))
    bare = F.when(is_grouped, F.translate(spaced, f"{group}_", ""))
    careful = F.translate(bare.when(~text.contains(group), text), ",\u2212", ".-").try_cast(
        "double"
    )
    return careful if way == "," else F.coalesce(text.try_cast("double"), careful)
