"""Ids, numbers, times and vectors, from the many ways in which they are written.

A column is read one way throughout. Where a spelling has two readings, as 01/02/2024 and 1,234
do, the column's other values are the evidence, and without any the user is asked.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from coldrec_spark.inputs.source import (
    MAX_FIELD_CHARACTERS,
    MAX_FIELD_VALUES,
    MAX_ID_CHARACTERS,
    Kind,
)

_CLOCK = r"(?:[ T,]+(?:at )?(.+))?$"
_NUMERIC_DATE = rf"^(\d{{1,2}})([./-]) ?(\d{{1,2}})[./-] ?(\d{{4}}|\d{{2}})(?![\d]){_CLOCK}"
_YEAR_FIRST = rf"^(\d{{4}})[./-](\d{{1,2}})[./-](\d{{1,2}}){_CLOCK}"
_WEEKDAY = r"^(?:\p{L}+,? )?"
_DAY, _MONTH = r"(\d{1,2})(?:st|nd|rd|th|\.)?", r"(\p{L}{3})\p{L}*\.?"
_DAY_MONTH = rf"{_WEEKDAY}{_DAY}[ -]{_MONTH},?[ -](\d{{4}}|\d{{2}}){_CLOCK}"
_MONTH_DAY = rf"{_WEEKDAY}{_MONTH} {_DAY},? (\d{{4}}){_CLOCK}"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME_OF_DAY = r"(?i)^(\d{1,2})(:\d{2}(?::\d{2}(?:\.\d+)?)?)[\s\u202f]*([ap]m)?\s*(.*)$"
_GROUPED = r"^[+-]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?$"
PLAIN = "plain"
SPREADSHEET_DAYS = range(20_000, 60_000)  # 1954 to 2064
SPREADSHEET_1970 = 25_569
NO_VALUE = ("", "null", "none", "na", "n/a", "nat", "\\n")


@dataclass(frozen=True)
class Reading:
    """A column's value, what is wrong with it (or null), and the evidence on how to read it."""

    value: Column
    fault: Column
    evidence: Mapping[str, Column] = field(default_factory=dict)
    """Conditions, by the reading that each proves. `unsettled` holds for a value with two."""


def read(
    column: Column, stored: T.DataType, kind: Kind, required: bool, way: str | None
) -> Reading:
    """`way` is `day_first` or `month_first` for a time, and `.` or `,` for a number.

    PLAIN reads only what programs write, which is many times faster.
    """
    if kind in ("id", "user"):
        return _id(column, stored, kind == "id")
    if kind == "vector":
        return _vector(column, stored)
    if kind == "any":
        return Reading(column, _too_long(column, stored))
    is_text = isinstance(stored, T.StringType)
    if kind in ("time", "date"):
        value, evidence = (
            _time_from_text(F.trim(column), way, kind)
            if is_text
            else (_time(column, stored, kind), {})
        )
        is_given = ~F.lower(F.trim(column)).isin(*NO_VALUE) if is_text else column.isNotNull()
        fault = F.when(value.isNull() & is_given, "is not a date or time")
        return Reading(value, fault.when(value.isNull() & F.lit(required), "is empty"), evidence)
    value, evidence = column.try_cast("double"), {}
    if is_text:
        value, evidence = _number_from_text(column, way, kind == "count")
    fault = F.when(column.isNull(), "is empty").when(value.isNull(), "is not a number")
    fault = fault.when(F.isnan(value) | (F.abs(value) > 1e30), "is not finite")
    return Reading(
        value, fault.when(value < 0, "is negative") if kind == "count" else fault, evidence
    )


def _id(column: Column, stored: T.DataType, required: bool) -> Reading:
    value = column.cast("string")
    if isinstance(stored, T.FractionalType):  # pandas stores integers with gaps as floats
        whole = column.try_cast("decimal(38,0)")
        value = F.when(whole == column, whole.cast("string")).when(~F.isnan(column), value)
    value = F.nullif(value, F.lit(""))
    fault = F.when(
        F.octet_length(value) > MAX_ID_CHARACTERS, f"is over {MAX_ID_CHARACTERS} bytes long"
    )
    return Reading(value, fault.when(value.isNull() & F.lit(required), "is empty"))


def _too_long(column: Column, stored: T.DataType) -> Column:
    if isinstance(stored, T.ArrayType):
        return F.when(
            F.array_size(column) > MAX_FIELD_VALUES, f"has over {MAX_FIELD_VALUES:,} values"
        )
    text = column.cast("string")
    is_long = (F.octet_length(text) > MAX_FIELD_CHARACTERS) & (
        F.length(text) > MAX_FIELD_CHARACTERS
    )
    return F.when(is_long, f"is over {MAX_FIELD_CHARACTERS:,} characters long")


def _vector(column: Column, stored: T.DataType) -> Reading:
    if isinstance(stored, T.StringType):
        bare = F.nullif(F.btrim(column, F.lit("[]() \n")), F.lit(""))
        column = F.split(bare, r"[\s,;|]+")
    elif isinstance(stored, T.UserDefinedType):
        from pyspark.ml.functions import vector_to_array

        column = F.when(column.isNotNull(), vector_to_array(column))
    value = F.when(F.array_size(column) > 0, column.try_cast("array<float>"))
    is_broken = F.exists(value, lambda x: x.isNull() | F.isnan(x) | (F.abs(x) > 1e18))
    fault = F.when(is_broken, "holds something that is not a finite number")
    return Reading(value, F.coalesce(_too_long(value, T.ArrayType(T.FloatType())), fault))


def _number_from_text(
    text: Column, way: str | None, is_count: bool
) -> tuple[Column, dict[str, Column]]:
    # A rating of 3.500 is three and a half, but a count of 3.500 may well be thousands.
    is_unsettled = text.rlike(rf"^[+-]?[1-9]\d{{0,2}}[,{'.' * is_count}]\d{{3}}$")
    if way == PLAIN:
        is_clear = ~(text.contains(".") & is_unsettled) if is_count else F.lit(True)
        return F.when(is_clear, text.try_cast("double")), {}
    point, group = (",", ".") if way == "," else (".", ",")
    spaced = F.translate(text, " \u00a0\u202f'\u2019", "_____")
    is_grouped = spaced.rlike(_GROUPED % (f"[{group}_]", f"[{point}]"))
    bare = F.when(is_grouped, F.translate(spaced, f"{group}_", "")).when(
        ~text.contains(group), text
    )
    careful = F.translate(bare, ",\u2212", ".-").try_cast("double")
    value = careful if way == "," else F.coalesce(text.try_cast("double"), careful)
    could_group = {
        sign: text.rlike(_GROUPED % (f"[{sign}]", f"[{other}]")) for sign, other in (".,", ",.")
    }
    is_numeric = text.rlike(r"^[+-]?[\d.,\s\u00a0\u202f']+$")
    has_comma, has_point = text.contains(","), text.contains(".")
    groups = {sign: text.rlike(rf"^\d+([{sign}]\d{{3}}){{2,}}$") for sign in ".,"}
    return value, {
        ",": (has_comma & is_numeric & ~could_group[","]) | groups["."],
        ".": (has_point & is_numeric & ~could_group["."]) | groups[","],
        "unsettled": is_unsettled,
    }


def _time(column: Column, stored: T.DataType, kind: Kind) -> Column:
    """An instant. What has no zone is in UTC, whatever the session's zone is."""
    if isinstance(stored, T.TimestampType):
        return column
    if isinstance(stored, T.DateType):
        return F.timestamp_seconds(F.unix_date(column).cast("long") * 86_400)
    if isinstance(stored, T.TimestampNTZType):
        return F.concat(column.cast("string"), F.lit("Z")).try_cast("timestamp")
    return _from_number(column.try_cast("double"), kind)


def _from_number(number: Column, kind: Kind) -> Column:
    """yyyymmdd, or epoch seconds, milliseconds, microseconds or nanoseconds."""
    digits, size = number.try_cast("long").cast("string"), F.abs(number)
    compact = F.regexp_replace(digits, r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3 00:00:00Z").try_cast(
        "timestamp"
    )
    divisor = (
        F.when(size < 1e11, 1.0)
        .when(size < 1e14, 1e3)
        .when(size < 1e17, 1e6)
        .when(size < 1e19, 1e9)
    )
    value = F.when(number.between(19000101, 21001231) & compact.isNotNull(), compact)
    if kind == "date":
        year = F.concat(digits, F.lit("-01-01 00:00:00Z")).try_cast("timestamp")
        day = F.timestamp_seconds(F.floor((number - SPREADSHEET_1970) * 86_400))
        is_day = number.between(SPREADSHEET_DAYS.start, SPREADSHEET_DAYS.stop)
        value = value.when(number.between(1000, 2999), year).when(is_day, day)
    return value.otherwise(F.timestamp_seconds(F.floor(number / divisor)))


def _time_from_text(text: Column, way: str | None, kind: Kind) -> tuple[Column, dict[str, Column]]:
    def part(pattern: str, group: int) -> Column:
        return F.regexp_extract(text, pattern, group)

    def month(name: Column) -> Column:
        return F.array_position(F.lit(list(_MONTHS)), F.lower(name)).cast("string")

    def spelled(year: Column, month: Column, day: Column, clock: Column) -> Column:
        century = F.when(F.length(year) == 4, "").when(year < "69", "20").otherwise("19")
        return F.concat(century, F.concat_ws("-", year, month, day), F.lit(" "), _clock(clock))

    is_number = text.rlike(r"^-?\d+([.,]\d+)?$")
    value = F.when(is_number, _from_number(F.translate(text, ",", ".").try_cast("double"), kind))
    iso = F.when(text.rlike(r"^\d{4}-\d\d-\d\d$"), F.concat(text, F.lit(" 00:00:00Z")))
    iso = iso.when(
        text.rlike(r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d:[\d.]+Z?$"),
        F.concat(F.rtrim(text, F.lit("Z")), F.lit("Z")),
    )
    if way == PLAIN:
        return value.otherwise(iso.try_cast("timestamp")), {}

    first, second = part(_NUMERIC_DATE, 1), part(_NUMERIC_DATE, 3)
    day, number = (second, first) if way == "month_first" else (first, second)
    is_numeric_date = ~text.rlike(r"^\d{3}") & text.rlike(_NUMERIC_DATE)
    iso = (
        iso.when(text.rlike(r"^\d{4}-\d\d$"), F.concat(text, F.lit("-01 00:00:00Z")))
        .when(text.rlike(_YEAR_FIRST), spelled(*(part(_YEAR_FIRST, at) for at in (1, 2, 3, 4))))
        .when(is_numeric_date, spelled(part(_NUMERIC_DATE, 4), number, day, part(_NUMERIC_DATE, 5)))
    )
    for pattern, day_at, month_at in ((_DAY_MONTH, 1, 2), (_MONTH_DAY, 2, 1)):
        named = spelled(
            part(pattern, 3),
            month(part(pattern, month_at)),
            part(pattern, day_at),
            part(pattern, 4),
        )
        iso = iso.when(text.rlike(pattern), named)
    one, two = first.try_cast("int"), second.try_cast("int")
    return value.otherwise(iso.try_cast("timestamp")), {
        "day_first": is_numeric_date & (one > 12) & (two <= 12),
        "month_first": is_numeric_date & (two > 12) & (one <= 12),
        "unsettled": is_numeric_date & (one <= 12) & (two <= 12) & (one != two),
    }


def _clock(clock: Column) -> Column:
    """`3:04 PM` as `15:04:00Z`. What is no time of day stays, and fails the cast."""
    hour, rest, half, zone = (F.regexp_extract(clock, _TIME_OF_DAY, at) for at in (1, 2, 3, 4))
    hours = hour.try_cast("int")
    hours = F.when(half == "", hours).otherwise(
        hours % 12 + (F.lower(half) == "pm").cast("int") * 12
    )
    seconds = F.when(F.length(rest) == 3, ":00").otherwise("")
    full = F.concat(hours.cast("string"), rest, seconds, F.when(zone == "", "Z").otherwise(zone))
    return F.when(clock == "", "00:00:00Z").otherwise(F.coalesce(full, F.lit("?")))
