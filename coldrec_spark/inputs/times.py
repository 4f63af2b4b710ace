"""Dates and times, from the many ways in which they are written. What has no zone is in UTC."""

from __future__ import annotations

import re

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

_CLOCK = r"(?:[ T,]+(?:at )?(.+))?$"
_NUMERIC_DATE = rf"^(\d{{1,2}})([./-]) ?(\d{{1,2}})[./-] ?(\d{{4}}|\d{{2}})(?![\d]){_CLOCK}"
_YEAR_FIRST = rf"^(\d{{4}})[./-](\d{{1,2}})[./-](\d{{1,2}}){_CLOCK}"
_WEEKDAY = r"^(?:\p{L}+,? )?"
_DAY, _MONTH = r"(\d{1,2})(?:st|nd|rd|th|\.)?", r"(\p{L}{3})\p{L}*\.?"
_DAY_MONTH = rf"{_WEEKDAY}{_DAY}[ -]{_MONTH},?[ -](\d{{4}}|\d{{2}}){_CLOCK}"
_MONTH_DAY = rf"{_WEEKDAY}{_MONTH} {_DAY},? (\d{{4}}){_CLOCK}"
_MONTH_ONLY = r"^\d{4}-\d\d$"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME_OF_DAY = r"(?i)^(\d{1,2})(:\d{2}(?::\d{2}(?:\.\d+)?)?)[\s\u202f]*([ap]m)?\s*(.*)$"
_ISO = r"^\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d:[\d.]+(?:Z| UTC|[+-]\d\d:\d\d)?)?$"
_STRFTIME = {
    "Y": "yyyy", "y": "yy", "m": "M", "d": "d", "j": "D", "H": "H", "I": "h", "M": "mm", "S": "ss",
    "f": "SSSSSS", "p": "a", "b": "MMM", "B": "MMMM", "a": "E", "A": "E",
    "z": "[XXX][XX]", "Z": "z",
}  # fmt: skip
_NO_VALUE = r"(?i)^\s*(|null|none|na|n/a|nat|nan|\\n|0000-00-00.*%s)\s*$"
SPREADSHEET_DAYS = range(20_000, 60_000)  # 1954 to 2064
_SPREADSHEET_1970 = 25_569
SMALL = 1_000_000
"""A number below this is a flag, a code or a position, and hardly a time in January 1970."""


def from_typed(column: Column, stored: T.DataType) -> Column:
    if isinstance(stored, T.DateType):
        return F.timestamp_seconds(F.unix_date(column).cast("long") * 86_400)
    if isinstance(stored, T.TimestampNTZType):
        return F.concat(column.cast("string"), F.lit("Z")).try_cast("timestamp")
    return column.cast("timestamp")


def is_given(text: Column, is_date: bool) -> Column:
    """Catalogs write 0 for a date that nobody knows."""
    return ~text.rlike(_NO_VALUE % (r"|0(\.0)?" * is_date))


def from_number(number: Column, is_date: bool, small_too: bool = False) -> Column:
    """yyyymmdd, or epoch seconds, milliseconds, microseconds or nanoseconds.

    A date may also be a year or a spreadsheet's day number.
    """
    digits, size = number.try_cast("long").cast("string"), F.abs(number)
    compact = F.regexp_replace(digits, r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3 00:00:00Z")
    divisor = F.when(size < 1e11, 1.0).when(size < 1e14, 1e3).when(size < 1e17, 1e6)
    seconds = F.timestamp_seconds(F.floor(number / divisor.when(size < 1e19, 1e9)))
    value = F.when(
        number.between(19000101, 21001231), F.coalesce(compact.try_cast("timestamp"), seconds)
    )
    if is_date:
        year = F.concat(digits, F.lit("-01-01 00:00:00Z")).try_cast("timestamp")
        day = F.timestamp_seconds(F.floor((number - _SPREADSHEET_1970) * 86_400))
        is_day = number.between(SPREADSHEET_DAYS.start, SPREADSHEET_DAYS.stop)
        value = value.when(number.between(1000, 2999), year).when(is_day, day)
    return value.when(size >= (0 if small_too else SMALL), seconds)


def from_pattern(text: Column, pattern: str) -> Column:
    """By Spark's pattern, or by strftime's codes."""
    if "%" in pattern:
        pattern = re.sub(r"%-?(.)|[A-Za-z]+", _as_spark, pattern)
    letters = re.sub(r"'[^']*'", "", pattern)
    if "E" in letters:  # Spark parses no weekday, and the date does not need it
        text = F.regexp_replace(text, r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)\p{L}*", "@")
        pattern = re.sub("E+", "@", pattern)
    if not re.search("[XxZzVO]", letters):
        text, pattern = F.concat(text, F.lit(" Z")), f"{pattern} X"
    return F.try_to_timestamp(text, F.lit(pattern))


def _as_spark(found: re.Match[str]) -> str:
    if not found[1]:
        return f"'{found[0]}'"
    letters = _STRFTIME.get(found[1], found[0])
    is_packed = found[1] in "mdHI" and re.search(r"%\w%", found.string)
    return letters * 2 if is_packed else letters


def from_plain_text(text: Column, is_date: bool, small_too: bool = False) -> Column:
    """ISO 8601 and numbers, as programs write them. This is many times faster than `from_text`."""
    size = F.length(text)
    is_zoned = (size > 19) & text.rlike(r"(Z|C|[+-]\d\d:\d\d)$")
    zone = F.when(size == 10, " 00:00:00Z").when(is_zoned, "").otherwise("Z")
    number = from_number(
        F.replace(text, F.lit(","), F.lit(".")).try_cast("double"), is_date, small_too
    )
    value = F.when(text.rlike(_ISO), F.concat(text, zone).try_cast("timestamp"))
    return value.when(text.rlike(r"^-?\d+([.,]\d+)?$"), number)


def from_text(text: Column, month_first: bool) -> Column:
    """Dates as people write them."""

    def part(pattern: str, group: int) -> Column:
        return F.regexp_extract(text, pattern, group)

    def spelled(pattern: str, year: int, month: Column, day: int, clock: int) -> Column:
        return F.struct(
            part(pattern, year).alias("year"),
            month.alias("month"),
            part(pattern, day).alias("day"),
            part(pattern, clock).alias("clock"),
        )

    def joined(parts: Column) -> Column:
        year = parts["year"]
        century = F.when(F.length(year) == 4, "").when(year < "69", "20").otherwise("19")
        day = F.concat_ws("-", year, parts["month"], parts["day"])
        return F.concat(century, day, F.lit(" "), _clock(parts["clock"]))

    day, month = (3, 1) if month_first else (1, 3)
    parts = F.when(text.rlike(_YEAR_FIRST), spelled(_YEAR_FIRST, 1, part(_YEAR_FIRST, 2), 3, 4))
    parts = parts.when(
        text.rlike(_NUMERIC_DATE), spelled(_NUMERIC_DATE, 4, part(_NUMERIC_DATE, month), day, 5)
    )
    for pattern, day, month in ((_DAY_MONTH, 1, 2), (_MONTH_DAY, 2, 1)):
        number = F.array_position(F.lit(list(_MONTHS)), F.lower(part(pattern, month)))
        parts = parts.when(text.rlike(pattern), spelled(pattern, 3, number.cast("string"), day, 4))
    # A lambda names `parts` once, where each use of a column would repeat its whole expression.
    iso = F.when(text.rlike(_MONTH_ONLY), F.concat(text, F.lit("-01 00:00:00Z")))
    iso = iso.otherwise(F.transform(F.array(parts), joined)[0])
    return iso.try_cast("timestamp")


def evidence(text: Column) -> dict[str, Column]:
    """Conditions, by the order that each proves. `unsettled` holds for a date with two."""
    one, two = (F.regexp_extract(text, _NUMERIC_DATE, at).try_cast("int") for at in (1, 3))
    written = (_NUMERIC_DATE, _YEAR_FIRST, _DAY_MONTH, _MONTH_DAY, _MONTH_ONLY)
    return {
        "readable": text.rlike("|".join(written)),
        "day_first": (one > 12) & (two <= 12),
        "month_first": (two > 12) & (one <= 12),
        "unsettled": (one <= 12) & (two <= 12) & (one != two),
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
